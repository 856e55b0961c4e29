"""Every shipped config trains, labels and tests, with small sizes and random weights."""

import math

import pytest
from mmengine import Config

import mmwsod
from mmwsod.apis import runs
from mmwsod.apis.configs import load_config
from mmwsod.apis.evaluate import evaluate
from mmwsod.datasets.pipelines import find_steps
from tests.helpers import RECIPES, logged, small_config, write_coco, write_voc


@pytest.fixture
def in_data_folder(tmp_path, monkeypatch):
    voc = {"1": [("cat", (5, 5, 40, 30), 0)], "2": [("dog", (1, 1, 60, 40), 0)]}
    for year, split in (("2007", "trainval"), ("2007", "test"), ("2012", "train"), ("2012", "val")):
        write_voc(tmp_path / "data" / "VOCdevkit" / f"VOC{year}", voc, split)
    for split in ("train2017", "val2017"):
        write_coco(tmp_path / "data" / "coco", voc, split)
    monkeypatch.chdir(tmp_path)


def shrunk(recipe):
    cfg = small_config(recipe, num_classes=2)
    cfg.merge_from_dict(
        {"train_cfg.max_epochs": 1, "default_hooks.logger.interval": 1, "default_hooks.checkpoint": None}
    )
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        loader.update(num_workers=0, dataset=dict(metainfo=dict(classes=("cat", "dog"))))
    for view in find_steps(
        [cfg.train_dataloader.dataset.pipeline, cfg.test_dataloader.dataset.pipeline, cfg.tta_pipeline], "LoadView"
    ):
        view.update(shapes=[(56, 84)], bounds=())
    for stage in cfg.stages:
        stage.update({key: 2 for key in ("min_images", "min_images_per_epoch") if key in stage})
    cfg.dump("small.py")
    return "small.py"


@pytest.mark.parametrize("recipe", RECIPES)
def test_trains_labels_and_tests(recipe, in_data_folder, tmp_path):
    config = shrunk(recipe)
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


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(mmwsod.UserError, match="cmil_r50_voc07"):
        mmwsod.config_path("nothing")
