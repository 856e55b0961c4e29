"""A boxes file as another tool's data set."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from mmwsod.errors import UserError
from mmwsod.formats import stored_tags
from mmwsod.formats.checks import USUAL_MIN_SCORE, Checks
from mmwsod.formats.coco import read_boxes, to_coco
from mmwsod.formats.cvat import cvat_files
from mmwsod.formats.files import read_json, write_bytes
from mmwsod.formats.image_names import FOLDER_JOINER, ImageFolder
from mmwsod.formats.images import IMAGE_SUFFIXES, image_shape, read_image, shows_alike_everywhere
from mmwsod.formats.label_studio import label_studio_files
from mmwsod.formats.labels import BoxSet, ImageBoxes
from mmwsod.formats.tables.boxes import csv_files
from mmwsod.formats.voc import voc_files
from mmwsod.formats.yolo import yolo_files
from mmwsod.parallel import ordered_map
from mmwsod.progress import say


def _coco_files(found: BoxSet) -> dict[str, bytes]:
    coco: dict[str, Any] = to_coco(found) | dict(info=dict(description="Model-labelled by mmwsod"), licenses=[])
    for annotation in coco["annotations"]:  # Some readers expect the key.
        annotation["segmentation"] = []
    return {"annotations/instances_default.json": json.dumps(coco).encode()}


# Each format's files, the folder of its images, and whether that may have subfolders.
FORMATS: dict[str, tuple[Callable[[BoxSet], dict[str, bytes]], str, bool]] = {
    "coco": (_coco_files, "images/default", True),
    "yolo": (yolo_files, "images", False),
    "voc": (voc_files, "JPEGImages", False),
    "cvat": (cvat_files, "images", True),
    "label-studio": (label_studio_files, "images", True),
    "csv": (csv_files, "", True),
}


def export(
    boxes: str | Path,
    format: str,
    out: str | Path,
    min_score: float | None = None,
    images: str | Path | None = None,
    copy_images: bool = True,
) -> BoxSet:
    """Write the boxes that reach their class's threshold into a new folder, and return them.

    Args:
        boxes: A boxes file, or a run folder for its ``boxes.json``, of which each tag keeps its best box.
        format: ``coco``, ``yolo``, ``voc``, ``cvat``, ``label-studio`` or ``csv``.
        out: The folder. It must be new or empty, since it may be where someone has corrected boxes.
        min_score: One threshold for all classes, in place of those that the run chose.
        images: The folder of the images, if they have moved.
        copy_images: Also write the images. One that tools would show differently becomes an upright JPEG.
    """
    if format not in FORMATS:
        raise UserError(f"--format is {format!r}, but must be one of {', '.join(FORMATS)}.")
    path, out = Path(boxes, "boxes.json") if Path(boxes).is_dir() else Path(boxes), Path(os.path.abspath(out))
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"--out {out} is not an empty folder. Choose another.")
    (files_of, image_folder, has_folders), trained = FORMATS[format], _training_paths(path)
    found = _kept_boxes(path, bool(trained), min_score)
    sources: list[Path] = []
    if image_folder and (copy_images or not all(image.shape for image in found.images)):
        roots = (images, found.image_folder if found.image_folder and found.image_folder.is_dir() else path.parent)
        folder, known = ImageFolder(Path(next(filter(None, roots)))), {} if images else trained
        for image in found.images:
            sources.append(_source(image, known.get(image.name), folder, path))
            image.shape = image_shape(sources[-1])
    sources = sources if copy_images else []
    as_they_are = list(ordered_map(shows_alike_everywhere, sources))
    if image_folder:
        copies = [source.suffix if same else ".jpg" for source, same in zip(sources, as_they_are, strict=True)]
        names = _safe_names(found.names, copies or [Path(name).suffix for name in found.names], has_folders)
        for image, name in zip(found.images, names, strict=True):
            image.name = name

    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=out.parent) as temporary:  # So that the export is whole or not there.
        root = Path(temporary, "export")
        for name, content in files_of(found).items():
            write_bytes(root / name, content)
        targets = (root / image_folder / name for name in found.names)
        list(ordered_map(lambda job: _copy(*job), zip(sources, targets, as_they_are, strict=False)))
        out.mkdir(exist_ok=True)
        for part in root.iterdir():
            part.rename(out / part.name)
    return found


def _kept_boxes(path: Path, is_runs_own: bool, min_score: float | None) -> BoxSet:
    found = read_boxes(path)
    if min_score is None and is_runs_own:
        checks = Checks.read(path.with_name("model.pth"))
        return found.above(checks.thresholds if checks else {}, keep_best=True)
    if min_score is None and not found.thresholds:
        say(f"{path} has no thresholds, so boxes from a score of {USUAL_MIN_SCORE} are kept. See --min-score.")
        min_score = USUAL_MIN_SCORE
    return found.above(found.thresholds if min_score is None else dict.fromkeys(found.classes, min_score))


def _training_paths(boxes: Path) -> dict[str, Path]:
    """Each training image's, if this is a run's own ``boxes.json``."""
    tags = boxes.with_name("tags.json")
    content = read_json(tags) if boxes.name == "boxes.json" and tags.is_file() else None
    if not (isinstance(content, dict) and stored_tags.VERSION_KEY in content):
        return {}
    stored = stored_tags.parse_stored_tags(content, tags)
    return dict(zip(stored.names, stored.paths, strict=True))


def _source(image: ImageBoxes, known: Path | None, folder: ImageFolder, boxes: Path) -> Path:
    if (source := known if known and known.is_file() else folder.find(image.name)) is None:
        raise UserError(f"{folder.complaint(image.name, boxes)} --no-images exports the boxes alone.")
    if image.shape and tuple(image.shape) != image_shape(source):
        raise UserError(f"{source} is not the image that {boxes} has boxes for: its size differs.")
    return source


def _safe_names(names: list[str], suffixes: list[str], has_folders: bool) -> list[str]:
    """Relative, inside their folder, and different even without their case and extension."""
    stems = []
    for path in (PurePosixPath(name.replace("\\", "/")) for name in names):
        bare = path.with_suffix("") if path.suffix.lower() in IMAGE_SUFFIXES else path
        parts = [part.lstrip(".").replace(":", "_").replace("\n", "_") for part in bare.parts]
        stems.append([part for part in parts if part.strip("/")] or ["image"])
    repeats, taken, safe = Counter(parts[-1].casefold() for parts in stems), set(), []
    for parts, suffix, name in zip(stems, suffixes, names, strict=True):
        if repeats[parts[-1].casefold()] == 1 and (not has_folders or os.path.isabs(name)):
            parts = parts[-1:]
        stem = unique = ("/" if has_folders else FOLDER_JOINER).join(parts)
        number = 1
        while unique.casefold() in taken:
            unique = f"{stem}-{(number := number + 1)}"
        taken.add(unique.casefold())
        safe.append(unique + (suffix.lower() if suffix.lower() in IMAGE_SUFFIXES else ""))
    return safe


def _copy(source: Path, target: Path, as_it_is: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if as_it_is:
        shutil.copyfile(source, target)
    else:
        Image.fromarray(read_image(source)).save(target, quality=95)
