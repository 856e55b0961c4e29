"""Recognising the kind of data set at a path, and reading it as tags or as ground truth."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats import limits, stored_tags
from mmwsod.formats.class_folders import read_class_folders
from mmwsod.formats.coco import parse_coco
from mmwsod.formats.cvat import is_cvat, read_cvat
from mmwsod.formats.files import read_json
from mmwsod.formats.image_names import ImageFolder
from mmwsod.formats.label_studio import is_label_studio, parse_label_studio
from mmwsod.formats.labels import PRESENT, BoxSet, ImageBoxes, TagSet
from mmwsod.formats.options import ReadOptions
from mmwsod.formats.tables.boxes import table_boxes
from mmwsod.formats.tables.layout import Table, find_table
from mmwsod.formats.tables.rows import TABLE_SUFFIXES, NamesImage, Row, read_rows, record_rows
from mmwsod.formats.tables.tags import table_tags
from mmwsod.formats.voc import is_voc, read_voc
from mmwsod.formats.yolo import find_description, read_yolo

_ADVICE = {
    ".zip": "Unpack it first.",
    **dict.fromkeys((".xls", ".ods", ".numbers"), "Save it as .xlsx or as 'CSV UTF-8'."),
}
_DEFAULTS = ReadOptions()


def read_tags(data: str | Path, images: str | Path | None = None, options: ReadOptions = _DEFAULTS) -> TagSet:
    """Read a table of tags, a folder per class, or a data set of any known tool, whose boxes are dropped.

    ``images`` is the folder of the images, when they are not where the format usually has them.
    """
    tags = _read_any_tags(_label_path(data, training=True), images, options)
    if tags.missing and not (options.skip_missing and tags.names):
        count = f" In all {len(tags.missing)} are missing." * (len(tags.missing) > 1)
        raise UserError(f"{tags.missing[0]}{count}{' --skip-missing leaves them out.' * bool(tags.names)}")
    if not (tags.tags == PRESENT).any():
        raise UserError(f"{data} gives no image a tag.")
    return tags


def read_truth(truth: str | Path) -> tuple[BoxSet, Path]:
    """The boxes of a data set of any known tool, and the folder where its images should be."""
    path = _label_path(truth, training=False)
    if (
        found := _read_boxes(path, read_json(path) if _is_json(path) else None, training=False)
    ) is None and _is_table(path):
        boxes = table_boxes(_table(path, None, ImageFolder(path.parent), _DEFAULTS))
        found = None if boxes is None else (boxes, path.parent)
    if not found:
        raise UserError(f"{truth} has no boxes in a known format: VOC, COCO, YOLO, CVAT, Label Studio or CSV.")
    boxes, root = found
    return BoxSet(boxes.classes, [_drawn(image, truth) for image in boxes.images]), root


def _drawn(image: ImageBoxes, source: str | Path) -> ImageBoxes:
    """Without the tags that a tool keeps beside boxes of the same class."""
    boxless = np.isnan(image.boxes).any(1)
    if not boxless.any():
        return image
    if not np.isin(image.labels[boxless], image.labels[~boxless]).all():
        raise UserError(f"{source}: an object in {image.name} has no box.")
    return image.where(~boxless)


def _label_path(data: str | Path, training: bool) -> Path:
    """The path itself or, for a folder that holds one file of labels, that file."""
    path = Path(os.path.abspath(data))
    if not path.exists():
        raise UserError(f"{data} does not exist.")
    if path.is_file():
        limits.check_limit(path, path.stat().st_size, limits.MAX_LABEL_FILE_BYTES, "bytes")
        return path
    if is_cvat(path / "annotations.xml"):
        return path / "annotations.xml"
    if find_description(path):
        return path
    files = _label_files(path)
    if is_voc(path) and not (path / "interface.xml").is_file():
        return path
    if not files and training and (_label_files(path / "train") or is_voc(path / "train")):  # As Roboflow exports.
        return _label_path(path / "train", training)
    files = files or _label_files(path / "annotations")
    if len(files := [file for file in files if file.name != "counts.csv"] or files) > 1:
        raise UserError(f"{data} holds {' and '.join(file.name for file in files[:2])}. Name the file to read.")
    return _label_path(files[0], training) if files else path


def _label_files(folder: Path) -> list[Path]:
    """Hidden files, and the lock files of an open workbook, are litter."""
    return sorted(file for file in folder.glob("[!.~]*") if file.suffix.lower() in (*TABLE_SUFFIXES, ".json"))


def _is_json(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".json"


def _is_table(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in (*TABLE_SUFFIXES, ".txt")


def coco_image_root(path: Path) -> Path:
    root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
    split = path.stem.rpartition("_")[2]  # instances_val2017.json has its images in val2017.
    return next(filter(Path.is_dir, (root / split, root / "images" / split)), root)


def _read_boxes(path: Path, content: Any, training: bool) -> tuple[BoxSet, Path] | None:
    if is_label_studio(content):
        return parse_label_studio(content, path), path.parent
    if isinstance(content, dict) and {"annotations", "categories"} & content.keys():
        return parse_coco(content, path), coco_image_root(path)
    if is_cvat(path):
        return read_cvat(path), path.parent
    if is_voc(path):
        return read_voc(path, training)
    description = find_description(path)
    return read_yolo(path, description, training) if description else None


def _json_rows(content: Any, path: Path) -> list[Row]:
    """A list of records, or a map from each image to its tags, such as ``inspect`` prints."""
    if isinstance(content, dict):
        listed = content["images"] if isinstance(content.get("images"), dict) else content
        content = [dict(image=name, tags=tags) for name, tags in listed.items()]
    return record_rows(path, enumerate(content if isinstance(content, list) else [content], 1))


def _read_any_tags(path: Path, images: str | Path | None, options: ReadOptions) -> TagSet:
    content = read_json(path) if _is_json(path) else None
    if isinstance(content, dict) and stored_tags.VERSION_KEY in content:
        tags = stored_tags.parse_stored_tags(content, path)
        return _located(tags.classes, tags.names, tags.tags, Path(images), path) if images else tags
    if found := _read_boxes(path, content, training=True):
        boxes, root = found
        limits.check_tag_counts(path, len(boxes.images), len(boxes.classes))
        return _located(boxes.classes, boxes.names, boxes.tags(), Path(images or root), path)
    if path.is_dir():
        return read_class_folders(path)
    if not (_is_json(path) or _is_table(path)):
        advice = _ADVICE.get(
            path.suffix.lower(), "Give a .csv, .tsv, .xlsx, .json, .jsonl, YOLO .yaml or CVAT .xml."
        )
        raise UserError(f"{path} is not in a format that mmwsod reads. {advice}")
    folder = ImageFolder(Path(images or path.parent))
    return table_tags(_table(path, content, folder, options), folder, options)


def _table(path: Path, content: Any, folder: ImageFolder, options: ReadOptions) -> Table:
    """Names with extensions show the layout by themselves, which saves listing a folder that may be huge."""

    def read(names_image: NamesImage) -> Table:
        rows = _json_rows(content, path) if _is_json(path) else read_rows(path, options, names_image)
        return find_table(path, rows, names_image)

    with suppress(UserError):
        table = read(folder.names_image_file)
        # An unknown heading might be an image that lacks its extension.
        if table.has_image_heading() and table.rows and all(map(folder.names_image_file, table.column(0)[:100])):
            return table
    return read(folder.names_image)


def _located(classes: list[str], names: list[str], tags: np.ndarray, root: Path, source: Path) -> TagSet:
    """An image that is listed twice has the tags of both."""
    folder, rows, missing = ImageFolder(root), dict[Path, np.ndarray](), []
    for name, row in zip(names, tags, strict=True):
        if (path := folder.find(name)) is None:
            missing.append(folder.complaint(name, source))
        else:
            rows[path] = np.maximum(rows.get(path, row), row)
    kept = np.array(list(rows.values()), np.int8).reshape(len(rows), len(classes))
    return TagSet(classes, list(map(folder.name_of, rows)), list(rows), kept, missing)
