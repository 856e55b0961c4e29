import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.dataset import Compose, pseudo_collate

from mmwsod.apis.configs import load_config
from mmwsod.datasets.pipelines import without
from mmwsod.ops.detections import select_detections
from mmwsod.proposals import SelectiveSearch
from tests.helpers import TINY_RECIPE, save_image


@pytest.fixture
def setting(tmp_path):
    cfg = load_config(TINY_RECIPE)
    image = save_image(tmp_path / "a.png", 60, 90)
    views = Compose(without(cfg.tta_pipeline, "LoadAnnotations"))(dict(img_path=str(image)))
    return MODELS.build(dict(cfg.tta_model, module=cfg.model)).eval(), views, image


def scored_views(detector, views):
    for inputs, sample in zip(views["inputs"], views["data_samples"], strict=True):
        batch = detector.data_preprocessor(dict(inputs=[inputs], data_samples=[sample]))
        yield detector.score_proposals(batch["inputs"], batch["data_samples"])[0]


@torch.no_grad()
def test_boxes_come_back_in_the_original_pixels_from_every_view(setting):
    model, views, image = setting
    assert [sample.flip for sample in views["data_samples"]] == [False, True]
    for boxes, _ in scored_views(model.module, views):
        np.testing.assert_allclose(boxes, SelectiveSearch()(image), atol=1e-3)


@torch.no_grad()
def test_tta_averages_scores_per_proposal_before_nms(setting):
    model, views, _ = setting
    (boxes, plain), (_, flipped) = scored_views(model.module, views)
    assert not torch.allclose(plain, flipped)
    expected = select_detections(boxes, (plain + flipped) / 2, 0.001, 0.3, 100)
    found = model.test_step(pseudo_collate([views]))[0].pred_instances
    assert len(found)
    torch.testing.assert_close((found.bboxes, found.scores, found.labels), expected, atol=1e-3, rtol=1e-5)
