"""Tags in; a detector and boxes for the training images out."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mmengine import Config

from mmwsod.apis.configs import load_config, with_options
from mmwsod.apis.detect import Detector
from mmwsod.apis.evaluate import Scores, evaluate
from mmwsod.apis.runs import train
from mmwsod.datasets.pipelines import (
    find_steps,
    inner_datasets,
    nested_configs,
    prediction_pipeline,
    type_name,
    without,
)
from mmwsod.engine import run_folder
from mmwsod.engine.stages.zoom import set_zoom
from mmwsod.errors import UserError
from mmwsod.evaluation.doubts import box_doubts, tag_doubts
from mmwsod.formats import stored_tags
from mmwsod.formats.cache import file_digest
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.data import read_tags, read_truth
from mmwsod.formats.files import read_json, write_json
from mmwsod.formats.image_names import ImageFolder
from mmwsod.formats.images import image_shape
from mmwsod.formats.labels import BoxSet, TagSet
from mmwsod.progress import say

DEFAULT_RECIPE = "default"


@dataclass
class FitResult:
    """The run folder and, given a truth, the scores on its training images and on its others.

    ``warnings`` name the classes that the tags may not have located, and why.
    """

    folder: Path
    training: Scores | None = None
    held_out: Scores | None = None
    warnings: list[str] = field(default_factory=list)


def fit(
    data: str | Path,
    out: str | Path,
    recipe: str | Path = DEFAULT_RECIPE,
    images: str | Path | None = None,
    val: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> FitResult:
    """Train a recipe on tags. Calling it again with the same arguments finishes an interrupted run.

    Args:
        data: A table of tags, a folder per class, or a VOC, COCO or YOLO data set.
        out: The run folder.
        recipe: ``default``, ``large``, ``no-masks``, or the name or path of a config with ``stages``.
        images: The folder of the images, when they are not beside ``data``.
        val: A VOC, COCO or YOLO data set to score the result against. Training never sees it.
        cfg_options: Settings to override, such as ``{'train_cfg.max_epochs': 8}``.
        overwrite: Replace a finished run of other data or settings.
    """
    folder = Path(os.path.abspath(out))
    tags = read_tags(data, images)
    for path in tags.paths:
        image_shape(path)
    val_images = {} if val is None else _find_val_images(val, Path(images or data))
    cfg = with_options(_adapt(load_config(recipe), tags, folder), cfg_options)

    stored = stored_tags.to_stored_tags(tags)
    if not overwrite:
        _refuse_to_replace(folder, cfg, stored)
    write_json(folder / run_folder.TAGS, stored)
    doubts = tag_doubts(tags)
    for doubt in doubts:  # Now, when there is still time to add images.
        say(f"Warning: {doubt}")
    train(cfg, work_dir=folder)
    if (folder / run_folder.BOXES).is_file():
        doubts += box_doubts(read_boxes(folder / run_folder.BOXES))
    result = FitResult(folder) if val is None else _score(folder, tags, val, val_images)
    return replace(result, warnings=doubts)


def _adapt(cfg: Config, tags: TagSet, folder: Path) -> Config:
    """Point a recipe at the user's tags. Their class names stay in ``tags.json``, out of the config's code."""
    if not cfg.get("stages"):
        raise UserError(f"{cfg.filename} has no stages, so it is not a recipe for fit.")
    pipeline = inner_datasets(cfg.train_dataloader.dataset)[0].pipeline
    if find_steps(pipeline, "LoadAnnotations") and not cfg.get("selector") and type_name(cfg.model) != "CMIL":
        raise UserError(f"{cfg.filename} trains on boxes, and has no selector to find them from tags.")
    dataset = dict(type="TagDataset", ann_file=str(folder / run_folder.TAGS))
    cfg.test_dataloader.dataset = dict(dataset, pipeline=prediction_pipeline(cfg), test_mode=True)
    cfg.train_dataloader.dataset = dict(dataset, pipeline=pipeline)
    for part in nested_configs([cfg.model, cfg.get("selector", {}).get("model")]):
        if "num_classes" in part:
            part["num_classes"] = len(tags.classes)
    cfg.update(test_evaluator=[], val_dataloader=None, val_evaluator=None, val_cfg=None, log_level="WARNING")
    if cfg.get("tta_pipeline"):
        cfg.tta_pipeline = without(cfg.tta_pipeline, "LoadAnnotations")
    for key in ("label_evaluator", "data_root", "train_pipeline", "test_pipeline"):
        cfg.pop(key, None)
    return cfg


def _refuse_to_replace(folder: Path, cfg: Config, stored: dict[str, Any]) -> None:
    if folder.is_file():
        raise UserError(f"--out {folder} is a file, not a folder.")
    tags_file, config_file = folder / run_folder.TAGS, folder / run_folder.CONFIG
    earlier = read_json(tags_file) if tags_file.is_file() else None
    if not (isinstance(earlier, dict) and stored_tags.VERSION_KEY in earlier):
        for name in (run_folder.CONFIG, run_folder.MODEL, run_folder.BOXES, run_folder.TAGS):
            if (folder / name).exists():
                raise UserError(
                    f"{folder / name} exists and is not from fit. Choose another --out, or add --overwrite."
                )
    elif (folder / run_folder.MODEL).exists():
        other_config = config_file.is_file() and _settings(load_config(config_file)) != _settings(cfg)
        if earlier != stored or other_config:
            raise UserError(
                f"{folder} holds a finished run of other data or settings. Change --out, or add --overwrite."
            )


def _settings(cfg: Config) -> str:
    """What the user chose, less what a run then chose from the data."""
    cfg = load_config(cfg)
    if any(type_name(stage) == "ZoomStage" for stage in cfg.get("stages", ())):
        set_zoom(cfg, 1)
    return run_folder.config_text(cfg)


def _find_val_images(val: str | Path, data: Path) -> dict[str, Path]:
    """Each image of the truth: beside the truth or else beside the training data."""
    truth, root = read_truth(val)
    beside_truth, beside_data = ImageFolder(root), ImageFolder(data if data.is_dir() else data.parent)
    return {name: beside_truth.find(name) or beside_data.require(name, val) for name in truth.names}


def _score(folder: Path, tags: TagSet, val: str | Path, val_images: dict[str, Path]) -> FitResult:
    """Images are told apart by content, so that no training image is scored as held out."""
    labelled = read_boxes(folder / run_folder.BOXES)
    paths = dict(zip(tags.names, tags.paths, strict=True))
    trained = {file_digest(paths[image.name]): image for image in labelled.images}
    seen = [
        replace(trained[file_digest(path)], name=name)
        for name, path in val_images.items()
        if file_digest(path) in trained
    ]
    unseen = {name: path for name, path in val_images.items() if file_digest(path) not in trained}
    return FitResult(
        folder,
        training=evaluate(BoxSet(labelled.classes, seen), val) if seen else None,
        held_out=evaluate(Detector(folder)(list(unseen.values()), list(unseen)), val) if unseen else None,
    )
