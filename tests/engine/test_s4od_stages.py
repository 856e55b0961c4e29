"""The shipped S4OD configs, with tiny models."""

import json
import shutil

import pytest
import torch
from mmdet.apis import init_detector

from mmwsod import UserError
from mmwsod.apis import runs
from mmwsod.apis.configs import load_config
from mmwsod.datasets.pipelines import nested_configs
from mmwsod.formats.coco import read_boxes
from tests.helpers import (
    REPOSITORY,
    free_port,
    logged,
    narrow,
    run_process,
    save_image,
    shorten,
    small_config,
    weights,
    write_voc,
)
from tests.models.pisa.builders import tiny_config

VOC, COCO = "s4od_faster-rcnn_dinov2-s_voc07", "s4od_faster-rcnn_r50_fpn_1x_coco-backpack"
CELL = "s4od_cell_dinov2-s_voc07"


@pytest.fixture
def small(in_data_folder, tmp_path):
    """A function that saves a tiny config. Its random teacher's boxes are all positive if they touch an object."""
    objects = {f"t{index}": [("cat", (1, 1, 60, 40), 0), ("dog", (2, 2, 59, 39), 0)] for index in range(3)}
    write_voc(tmp_path / "data" / "VOCdevkit" / "VOC2007", objects)
    for seed in range(10, 14):
        save_image(tmp_path / "pool" / f"{seed}.jpg", seed=seed)
    shutil.copy(tmp_path / "data" / "VOCdevkit" / "VOC2007" / "JPEGImages" / "t0.jpg", tmp_path / "pool")

    def save(name, options=None):
        cfg = shorten(narrow(small_config(name, num_classes=2)) if name == CELL else tiny_config(name), sam=None)
        for part in nested_configs(list(cfg.values())):
            smaller = dict(batch_size=2, persistent_workers=False, score_thr=0, max_iters=3, indices=None)
            part.update({key: value for key, value in smaller.items() if key in part and part is not cfg.s4od})
            part.pop("cfg_options", None)
            if part.get("type") == "SelectiveNetStage":
                part.update(gamma_low=0, gamma_high=1e-3, widths=(8, 8), batch_size=8)
        for key in ("train_dataloader", "val_dataloader", "test_dataloader"):
            if key in cfg:
                cfg[key].dataset.metainfo = dict(classes=("cat", "dog"))
        cfg.model.test_cfg.get("rcnn", cfg.model.test_cfg).max_per_img = 1
        cfg.unlabeled_dataset = dict(type="UnlabeledDataset", ann_file="pool")
        cfg.merge_from_dict(options or {})
        cfg.dump("small.py")
        return "small.py"

    return save


@pytest.mark.parametrize("name", [VOC, COCO])
def test_a_config_runs_every_stage_and_leaves_a_stock_detector(name, small, tmp_path, capsys, device):
    runs.train(small(name), "run")
    run = tmp_path / "run"
    pseudo, counts = (
        read_boxes(run / "pseudo" / "boxes.json"),
        json.loads((run / "pseudo" / "groups.json").read_text()),
    )
    assert pseudo.names == [str(tmp_path / "pool" / f"{seed}.jpg") for seed in range(10, 14)]
    positives = sum(len(image.boxes) for image in pseudo.images)
    assert positives and counts == dict(negative=4 - positives, ambiguous=0, positive=positives)
    assert f"{4 - positives} negative, 0 ambiguous, {positives} positive boxes" in capsys.readouterr().err
    assert min(logged(run / "student", "loss_consistency")) >= 0 < max(logged(run / "student", "loss_consistency"))

    model = init_detector(run / "config.py", str(run / "model.pth"), device="cpu")
    assert type(model).__name__ == "FasterRCNN" and not vars(model).get("loss")
    torch.testing.assert_close(model.state_dict(), weights(run / "model.pth"))
    assert not torch.equal(
        *(weights(path)["rpn_head.rpn_cls.weight"] for path in (run / "model.pth", run / "teacher" / "model.pth"))
    )

    runs.train(small(name, {"s4od.variant": "sod", "s4od.score_thr": 0.01}), "run")
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines() if "already done" in line] == [
        "teacher:"
    ]


def test_the_default_detector_is_its_own_student(small, tmp_path, device):
    runs.train(small(CELL, {"s4od.min_score": 0}), "run")
    assert "loss_consistency" in (next((tmp_path / "run" / "student").glob("*/vis_data/scalars.json"))).read_text()
    teacher, last = (weights(tmp_path / "run" / folder / "model.pth") for folder in ("teacher", "."))
    assert teacher.keys() == last.keys()
    assert not torch.equal(teacher["bbox_head.regress.weight"], last["bbox_head.regress.weight"])


def test_joint_training_with_pisa_in_one_config(small, tmp_path):
    stages = [stage for stage in load_config(small(VOC)).stages if stage.type != "PseudoBoxStage"]
    runs.train(small(VOC, {"stages": stages, "model.type": "PISA", "model.base": "FasterRCNN"}), "run")
    student = tmp_path / "run" / "student"
    assert max(logged(student, "positive_boxes")) > 0 == max(logged(student, "negative_boxes"))
    assert len(logged(student, "loss_carl")) == len(logged(student, "loss_consistency")) == 3


def test_a_bad_teacher_stops_the_run(small, tmp_path):
    with pytest.raises(
        UserError, match=r"no positive box on 4 unlabelled images: no score is above s4od\.score_thr"
    ):
        runs.train(small(VOC, {"s4od.variant": "sod", "s4od.score_thr": 1}), "run")
    options = {"s4od.teacher": "run/teacher/model.pth", "model.roi_head.bbox_head.fc_out_channels": 8}
    with pytest.raises(UserError, match=r"run/teacher/model\.pth does not fit the config's model"):
        runs.train(small(VOC, options), "other")
    with pytest.raises(UserError, match="Remove MeanTeacherHook"):
        runs.train(small(VOC, {"custom_hooks": [dict(type="MeanTeacherHook")]}), "other")


def test_two_cpu_ranks_run_every_stage_when_one_has_no_pseudo_boxes(small, tmp_path):
    # In order, an image each: one rank gets the labelled image and the other the pool's.
    options = {
        "custom_imports.imports": ["mmwsod", "tests.engine.rank_probe"],
        "train_dataloader.batch_size": 1,
        "train_dataloader.batch_sampler": None,
        "train_dataloader.sampler.shuffle": False,
        "train_dataloader.dataset.indices": 2,
        "unlabeled_dataset.indices": 2,
        "stages.4.labeled_share": 0.5,
        "stages.4.cfg_options": {"default_hooks.probe": dict(type="RankProbeHook"), "train_cfg.max_iters": 2},
    }
    config = load_config(
        small(VOC, options), {"train_dataloader.dataset.indices": 1, "unlabeled_dataset.indices": 1}
    )
    config.stages[2].dataset = dict(config.train_dataloader.dataset, indices=None)
    config.dump("two.py")
    environment = dict(PORT=str(free_port()), PYTHONPATH=str(REPOSITORY))
    done = run_process(REPOSITORY / "tools" / "dist_train.sh", "two.py", 2, "--work-dir", "run", env=environment)
    assert done.returncode == 0, done.stderr
    first, second = (torch.load(tmp_path / "run" / "student" / f"rank{rank}.pt") for rank in (0, 1))
    assert (first["images"], second["images"]) == (["t0", "t0"], [0, 0])
    torch.testing.assert_close(first["end"], second["end"], rtol=0, atol=0)
    assert not torch.equal(
        first["start"]["neck.fpn_convs.0.conv.weight"], first["end"]["neck.fpn_convs.0.conv.weight"]
    )
