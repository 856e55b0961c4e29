import pytest
import torch
from mmdet.registry import MODELS

from mmwsod.apis import runs
from mmwsod.apis.fit import fit
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.data import read_tags
from tests.helpers import REPOSITORY, logged, make_sample, shorten, small_config, weights
from tests.models.pisa.builders import tiny_config

CENTRE = REPOSITORY / "projects/centre_prior/configs/cmil-centre_dinov2-s_voc07.py"


def test_a_prior_from_outside_the_package_chooses_the_anchor():
    cfg = small_config(CENTRE)
    head, chosen = MODELS.build(cfg.model.roi_head), []
    miner, head.continuation_lambda = head.miner, 1.0
    head.miner = lambda *arguments: chosen.append(miner(*arguments)) or chosen[-1]
    boxes = torch.tensor([[0.0, 0, 70, 70], [21, 21, 119, 119], [0, 0, 140, 140]])
    head.loss([torch.randn(1, 384, 10, 10)], [make_sample(boxes, [1, -1, 1], shape=(140, 140))])
    assert chosen[0].indices.tolist() == [1, 1]
    assert "PriorStage" not in [stage.type for stage in cfg.stages]


def test_the_prior_from_outside_trains_through_fit(shapes, tmp_path):
    shorten(small_config(CENTRE), sam=None).dump(tmp_path / "small.py")
    fit(shapes / "tags.csv", tmp_path / "run", tmp_path / "small.py")
    assert (read_boxes(tmp_path / "run" / "boxes.json").tags() == read_tags(shapes / "tags.csv").tags).all()
    assert not any("prior" in name for name in weights(tmp_path / "run" / "model.pth"))


def test_a_stock_config_trains_with_our_loss_mixed_in(in_data_folder, tmp_path):
    path = REPOSITORY / "projects/retinanet_with_pisa/configs/retinanet-pisa_r18_fpn_1x_coco.py"
    cfg = shorten(tiny_config(str(path)), sam=None)
    cfg.train_dataloader.update(persistent_workers=False, dataset=dict(metainfo=dict(classes=("cat", "dog"))))
    cfg.update(val_dataloader=None, val_evaluator=None, val_cfg=None, visualizer=None)
    runs.train(cfg, "run")
    total, *parts = (logged(tmp_path / "run", f"loss{key}")[0] for key in ("", "_cls", "_bbox", "_carl"))
    assert total == pytest.approx(sum(parts)) and total != pytest.approx(sum(parts[:2]))
