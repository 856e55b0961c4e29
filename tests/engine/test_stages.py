import shutil

import pytest
import torch
from mmengine import Config

from mmwsod import UserError
from mmwsod.apis import runs
from mmwsod.apis.configs import load_config
from mmwsod.apis.fit import fit
from mmwsod.engine import FeatureStage, LabelStage, TrainStage
from mmwsod.ops.precision import fast_dtype
from tests.helpers import TINY_RECIPE, logged, save_image, weights, write_coco


@pytest.fixture
def ran(monkeypatch):
    """The names of the stages that did work, with each job of the feature cache."""
    names = []
    for stage in (TrainStage, LabelStage):
        monkeypatch.setattr(
            stage,
            "run",
            lambda self, *args, run=stage.run, **kw: names.append(self.name) or run(self, *args, **kw),
        )
    work = FeatureStage.work
    monkeypatch.setattr(
        FeatureStage,
        "work",
        lambda self, run, jobs: names.extend(["features"] * len(jobs)) or work(self, run, jobs),
    )
    return names


def test_only_what_changed_runs_again(shapes, tmp_path, empty_cache, ran):
    data = shutil.copytree(shapes, tmp_path / "data")

    def stages_run(**options):
        ran.clear()
        fit(data / "tags.csv", tmp_path / "run", TINY_RECIPE, cfg_options=options, overwrite=True)
        return ran

    assert stages_run() == ["features"] * 8 + ["prior", "train", "label"]
    assert stages_run() == []
    (tmp_path / "run" / "boxes.json").unlink()
    assert stages_run() == ["label"]
    assert stages_run(**{"model.test_cfg.iou_threshold": 0.5}) == ["label"]
    assert stages_run(**{"custom_hooks.0.schedule": "exp"}) == ["train", "label"]
    save_image(data / "train" / "shapes-003.jpg")
    assert stages_run() == ["features", "prior", "train", "label"]
    (data / "tags.csv").write_text((data / "tags.csv").read_text().replace("ball", "star", 1))
    assert stages_run() == ["prior", "train", "label"]
    assert stages_run(**{"model.backbone.depth": 2})[:9] == ["features"] * 8 + ["prior"]


def test_the_cache_changes_nothing_but_rounding(finished_run, tmp_path):
    stages = [
        stage for stage in Config.fromfile(finished_run / "config.py").stages if stage.type != "FeatureStage"
    ]
    runs.train(finished_run / "config.py", tmp_path, cfg_options=dict(stages=stages))
    tolerance = 1e-3 if fast_dtype(torch.device("cpu")) is torch.float32 else 0.03
    assert logged(tmp_path / "prior", "loss") == pytest.approx(
        logged(finished_run / "prior", "loss"), rel=tolerance
    )
    assert weights(tmp_path / "model.pth").keys() == weights(finished_run / "model.pth").keys()


def test_every_view_is_cached_and_small_sets_are_repeated(shapes, tmp_path, empty_cache):
    options = {"train_dataloader.dataset.pipeline.1.flip_prob": 0.5, "stages.3.min_images_per_epoch": 10}
    fit(shapes / "tags.csv", tmp_path / "run", TINY_RECIPE, cfg_options=options)
    assert len(list(empty_cache.rglob("*.safetensors"))) == 2 * 8
    assert logged(tmp_path / "run", "iter")[-1] == 2 * 16


def test_a_pipeline_that_changes_pixels_is_not_cached_silently(finished_run, tmp_path):
    pipeline = Config.fromfile(finished_run / "config.py").train_dataloader.dataset.pipeline
    pipeline.insert(2, dict(type="PhotoMetricDistortion"))
    with pytest.raises(UserError, match="cannot cache a pipeline with PhotoMetricDistortion"):
        runs.train(
            finished_run / "config.py", tmp_path, cfg_options={"train_dataloader.dataset.pipeline": pipeline}
        )


def test_a_stock_head_trains_from_the_cache_as_from_pixels(tmp_path):
    cfg = load_config(TINY_RECIPE)
    anchors = dict(type="AnchorGenerator", strides=[14], ratios=[1], scales=[2])
    cfg.model = dict(
        type="RetinaNet",
        data_preprocessor=cfg.model.data_preprocessor,
        backbone=dict(cfg.model.backbone, class_token=False),
        neck=None,
        bbox_head=dict(
            type="RetinaHead", num_classes=1, in_channels=32, stacked_convs=1, anchor_generator=anchors
        ),
        train_cfg=dict(
            assigner=dict(type="MaxIoUAssigner", pos_iou_thr=0.3, neg_iou_thr=0.3),
            allowed_border=-1,
            pos_weight=-1,
        ),
    )
    cfg.train_dataloader.dataset = dict(
        type="CocoDataset",
        ann_file=str(write_coco(tmp_path, {str(i): [("cat", [5 * i, 5, 25, 20], 0)] for i in range(3)})),
        data_prefix=dict(img=str(tmp_path / "train2017")),
        metainfo=dict(classes=("cat",)),
        pipeline=[
            dict(type="LoadAnnotations"),
            dict(type="LoadView", shapes=[(56, 70)], flip_prob=0.5),
            dict(type="PackWeakInputs"),
        ],
    )
    cfg.custom_hooks = []
    for name, stages in (("cached", ["FeatureStage", "TrainStage"]), ("pixels", ["TrainStage"])):
        cfg.stages = [dict(type=stage) for stage in stages]
        cfg.dump(tmp_path / f"{name}.py")
        runs.train(tmp_path / f"{name}.py", tmp_path / name)
    assert len(set(logged(tmp_path / "cached", "loss_bbox"))) == 6
    assert logged(tmp_path / "cached", "loss") == pytest.approx(logged(tmp_path / "pixels", "loss"), rel=0.03)
