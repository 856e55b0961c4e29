"""The default recipe, with tiny models."""

import json
import shutil

import numpy as np
import pytest
import torch
from mmengine import Config

from mmwsod import UserError
from mmwsod.apis import runs
from mmwsod.apis.detect import Detector, detect
from mmwsod.apis.fit import fit
from mmwsod.datasets import PseudoBoxDataset
from mmwsod.engine import MineStage, MuonAdamW, TrainStage
from mmwsod.engine.stages.mine import instances, snapped
from mmwsod.engine.stages.zoom import ObjectSizeStage
from mmwsod.formats.checks import Checks
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.data import read_tags
from mmwsod.formats.labels import PRESENT, ImageBoxes
from mmwsod.models import InstanceMiner
from mmwsod.proposals.sam import PointSegmenter
from tests.helpers import (
    REPOSITORY,
    assert_same_weights,
    free_port,
    logged,
    run_process,
    shorten,
    small_config,
    weights,
    write_coco,
)


def assert_boxes_follow_the_tags(path, table):
    found, tags = read_boxes(path), read_tags(table)
    assert found.names == tags.names
    assert np.array_equal(found.tags() == PRESENT, tags.tags == PRESENT)


@pytest.mark.parametrize("folder", ["select", "mine", "remine", "."])
def test_every_tag_has_a_box_and_no_other_class_has(retrained_run, shapes, folder):
    assert_boxes_follow_the_tags(retrained_run / folder / "boxes.json", shapes / "tags.csv")


def test_two_files_detect_elsewhere_with_no_mask_model(retrained_run, shapes, tmp_path, monkeypatch):
    expected = detect(retrained_run, shapes / "test")
    for name in ("config.py", "model.pth"):
        shutil.copy(retrained_run / name, tmp_path)
    monkeypatch.delattr(PointSegmenter, "__init__")
    for found, wanted in zip(detect(tmp_path, shapes / "test").images, expected.images, strict=True):
        assert len(found.boxes) and np.array_equal(found.rows(), wanted.rows())


def test_a_model_with_no_checks_of_its_own_has_the_recipes_threshold(retrained_run, tmp_path):
    assert Detector(retrained_run).thresholds == Checks.read(retrained_run / "model.pth").thresholds
    assert set(Detector(retrained_run, cfg_options={"test_min_score": 0.4}).thresholds.values()) == {0.4}
    run = shutil.copytree(retrained_run, tmp_path / "run")
    shutil.copy(run / "draft" / "model.pth", run)
    assert set(Detector(run).thresholds.values()) == {0.25}


def test_an_interrupted_run_goes_on_and_only_what_changed_runs_again(shapes, tiny_default, tmp_path, monkeypatch):
    ran, steps, step = [], iter(range(100)), MuonAdamW.step
    for stage in (TrainStage, MineStage):
        monkeypatch.setattr(
            stage, "run", lambda self, *args, run=stage.run, **kw: ran.append(self.name) or run(self, *args, **kw)
        )

    def stages_run(**options):
        ran.clear()
        fit(shapes / "tags.csv", tmp_path, tiny_default, cfg_options=options, overwrite=bool(options))
        return ran

    def fail_in_the_second_round(self):
        if next(steps) == 5:
            raise KeyboardInterrupt
        step(self)

    monkeypatch.setattr(MuonAdamW, "step", fail_in_the_second_round)
    with pytest.raises(KeyboardInterrupt):
        stages_run()
    assert ran == ["prior", "train", "mine", "draft", "remine", "train"]
    assert not (tmp_path / "config.py").exists()
    assert stages_run() == ["train", "label"]
    assert stages_run() == []
    assert stages_run(**{"model.test_cfg.max_per_img": 1}) == ["remine", "train", "label"]


def test_doubted_tags_count_less_only_when_they_are_many(
    retrained_run, shapes, tiny_default, tmp_path, monkeypatch, capsys
):
    def doubt_two_images(scores, tags):
        return torch.ones_like(scores).index_fill(0, torch.tensor([0, 1]), 0.25)

    def fitted(**limits):
        options = {f"stages.2.{key}": value for key, value in limits.items()}
        return fit(shapes / "tags.csv", tmp_path, tiny_default, cfg_options=options, overwrite=True).folder

    monkeypatch.setattr("mmwsod.engine.stages.audit.tag_trust", doubt_two_images)
    present = read_tags(shapes / "tags.csv").tags == PRESENT
    wrong, given = int(present[:2].sum()), int(present.sum())
    for limits in (dict(min_count=wrong + 1), dict(min_count=1, min_share=(wrong + 0.5) / given)):
        assert_same_weights(fitted(**limits) / "model.pth", retrained_run / "model.pth")
    assert "probably wrong" not in capsys.readouterr().err
    found, usual = (weights(run / "model.pth") for run in (fitted(min_count=wrong), retrained_run))
    assert not torch.equal(found["bbox_head.classify.weight"], usual["bbox_head.classify.weight"])
    assert f"{wrong} of {given} tags are probably wrong" in capsys.readouterr().err


def test_the_audit_leaves_a_run_on_trusted_tags_as_it_is(retrained_run, shapes, tiny_default, tmp_path):
    stages = [stage for stage in Config.fromfile(tiny_default).stages if stage.type != "TrustStage"]
    fit(shapes / "tags.csv", tmp_path, tiny_default, cfg_options=dict(stages=[*stages, dict(type="CheckStage")]))
    assert (retrained_run / "trust" / "suspects.csv").exists() and not (tmp_path / "trust").exists()
    assert_same_weights(tmp_path / "model.pth", retrained_run / "model.pth")


def test_true_boxes_change_nothing(tiny_default, tmp_path):
    for name, box in (("original", [2, 3, 30, 20]), ("moved", [25, 15, 35, 25])):
        objects = {"1": [("cat", box, 0)], "2": [("dog", box, 0), ("cat", box, 0)], "3": [("dog", box, 0)]}
        fit(write_coco(tmp_path / name, objects), tmp_path / name / "run", tiny_default)
    assert_same_weights(tmp_path / "original" / "run" / "model.pth", tmp_path / "moved" / "run" / "model.pth")


def test_two_cpu_ranks_run_every_stage(retrained_run, shapes, tmp_path, empty_cache):
    options = "--cfg-options", "stages.0.min_spare=1"  # So that object sizes are measured too.
    command = (
        REPOSITORY / "tools" / "dist_train.sh",
        retrained_run / "config.py",
        2,
        "--work-dir",
        tmp_path / "run",
    )
    done = run_process(*command, *options, env=dict(PORT=str(free_port())))
    assert done.returncode == 0, done.stderr
    assert_boxes_follow_the_tags(tmp_path / "run" / "boxes.json", shapes / "tags.csv")
    assert len(json.loads((tmp_path / "run" / "select" / "prompts.json").read_text())["points"]) == 8
    assert logged(tmp_path / "run", "iter") == [1, 2]


def test_small_objects_in_large_images_are_zoomed(shapes, tiny_default, retrained_run, tmp_path, monkeypatch):
    monkeypatch.setattr(ObjectSizeStage, "read", lambda self, run, maps: [0.01] * len(maps))
    for _ in range(2):  # The choice in config.py is not taken for other settings.
        fit(shapes / "tags.csv", tmp_path, tiny_default, cfg_options={"stages.0.min_spare": 1})
    stored = Config.fromfile(tmp_path / "config.py")
    assert stored.model.backbone.zoom == stored.selector.model.backbone.zoom == 2
    assert weights(tmp_path / "model.pth")["neck.enter.0.weight"].shape[1] == 2 * 32 + 24
    boxes = detect(tmp_path, shapes / "test").images[0].boxes
    assert boxes.min() >= 0 and 70 < boxes.max() <= 84
    with pytest.raises(UserError, match="does not fit this config"):
        runs.test(retrained_run / "config.py", tmp_path / "model.pth", tmp_path / "test")


def test_a_recipe_with_no_selector_zooms_itself(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(ObjectSizeStage, "read", lambda self, run, maps: [0.01] * len(maps))
    shorten(small_config("no-masks"), sam=None).dump(tmp_path / "recipe.py")
    for _ in range(2):
        fit(shapes / "tags.csv", tmp_path / "run", tmp_path / "recipe.py", cfg_options={"stages.0.min_spare": 1})
    assert Config.fromfile(tmp_path / "run" / "config.py").model.backbone.zoom == 2
    assert_boxes_follow_the_tags(tmp_path / "run" / "boxes.json", shapes / "tags.csv")
    assert detect(tmp_path / "run", shapes / "test").images[0].boxes.max() <= 84


def test_images_with_no_pixels_to_spare_are_not_measured(retrained_run):
    assert not (retrained_run / "zoom").exists()
    assert "zoom" not in Config.fromfile(retrained_run / "config.py").model


def test_an_objects_size_is_the_blob_at_the_peak():
    maps = torch.zeros(1, 10, 10)
    maps[0, :2, :3], maps[0, 5:, 5:], maps[0, 0, 0] = 0.8, 0.8, 1
    assert ObjectSizeStage().read(None, maps) == [0.06]


def test_a_class_in_every_image_is_named_and_still_boxed(shapes, tiny_default, tmp_path, capsys):
    table = tmp_path / "tags.csv"
    table.write_text("image,tags\n" + "".join(f"shapes-00{number}.jpg,thing\n" for number in range(3)))
    result = fit(table, tmp_path / "run", tiny_default, images=shapes / "train")
    assert result.warnings[0].startswith("'thing' is in every image")
    assert result.warnings[0] in capsys.readouterr().err
    assert "salient_objects" in (tmp_path / "run" / "select" / "prior" / "prior_stage.py").read_text()
    assert all(len(image.boxes) for image in read_boxes(tmp_path / "run" / "boxes.json").images)


def test_mining_after_a_detector_by_hand():
    candidates = ImageBoxes.from_rows(
        "a.jpg", [[0, 0, 10, 10, 0, 0.4, 0], [20, 0, 30, 10, 0, 0.4, 0], [0, 20, 9, 29, 1, 0.1, 0]], (40, 40)
    )
    detected = [[0, 0, 10, 12.5, 0, 0.8, 0], [20, 0, 30, 10, 0, 0.5, 0], [30, 30, 40, 40, 0, 0.6, 0]]
    untagged = [0, 0, 10, 10, 2, 0.9, 0]
    found = instances(snapped(ImageBoxes.from_rows("", [*detected, untagged]), candidates), InstanceMiner(0.3))
    expected = [[0, 0, 10, 10.5, 0, 0.8 * 0.66**0.4, 0], [20, 0, 30, 10, 0, 0.5, 0], [0, 20, 9, 29, 1, 0.1, 0]]
    np.testing.assert_allclose(found.rows(), expected)


def test_pseudo_boxes_are_weighted_by_their_share_of_the_best_score(shapes, retrained_run):
    dataset = PseudoBoxDataset(retrained_run / "select" / "boxes.json", ann_file=str(shapes / "tags.csv"))
    for index, image in enumerate(read_boxes(retrained_run / "select" / "boxes.json").images):
        item = dataset.get_data_info(index)
        assert [instance["bbox"] for instance in item["instances"]] == image.boxes.tolist()
        best = [image.scores[image.labels == label].max() for label in image.labels]
        assert (item["gt_weights"] * best).tolist() == pytest.approx(image.scores.tolist())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stages.5.name": "mine"}, "Two stages are called 'mine'"),
        ({"stages.0.zoom": 1.5}, "zoom is 1.5"),
        ({"stages.1.boxes": 3}, "SelectStage in stages: .*'boxes'"),
        ({"stages": [dict(type="MineStage")]}, "needs a SelectStage"),
        ({"selector": None}, "need a selector"),
    ],
)
def test_wrong_settings_stop_the_run_by_name(retrained_run, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        runs.train(retrained_run / "config.py", tmp_path, cfg_options=options)


def test_a_missing_mask_model_stops_the_run_before_any_features(
    shapes, tiny_default, tmp_path, empty_cache, monkeypatch
):
    def offline(*_, **__):
        raise OSError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    options = {"selector.train_dataloader.dataset.pipeline.0.source.model_name": "some/model"}
    with pytest.raises(UserError, match=r"Cannot download config\.json of some/model"):
        fit(shapes / "tags.csv", tmp_path / "run", tiny_default, cfg_options=options)
    assert not list(empty_cache.rglob("*.safetensors"))
