"""Detecting on an image and its mirror image."""

import numpy as np
import pytest
import torch
from mmengine.dataset import pseudo_collate
from PIL import Image, ImageOps

from mmwsod import UserError
from mmwsod.apis import runs
from mmwsod.apis.configs import load_config, use_tta
from mmwsod.apis.detect import Detector, detect
from mmwsod.datasets.pipelines import with_mirror
from mmwsod.formats.coco import read_boxes
from mmwsod.ops.detections import vote_detections

# Few enough boxes that near ties in a random model's scores do not matter.
BEST = {"model.test_cfg.score_thr": 0, "model.test_cfg.max_per_img": 3}


@torch.no_grad()
def cells_of(detector, image):
    batch = detector.model.data_preprocessor(pseudo_collate([detector.pipeline(dict(img_path=str(image)))]))
    return [part.cpu() for part in detector.model.score_proposals(batch["inputs"], batch["data_samples"])[0]]


def test_the_cells_of_an_image_and_of_its_mirrored_copy_vote_together(retrained_run, shapes, tmp_path):
    image = Image.open(min((shapes / "test").iterdir())).resize((84, 56))  # The view's own shape.
    image.save(tmp_path / "a.png")
    ImageOps.mirror(image).save(tmp_path / "b.png")
    plain = Detector(retrained_run, cfg_options=BEST)
    (boxes, scores), (mirrored, other_scores) = (cells_of(plain, tmp_path / name) for name in ("a.png", "b.png"))
    turned_back = mirrored[:, [2, 1, 0, 3]] * torch.tensor([-1, 1, -1, 1]) + torch.tensor([84, 0, 84, 0])
    expected = vote_detections(torch.cat([boxes, turned_back]), torch.cat([scores, other_scores]), 0, 0.5, 3)

    found = detect(retrained_run, tmp_path / "a.png", tta=True, cfg_options=BEST).images[0]
    for values, wanted in zip((found.boxes, found.scores, found.labels), expected, strict=True):
        np.testing.assert_allclose(values, wanted, atol=1e-3)
    assert not np.allclose(found.boxes, plain([tmp_path / "a.png"], ["a.png"]).images[0].boxes, atol=0.1)


def test_a_config_can_ask_for_it_in_detect_and_test(retrained_run, shapes, tmp_path):
    def detected(**arguments):
        return detect(retrained_run, shapes / "test", **arguments).images[0].rows()

    def tested(**arguments):
        out = tmp_path / "test.json"
        runs.test(retrained_run / "config.py", retrained_run / "model.pth", tmp_path, str(out), **arguments)
        return read_boxes(out).images[0].rows()

    for rows in (detected, tested):
        by_default = rows(cfg_options=BEST | dict(tta_by_default=True))
        np.testing.assert_array_equal(by_default, rows(cfg_options=BEST, tta=True))
        assert not np.array_equal(by_default, rows(cfg_options=BEST), equal_nan=True)


def test_tta_cfg_changes_the_detectors_settings_and_refuses_unknown_ones(retrained_run, shapes):
    def found(**settings):
        options = BEST | dict(tta_model=dict(type="CellTTAModel", tta_cfg=settings))
        return detect(retrained_run, shapes / "test", tta=True, cfg_options=options).images[0]

    assert (len(found().boxes), len(found(max_per_img=2).boxes)) == (3, 2)
    with pytest.raises(UserError, match=r"tta_model\.tta_cfg.*most"):
        found(most=2)


def test_of_the_recipes_only_large_does_it_unasked():
    assert [use_tta(load_config(name), False) for name in ("default", "large", "no-masks")] == [False, True, False]


def test_the_steps_after_the_view_run_on_both_views():
    first, view, last = dict(type="First"), dict(type="LoadView", zoom=2), dict(type="Last")
    views = [dict(type="LoadView", zoom=2, flip_prob=0), dict(type="LoadView", zoom=2, flip_prob=1)]
    assert with_mirror([first, view, last]) == [first, dict(type="TestTimeAug", transforms=[views, [last]])]


def test_a_pipeline_with_no_view_to_mirror_names_the_keys():
    cfg = load_config("large", {"test_dataloader.dataset.pipeline": [dict(type="LoadImageFromFile")]})
    with pytest.raises(UserError, match="tta_by_default=True needs tta_pipeline"):
        use_tta(cfg, False)
