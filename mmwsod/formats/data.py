"""Recognising the kind of data set at a path, and reading it as tags or as ground truth."""

import os
from pathlib import Path

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats import stored_tags
from mmwsod.formats.class_folders import read_class_folders
from mmwsod.formats.coco import parse_coco
from mmwsod.formats.files import read_json
from mmwsod.formats.image_names import ImageFolder
from mmwsod.formats.labels import PRESENT, BoxSet, TagSet
from mmwsod.formats.tag_table import TABLE_SUFFIXES, read_tag_table
from mmwsod.formats.voc import is_voc, read_voc
from mmwsod.formats.yolo import find_description, read_yolo


def read_tags(data: str | Path, images: str | Path | None = None) -> TagSet:
    """Read a table of tags, a folder per class, or a VOC, COCO or YOLO data set, whose boxes are dropped.

    ``images`` is the folder of the images, when they are not where the format usually has them.
    """
    tags = _read_any_tags(_label_path(data), images)
    if not (tags.tags == PRESENT).any():
        raise UserError(f"{data} gives no image a tag.")
    return tags


def read_truth(truth: str | Path) -> tuple[BoxSet, Path]:
    """The boxes of a VOC, COCO or YOLO data set, and the folder where its images should be."""
    path = _label_path(truth)
    found = _read_coco(read_json(path), path) if _is_json(path) else _read_voc_or_yolo(path, training=False)
    if found is None:
        raise UserError(f"{truth} is not a VOC, COCO or YOLO data set.")
    for image in found[0].images:
        if np.isnan(image.boxes).any():
            raise UserError(f"{truth}: an object in {image.name} has no box.")
    return found


def _label_path(data: str | Path) -> Path:
    """The path itself or, for a folder that holds a table or a COCO file, that file."""
    path = Path(os.path.abspath(data))
    if not path.exists():
        raise UserError(f"{data} does not exist.")
    if path.is_file() or is_voc(path) or find_description(path):
        return path
    files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in (*TABLE_SUFFIXES, ".json"))
    if len(files) > 1:
        raise UserError(f"{data} holds {' and '.join(file.name for file in files[:2])}. Name the file to read.")
    return files[0] if files else path


def _is_json(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".json"


def coco_image_root(path: Path) -> Path:
    root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
    split = root / path.stem.rpartition("_")[2]  # instances_val2017.json has its images in val2017.
    return split if split.is_dir() else root


def _read_coco(content: object, path: Path) -> tuple[BoxSet, Path]:
    return parse_coco(content, path), coco_image_root(path)


def _read_voc_or_yolo(path: Path, training: bool) -> tuple[BoxSet, Path] | None:
    if is_voc(path):
        return read_voc(path, training)
    description = find_description(path)
    return read_yolo(path, description, training) if description else None


def _read_any_tags(path: Path, images: str | Path | None) -> TagSet:
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        return read_tag_table(path, ImageFolder(Path(images or path.parent)))
    if _is_json(path):
        content = read_json(path)
        if isinstance(content, dict) and stored_tags.VERSION_KEY in content:
            tags = stored_tags.parse_stored_tags(content, path)
            return _located(tags.classes, tags.names, tags.tags, Path(images), path) if images else tags
        boxes, root = _read_coco(content, path)
    elif found := _read_voc_or_yolo(path, training=True):
        boxes, root = found
    elif path.is_dir():
        return read_class_folders(path)
    else:
        raise UserError(f"{path} is not a .csv, .tsv, COCO .json, YOLO .yaml or VOC split file.")
    return _located(boxes.classes, boxes.names, boxes.tags(), Path(images or root), path)


def _located(classes: list[str], names: list[str], tags: np.ndarray, root: Path, source: Path) -> TagSet:
    folder = ImageFolder(root)
    paths = [folder.require(name, source) for name in names]
    return TagSet(classes, list(map(folder.name_of, paths)), paths, tags)
