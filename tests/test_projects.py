import torch
from mmdet.registry import MODELS

from tests.helpers import REPOSITORY, make_sample, small_config


def test_a_prior_from_outside_the_package_chooses_the_anchor():
    cfg = small_config(REPOSITORY / "projects/centre_prior/configs/cmil-centre_dinov2-s_voc07.py")
    head, chosen = MODELS.build(cfg.model.roi_head), []
    miner, head.continuation_lambda = head.miner, 1.0
    head.miner = lambda *arguments: chosen.append(miner(*arguments)) or chosen[-1]
    boxes = torch.tensor([[0.0, 0, 70, 70], [21, 21, 119, 119], [0, 0, 140, 140]])
    head.loss([torch.randn(1, 384, 10, 10)], [make_sample(boxes, [1, -1, 1], shape=(140, 140))])
    assert chosen[0].indices.tolist() == [1, 1]
    assert "PriorStage" not in [stage.type for stage in cfg.stages]
