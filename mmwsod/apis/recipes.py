"""Pointing a recipe at the files of a run folder, with the stages that its kinds of labels need."""

from pathlib import Path
from typing import Any

from mmengine import Config

from mmwsod.apis.supervision import Supervision
from mmwsod.datasets.pipelines import (
    find_steps,
    inner_datasets,
    nested_configs,
    prediction_pipeline,
    type_name,
    without,
)
from mmwsod.engine import run_folder
from mmwsod.errors import UserError

# With no selector or draft before it, a detector on few boxes needs longer to converge.
_MIN_IMAGES_PER_EPOCH_ON_BOXES = 3000
_MIN_IMAGES_FOR_SELECTIVE_NET = 100


def adapt(cfg: Config, labels: Supervision, folder: Path) -> Config:
    """The user's class names stay in ``tags.json``, out of the config's code."""
    if not cfg.get("stages"):
        raise UserError(f"{cfg.filename} has no stages, so it is not a recipe for fit.")
    if not _stages(cfg, "TrainStage") or type_name(cfg.model) == "MemoryClassifier":
        raise UserError(f"{cfg.filename} trains no detector, so it is not a recipe for fit.")
    pipeline = inner_datasets(cfg.train_dataloader.dataset)[0].pipeline
    _refuse_unfit(cfg, labels, bool(find_steps(pipeline, "LoadAnnotations")) and type_name(cfg.model) != "CMIL")
    dataset = dict(type="TagDataset", ann_file=str(folder / run_folder.TAGS))
    cfg.test_dataloader.dataset = dict(dataset, pipeline=prediction_pipeline(cfg), test_mode=True)
    cfg.train_dataloader.dataset = dict(dataset, pipeline=pipeline)
    if labels.weights is not None:
        cfg.train_dataloader.dataset.tag_weights = str(folder / run_folder.TAG_WEIGHTS)
    for part in nested_configs([cfg.model, cfg.get("selector", {}).get("model")]):
        if "num_classes" in part:
            part["num_classes"] = len(labels.tags.classes)
    cfg.update(test_evaluator=[], val_dataloader=None, val_evaluator=None, val_cfg=None, log_level="WARNING")
    if cfg.get("tta_pipeline"):
        cfg.tta_pipeline = without(cfg.tta_pipeline, "LoadAnnotations")
    for key in (
        "label_evaluator",
        "data_root",
        "train_pipeline",
        "test_pipeline",
        "given_boxes",
        "unlabeled_dataset",
    ):
        cfg.pop(key, None)

    if labels.all_boxed:
        _train_on_boxes_alone(cfg, str(folder / run_folder.GIVEN_BOXES))
    elif labels.boxes:
        cfg.given_boxes = str(folder / run_folder.GIVEN_BOXES)
        _end_on_labels(cfg, _stages(cfg, "TrainStage")[-1], "mined")
    if labels.unlabeled:
        _add_pool(cfg, str(folder / run_folder.UNLABELED), labels)
    else:
        cfg.pop("s4od", None)
    _remove(cfg, _stages(cfg, "CheckStage"))
    cfg.stages.append(dict(type="CheckStage"))
    return cfg


def _refuse_unfit(cfg: Config, labels: Supervision, trains_on_boxes: bool) -> None:
    if trains_on_boxes and not cfg.get("selector") and not labels.all_boxed:
        raise UserError(f"{cfg.filename} trains on boxes, and has no selector to find them from tags.")
    if not trains_on_boxes and (labels.boxes or labels.unlabeled):
        raise UserError(
            f"{cfg.filename} learns from tags alone. For --boxes or --unlabeled, use the default recipe."
        )
    if _stages(cfg, "StudentStage") and not labels.unlabeled:
        raise UserError(f"{cfg.filename} learns from unlabelled images too. Give them with --unlabeled.")


def _stages(cfg: Config, *kinds: str) -> list[Any]:
    return [stage for stage in cfg.stages if type_name(stage) in kinds]


def _remove(cfg: Config, stages: list[Any]) -> None:
    cfg.stages = [stage for stage in cfg.stages if not any(stage is other for other in stages)]


def _train_on_boxes_alone(cfg: Config, boxes: str) -> None:
    cfg.train_dataloader.dataset.update(type="PseudoBoxDataset", boxes_file=boxes, given_boxes=boxes)
    if cfg.pop("selector", None):
        *drafts, last = _stages(cfg, "TrainStage")
        if type_name(cfg.model) == "CellDetector":
            last["min_images_per_epoch"] = _MIN_IMAGES_PER_EPOCH_ON_BOXES
        _remove(cfg, drafts)
    _remove(cfg, _stages(cfg, "SelectStage", "TrustStage", "MineStage", "LabelStage", "CollectStage"))
    cfg.stages.append(dict(type="CollectStage"))


def _insert_after(cfg: Config, stage: Any, *stages: dict[str, Any]) -> None:
    place = 1 + next(index for index, other in enumerate(cfg.stages) if other is stage)
    cfg.stages = [*cfg.stages[:place], *stages, *cfg.stages[place:]]


def _end_on_labels(cfg: Config, training: Any, name: str) -> None:
    """Many rough boxes teach what the classes look like, and a few better ones then teach where they end."""
    training["name"] = name
    _insert_after(cfg, training, dict(type="FineTuneStage"))


def _add_pool(cfg: Config, images: str, labels: Supervision) -> None:
    """The recipe's detector becomes the teacher."""
    cfg.unlabeled_dataset = dict(type="UnlabeledDataset", ann_file=images)
    if not _stages(cfg, "StudentStage"):
        can_select = labels.boxes and len(labels.boxes.images) >= _MIN_IMAGES_FOR_SELECTIVE_NET
        cfg.s4od = {"variant": "s2od" if can_select else "sod", **cfg.get("s4od", {})}
        teacher = _stages(cfg, "TrainStage", "FineTuneStage")[-1]
        teacher["name"] = "teacher"
        # Where the last training is on given boxes, the student is the last to see the mined ones.
        student = dict(type="StudentStage", labeled_share=0.4 if cfg.get("given_boxes") else 0)
        _insert_after(cfg, teacher, dict(type="SelectiveNetStage"), dict(type="PseudoBoxStage"), student)
        _end_on_labels(cfg, _stages(cfg, "StudentStage")[0], "student")
    for stage in _stages(cfg, "MineStage"):
        if stage.get("name") == "label":
            stage["name"] = "tagged"
    if not _stages(cfg, "CollectStage"):
        cfg.stages.append(dict(type="CollectStage"))
