"""Tags, boxes and unlabelled images in; a detector and boxes for the training images out."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mmengine import Config

from mmwsod.apis.configs import load_config, with_options
from mmwsod.apis.detect import Detector
from mmwsod.apis.evaluate import Scores, evaluate
from mmwsod.apis.recipes import adapt
from mmwsod.apis.runs import train
from mmwsod.apis.supervision import Supervision
from mmwsod.datasets.pipelines import (
    type_name,
)
from mmwsod.engine import run_folder
from mmwsod.engine.stages.zoom import set_zoom
from mmwsod.errors import UserError
from mmwsod.evaluation.doubts import box_doubts, tag_doubts
from mmwsod.formats import stored_tags
from mmwsod.formats.cache import file_digest
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.data import read_truth
from mmwsod.formats.files import read_json, write_json
from mmwsod.formats.image_names import ImageFolder
from mmwsod.formats.labels import BoxSet
from mmwsod.formats.tag_weights import read_tag_weights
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
    data: str | Path | None,
    out: str | Path,
    recipe: str | Path = DEFAULT_RECIPE,
    images: str | Path | None = None,
    val: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    boxes: str | Path | None = None,
    unlabeled: str | Path | None = None,
    tag_weights: str | Path | None = None,
) -> FitResult:
    """Train a recipe. Calling it again with the same arguments finishes an interrupted run.

    Args:
        data: A table of tags, a folder per class, or a VOC, COCO or YOLO data set. None if there are only boxes.
        out: The run folder.
        recipe: ``default``, ``large``, ``no-masks``, or the name or path of a config with ``stages``.
        images: The folder of the images, when they are not beside ``data``.
        val: A VOC, COCO or YOLO data set to score the result against. Training never sees it.
        cfg_options: Settings to override, such as ``{'train_cfg.max_epochs': 8}``.
        overwrite: Replace a finished run of other data or settings.
        boxes: A VOC, COCO or YOLO data set of true boxes, for some of the tagged images or for others.
        unlabeled: More images: a folder, a text file that lists them, or what ``retrieve`` wrote.
        tag_weights: The ``tag_weights.json`` from ``audit``, so that doubtful tags count less.
    """
    folder = Path(os.path.abspath(out))
    val_images = {} if val is None else _find_val_images(val, Path(images or data or boxes or "."))
    cfg = load_config(recipe)
    labels = Supervision.read(data, images, boxes, unlabeled, val_images.values(), run_folder.min_score(cfg))
    if tag_weights is not None:
        labels.weights = read_tag_weights(Path(tag_weights), labels.tags.names, labels.tags.classes)
    cfg, files = with_options(adapt(cfg, labels, folder), cfg_options), labels.files()
    if not overwrite:
        _refuse_to_replace(folder, cfg, files)
    for name, content in files.items():
        if content is not None:
            write_json(folder / name, content)
    doubts = [] if labels.all_boxed else tag_doubts(labels.tags)
    for doubt in doubts:  # Now, when there is still time to add images.
        say(f"Warning: {doubt}")
    train(cfg, work_dir=folder)
    if (folder / run_folder.BOXES).is_file() and not labels.all_boxed:
        doubts += box_doubts(read_boxes(folder / run_folder.BOXES))
    result = FitResult(folder) if val is None else _score(folder, labels, val, val_images)
    return replace(result, warnings=doubts)


def _refuse_to_replace(folder: Path, cfg: Config, files: dict[str, Any]) -> None:
    if folder.is_file():
        raise UserError(f"--out {folder} is a file, not a folder.")
    tags_file, config_file = folder / run_folder.TAGS, folder / run_folder.CONFIG
    earlier = read_json(tags_file) if tags_file.is_file() else None
    if not (isinstance(earlier, dict) and stored_tags.VERSION_KEY in earlier):
        for name in (run_folder.CONFIG, run_folder.MODEL, run_folder.BOXES, *files):
            if (folder / name).exists():
                raise UserError(
                    f"{folder / name} exists and is not from fit. Choose another --out, or add --overwrite."
                )
    elif (folder / run_folder.MODEL).exists():
        other_config = config_file.is_file() and _settings(load_config(config_file)) != _settings(cfg)
        stored = {name: read_json(folder / name) for name in files if (folder / name).is_file()}
        if other_config or any(content and content != stored.get(name) for name, content in files.items()):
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


def _score(folder: Path, labels: Supervision, val: str | Path, val_images: dict[str, Path]) -> FitResult:
    """Images are told apart by content, so that no training image is scored as held out.

    Nor is one scored whose boxes were given.
    """
    labelled = read_boxes(folder / run_folder.BOXES)
    paths, given = (
        dict(zip(labels.tags.names, labels.tags.paths, strict=True)),
        set(labels.boxes.names if labels.boxes else ()),
    )
    trained = {file_digest(paths[image.name]): image for image in labelled.images if image.name in paths}
    seen = [
        replace(trained[file_digest(path)], name=name)
        for name, path in val_images.items()
        if file_digest(path) in trained and trained[file_digest(path)].name not in given
    ]
    unseen = {name: path for name, path in val_images.items() if file_digest(path) not in trained}
    return FitResult(
        folder,
        training=evaluate(BoxSet(labelled.classes, seen), val) if seen else None,
        held_out=evaluate(Detector(folder)(list(unseen.values()), list(unseen)), val) if unseen else None,
    )
