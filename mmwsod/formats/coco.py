"""COCO data set files. A boxes file is one whose annotations have a ``score``."""

import itertools
import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.files import atomic_path, check_version, read_json
from mmwsod.formats.labels import BoxSet, ImageBoxes

BOXES_KEY, BOXES_VERSION = "mmwsod_boxes", 1


class _Annotation(NamedTuple):
    """``row`` is that of ``ImageBoxes.from_rows``, packed, and with no label yet."""

    image_id: Any
    category_id: Any
    row: bytes

    @classmethod
    def of(cls, item: dict[str, Any]) -> "_Annotation":
        x, y, width, height = map(float, item.get("bbox") or [np.nan] * 4)
        score, crowd = (
            np.nan if (value := item.get(key)) is None else float(value) for key in ("score", "iscrowd")
        )
        row = struct.pack("7d", x, y, x + width, y + height, 0, score, crowd)
        return cls(item["image_id"], item["category_id"], row)


def parse_coco(coco: Any, path: Path) -> BoxSet:
    """Classes come in the order of their ids, and images in the file's order."""
    try:
        categories = sorted(coco["categories"], key=lambda category: category["id"])
        listed = [
            one if isinstance(one, _Annotation) else _Annotation.of(one) for one in coco.get("annotations", [])
        ]
        used = {item.category_id for item in listed}
        # Roboflow lists the name of its project as a category above all others.
        parents = {one.get("supercategory") for one in categories if one.get("supercategory") != one["name"]}
        categories = [one for one in categories if one["id"] in used or one["name"] not in parents]
        classes = list(dict.fromkeys(str(category["name"]) for category in categories))
        labels = {category["id"]: classes.index(str(category["name"])) for category in categories}
        rows: dict[Any, list[_Annotation]] = {image["id"]: [] for image in coco["images"]}
        if len(rows) < len(coco["images"]):
            raise ValueError("two images have the same id")
        for number, item in enumerate(listed):
            if item.image_id not in rows or item.category_id not in labels:
                raise ValueError(f"annotation {number} has an image_id or category_id that is not listed")
            rows[item.image_id].append(item)
        images = []
        for image in coco["images"]:
            table = np.frombuffer(bytearray().join(item.row for item in rows[image["id"]])).reshape(-1, 7)
            table[:, 4] = [labels[item.category_id] for item in rows[image["id"]]]
            shape = (image["height"], image["width"]) if {"height", "width"} <= image.keys() else None
            images.append(ImageBoxes.from_rows(image["file_name"], table, shape))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not a COCO data set file: {cause}.") from error
    return BoxSet(classes, images)


def _annotations(boxes: BoxSet) -> Iterator[list[dict[str, Any]]]:
    """Each image's."""
    ids = itertools.count(1)
    for image_id, image in enumerate(boxes.images, 1):
        corners = image.boxes.round(2)
        sides = (corners[:, 2:] - corners[:, :2]).round(2)
        columns = (np.hstack([corners[:, :2], sides]), image.labels, image.scores, image.ignored)
        yield [
            dict(
                id=next(ids),
                image_id=image_id,
                category_id=label + 1,
                bbox=bbox,
                area=round(bbox[2] * bbox[3], 2),
                iscrowd=int(crowd),
                **({} if math.isnan(score) else {"score": float(f"{score:.7g}")}),
            )
            for bbox, label, score, crowd in zip(*(column.tolist() for column in columns), strict=True)
        ]


def _without_annotations(boxes: BoxSet) -> dict[str, Any]:
    images = []
    for image_id, image in enumerate(boxes.images, 1):
        size = dict(height=int(image.shape[0]), width=int(image.shape[1])) if image.shape else {}
        images.append(dict(id=image_id, file_name=image.name, **size))
    categories = [dict(id=label, name=name) for label, name in enumerate(boxes.classes, 1)]
    extras = dict(thresholds=boxes.thresholds, image_folder=boxes.image_folder and str(boxes.image_folder))
    info = {BOXES_KEY: BOXES_VERSION} | {key: value for key, value in extras.items() if value}
    return dict(info=info, images=images, categories=categories)


def to_coco(boxes: BoxSet) -> dict[str, Any]:
    """Ids count from 1, in order."""
    return _without_annotations(boxes) | dict(annotations=[one for some in _annotations(boxes) for one in some])


def write_boxes(path: Path, boxes: BoxSet) -> None:
    """:func:`to_coco`'s JSON, an image at a time: as dicts, boxes take ten times the memory."""
    with atomic_path(path) as temporary, temporary.open("w", encoding="ascii") as file:
        file.write(json.dumps(_without_annotations(boxes) | dict(annotations=[])).removesuffix("]}"))
        for number, some in enumerate(filter(None, _annotations(boxes))):
            file.write(", " * bool(number) + json.dumps(some)[1:-1])
        file.write("]}")


def _compact(item: dict[str, Any]) -> Any:
    """An annotation as its ids and its row, in a third of the memory. Any other object as it is."""
    try:
        return _Annotation.of(item) if "image_id" in item else item
    except (KeyError, TypeError, ValueError):  # parse_coco will say what is wrong with it.
        return item


def read_boxes(path: Path) -> BoxSet:
    coco = read_json(path, object_hook=_compact)
    boxes = parse_coco(coco, path)
    if BOXES_KEY in (info := coco.get("info") or {}):
        check_version(path, info[BOXES_KEY], BOXES_VERSION)
        boxes.thresholds = info.get("thresholds", {})
        boxes.image_folder = Path(info["image_folder"]) if "image_folder" in info else None
    for image in boxes.images:
        if np.isnan(image.scores).any() or np.isnan(image.boxes).any():
            raise UserError(f"{path} is not a boxes file: an annotation of {image.name} has no score or no bbox.")
    return boxes
