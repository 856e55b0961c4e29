"""Every shipped config trains, labels and tests, with small sizes and random weights."""

import math

import pytest
from mmengine import Config

import mmwsod
from mmwsod.apis import runs
from mmwsod.apis.configs import load_config
from mmwsod.apis.evaluate import evaluate
from mmwsod.datasets.pipelines import find_steps
from tests.helpers import RECIPES, logged, shorten, small_config, write_coco, write_voc


@pytest.fixture
def in_data_folder(tmp_path, monkeypatch):
    voc = {"1": [("cat", (5, 5, 40, 30), 0)], "2": [("dog", (1, 1, 60, 40), 0)]}
    for year, split in (("2007", "trainval"), ("2007", "test"), ("2012", "train"), ("2012", "val")):
        write_voc(tmp_path / "data" / "VOCdevkit" / f"VOC{year}", voc, split)
    for split in ("train2017", "val2017"):
        write_coco(tmp_path / "data" / "coco", voc, split)
    monkeypatch.chdir(tmp_path)


def shrunk(recipe, sam):
    cfg = shorten(small_config(recipe, num_classes=2), sam)
    cfg.default_hooks.checkpoint = None
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        loader.update(batch_size=1, dataset=dict(metainfo=dict(classes=("cat", "dog"))))
    cfg.dump("small.py")
    return "small.py"


@pytest.mark.parametrize("recipe", RECIPES)
def test_trains_labels_and_tests(recipe, in_data_folder, tmp_path, tiny_sam):
    config = shrunk(recipe, tiny_sam)
    runs.train(config, "run")
    losses = logged(tmp_path / "run", "loss")
    assert len(losses) == 2 and all(map(math.isfinite, losses))
    assert evaluate("run/boxes.json", Config.fromfile(config).label_evaluator.truth).corloc.keys() == {
        "cat",
        "dog",
    }

    tta = recipe in ("cmil_r50_voc07", "cmil_dinov2-s_voc07")
    metrics = runs.test(config, "run/model.pth", "run", out="run/test.json", tta=tta)
    if "coco" in recipe:
        scores = evaluate("run/test.json", "data/coco/annotations/instances_val2017.json")
        assert metrics["coco/bbox_mAP_50"] == pytest.approx(scores.coco["AP50"], abs=1e-3)
    else:
        scores = evaluate("run/test.json", "data/VOCdevkit/VOC2007", eleven_points="voc12" not in recipe)
        assert metrics["pascal_voc/mAP"] == pytest.approx(scores.mean_ap, abs=1e-3)


def test_the_paper_preset_changes_the_sizes_of_every_pipeline():
    cfg = load_config("cmil-paper_vgg16_voc07")
    sides = {480, 576, 688, 864, 1200}
    assert {height for height, _ in cfg.train_dataloader.dataset.pipeline[1].bounds} == sides
    assert {(view.bounds[0][0], view.flip_prob) for view in find_steps(cfg.tta_pipeline, "LoadView")} == {
        (side, flip) for side in sides for flip in (0, 1)
    }


def test_the_aliases_name_recipes_that_differ_as_they_say():
    default, large, no_masks = (load_config(alias) for alias in ("default", "large", "no-masks"))
    for cfg in (default, large):  # Or the features would be computed twice.
        assert cfg.model.backbone == cfg.selector.model.backbone
    assert "vit_base" in large.model.backbone.model_name
    assert "MaskProposals" in str(default.to_dict())
    assert "Mask" not in str(no_masks.to_dict())


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(mmwsod.UserError, match="cmil_r50_voc07"):
        mmwsod.config_path("nothing")
