"""Every shipped config trains and tests, with small sizes and random weights."""

import math
import runpy
import sys

import pytest
from mmdet.registry import MODELS
from mmengine import Config

import mmwsod
from mmwsod.apis import runs
from mmwsod.apis.configs import load_config
from mmwsod.apis.evaluate import evaluate
from mmwsod.apis.fit import fit
from mmwsod.datasets.pipelines import find_steps, inner_datasets, nested_configs
from mmwsod.engine.stages.base import Run
from mmwsod.engine.stages.select import SelectStage
from tests.helpers import RECIPES, REPOSITORY, logged, shorten, small_config, weights
from tests.models.pisa.builders import tiny_config


def shrunk(recipe, sam):
    cfg = shorten(small_config(recipe, num_classes=2), sam)
    cfg.default_hooks.checkpoint = None
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        loader.update(batch_size=1, dataset=dict(metainfo=dict(classes=("cat", "dog"))))
    cfg.dump("small.py")
    return "small.py"


@pytest.mark.parametrize("recipe", [*RECIPES, "negative-mining_cmil_dinov2-s_voc07"])
def test_trains_labels_and_tests(recipe, in_data_folder, tmp_path, device, request):
    needs_masks = "MaskProposals" in str(load_config(recipe).to_dict())
    config = shrunk(recipe, request.getfixturevalue("tiny_sam") if needs_masks else None)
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


@pytest.mark.parametrize("name", sorted(path.stem for path in (REPOSITORY / "configs" / "pisa").glob("*.py")))
def test_a_pisa_config_trains_validates_and_predicts(name, in_data_folder, tmp_path, monkeypatch, device):
    cfg = shorten(tiny_config(name), sam=None)
    for part in nested_configs(list(cfg.values())):
        smaller = dict(batch_size=2, persistent_workers=False, times=1, score_thr=0)
        part.update({key: value for key, value in smaller.items() if key in part})
    if "voc07" in name:
        cfg.update(
            val_dataloader=cfg.test_dataloader, val_evaluator=cfg.test_evaluator, val_cfg=dict(type="ValLoop")
        )
    for key in ("train_dataloader", "val_dataloader", "test_dataloader"):
        inner_datasets(cfg[key].dataset)[0].update(metainfo=dict(classes=("cat", "dog")))
    cfg.visualizer.name = name  # mmengine would hand this run an earlier one's, with that run's log file.
    cfg.dump("small.py")
    monkeypatch.setattr(sys, "argv", ["train.py", "small.py", "--work-dir", "run"])
    with pytest.raises(SystemExit, match=r"^(0|None)?$"):
        runpy.run_path(str(REPOSITORY / "tools" / "train.py"), run_name="__main__")

    run, prefix = tmp_path / "run", "s2." * ("cascade" in name)
    assert [math.isfinite(loss) for loss in logged(run, f"{prefix}loss_carl")] == [True]
    metric = "pascal_voc/AP50" if "voc07" in name else "coco/bbox_mAP"
    cfg.model.type = cfg.model.pop("base")
    MODELS.build(cfg.model).load_state_dict(weights(run / "epoch_1.pth"))
    validated = logged(run, metric)
    assert validated == [runs.test(cfg, run / "epoch_1.pth", "stock")[metric]]


def test_the_sampler_trains_in_its_faster_rcnn(in_data_folder, tmp_path, device):
    cfg = shorten(tiny_config("negative-mining_faster-rcnn_dinov2-s_voc07"), sam=None)
    cfg.train_dataloader.update(batch_size=1, dataset=dict(metainfo=dict(classes=("cat", "dog"))))
    runs.train(cfg, "run")
    assert [math.isfinite(loss) for loss in logged(tmp_path / "run", "loss_cls")] == [True, True]
    assert any("negative_bank" in name for name in weights(tmp_path / "run" / "epoch_1.pth"))


def test_fit_refuses_a_config_that_trains_on_boxes(shapes, tmp_path):
    with pytest.raises(mmwsod.UserError, match="trains on boxes"):
        fit(shapes / "tags.csv", tmp_path, "pisa_retinanet_dinov2-s_voc07")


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


def test_a_selector_leaves_its_candidates_scores_as_they_are(tmp_path):
    cfg = load_config("default")
    cfg.selector = mmwsod.selector_from("no-masks")
    assert cfg.selector.model.test_cfg.rescore
    assert "rescore" not in SelectStage().inner_recipe(Run(cfg, cfg, tmp_path, ())).model.test_cfg


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(mmwsod.UserError, match="cmil_r50_voc07"):
        mmwsod.config_path("nothing")
