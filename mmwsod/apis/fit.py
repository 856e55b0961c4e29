"""Tags, boxes and unlabelled images in; a detector and boxes for the training images out."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mmengine import Config

from mmwsod.apis.configs import load_config, with_options
from mmwsod.apis.detect import Detector
from mmwsod.apis.evaluate import Scores, evaluate
from mmwsod.apis.inspect import data_doubts
from mmwsod.apis.recipes import adapt
from mmwsod.apis.report import write_report
from mmwsod.apis.runs import train
from mmwsod.apis.supervision import Supervision
from mmwsod.datasets.pipelines import (
    type_name,
)
from mmwsod.engine import run_folder
from mmwsod.engine.stages.zoom import set_zoom
from mmwsod.errors import UserError
from mmwsod.evaluation.scores import align
from mmwsod.formats import stored_tags
from mmwsod.formats.cache import file_digest
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.data import read_truth
from mmwsod.formats.files import read_json, write_json
from mmwsod.formats.image_names import ImageFolder
from mmwsod.formats.images import skip_unreadable
from mmwsod.formats.labels import BoxSet
from mmwsod.formats.tag_weights import read_tag_weights
from mmwsod.inspection.doubts import box_doubts, name_doubts
from mmwsod.inspection.estimate import describe_estimate, estimate
from mmwsod.progress import say

DEFAULT_RECIPE = "default"


@dataclass
class FitResult:
    """The run folder and, given a truth, the scores on its training images and on its others.

    ``warnings`` name the images that were skipped, and the classes that the tags may not have located.
    """

    folder: Path
    training: Scores | None = None
    held_out: Scores | None = None
    warnings: list[str] = field(default_factory=list)
    report: Path | None = None


def fit(
    data: str | Path | None = None,
    out: str | Path = "mmwsod-run",
    recipe: str | Path = DEFAULT_RECIPE,
    images: str | Path | None = None,
    val: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    boxes: str | Path | None = None,
    unlabeled: str | Path | None = None,
    tag_weights: str | Path | None = None,
    **reading: Any,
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
        **reading: ``encoding``, ``tag_separator``, ``tag_column``, ``sheet`` and ``skip_missing``.
    """
    folder = Path(os.path.abspath(out))
    val_images = {} if val is None else _find_val_images(val, Path(images or data or boxes or "."))
    cfg = load_config(recipe)
    labels = Supervision.read(
        data, images, boxes, unlabeled, val_images.values(), run_folder.min_score(cfg), **reading
    )
    if tag_weights is not None:
        labels.weights = read_tag_weights(Path(tag_weights), labels.tags.names, labels.tags.classes)
    cfg, files = with_options(adapt(cfg, labels, folder), cfg_options), labels.files()
    if folder.is_file():
        raise UserError(f"--out {folder} is a file, not a folder.")
    if not overwrite:
        _refuse_to_replace(folder, cfg, files)
    doubts = name_doubts(labels.tags.classes) if labels.all_boxed else data_doubts(labels.tags)
    for doubt in doubts:  # Now, when there is still time to add images.
        say(f"Warning: {doubt}")
    if not (folder / run_folder.STAGE_RECORDS).exists() and recipe == DEFAULT_RECIPE:
        say(describe_estimate(estimate(len(labels.tags.names) + len(labels.unlabeled))))
    with _alone_in(folder):
        _write_and_forget(folder, files)
        train(cfg, work_dir=folder)
        result = FitResult(folder, warnings=[*labels.tags.missing, *doubts])
        if (folder / run_folder.BOXES).is_file():
            result.warnings += [] if labels.all_boxed else box_doubts(read_boxes(folder / run_folder.BOXES))
            scored = None if val is None else _score(result, labels, val, val_images)
            result.report = write_report(folder, labels, result.warnings, scored)
    return result


def _write_and_forget(folder: Path, files: dict[str, Any]) -> None:
    for name in list(files):
        if (content := files.pop(name)) is not None:
            write_json(folder / name, content)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """The system frees the lock when a process is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another fit is running in {folder}. Wait for it, or choose another --out.") from None
    with lock:
        yield


def _refuse_to_replace(folder: Path, cfg: Config, files: dict[str, Any]) -> None:
    tags_file, config_file = folder / run_folder.TAGS, folder / run_folder.CONFIG
    earlier = read_json(tags_file) if tags_file.is_file() else None
    if not (isinstance(earlier, dict) and stored_tags.VERSION_KEY in earlier):
        for name in (*run_folder.RESULTS, *(name for name, content in files.items() if content)):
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
    paths = {name: beside_truth.find(name) or beside_data.require(name, val) for name in truth.names}
    skipped = skip_unreadable(list(paths.values()))
    return {name: path for name, path in paths.items() if path not in skipped}


def _score(
    result: FitResult, labels: Supervision, val: str | Path, val_images: dict[str, Path]
) -> tuple[BoxSet, BoxSet, bool] | None:
    """Fill in the result's scores, and return what the report shows of them.

    Images are told apart by content, so that no training image is scored as held out. One whose boxes were given
    is not scored at all.
    """
    labelled, given = read_boxes(result.folder / run_folder.BOXES), set(labels.boxes.names if labels.boxes else ())
    paths = dict(zip(labels.tags.names, labels.tags.paths, strict=True))
    trained = {file_digest(paths[image.name]): image for image in labelled.images if image.name in paths}
    matches = {name: trained.get(file_digest(path)) for name, path in val_images.items()}
    found = BoxSet(
        labelled.classes,
        [replace(image, name=name) for name, image in matches.items() if image and image.name not in given],
    )
    if found.images:
        result.training = evaluate(found, val)
    if unseen := [name for name, image in matches.items() if image is None]:
        found = Detector(result.folder)([val_images[name] for name in unseen], unseen)
        result.held_out = evaluate(found, val)
    return (*align(found, read_truth(val)[0], val), bool(unseen)) if found.images else None
