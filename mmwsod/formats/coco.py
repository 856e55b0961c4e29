"""COCO data set files. A boxes file is one whose annotations have a ``score``."""

from pathlib import Path
from typing import Any

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.files import check_version, read_json, write_json
from mmwsod.formats.labels import BoxSet, ImageBoxes

BOXES_KEY, BOXES_VERSION = "mmwsod_boxes", 1


def parse_coco(coco: Any, path: Path) -> BoxSet:
    """Classes come in the order of their ids, and images in the file's order."""
    try:
        categories = sorted(coco["categories"], key=lambda category: category["id"])
        used = {item["category_id"] for item in coco.get("annotations", [])}
        # Roboflow lists the name of its project as a category above all others.
        parents = {one.get("supercategory") for one in categories if one.get("supercategory") != one["name"]}
        categories = [one for one in categories if one["id"] in used or one["name"] not in parents]
        classes = list(dict.fromkeys(str(category["name"]) for category in categories))
        labels = {category["id"]: classes.index(str(category["name"])) for category in categories}
        rows: dict[Any, list[list[float]]] = {image["id"]: [] for image in coco["images"]}
        if len(rows) < len(coco["images"]):
            raise ValueError("two images have the same id")
        for number, item in enumerate(coco.get("annotations", [])):
            if item["image_id"] not in rows or item["category_id"] not in labels:
                raise ValueError(f"annotation {number} has an image_id or category_id that is not listed")
            x, y, width, height = item.get("bbox") or [np.nan] * 4
            label, score, crowd = labels[item["category_id"]], item.get("score", np.nan), item.get("iscrowd", 0)
            rows[item["image_id"]].append([x, y, x + width, y + height, label, score, crowd])
        images = [
            ImageBoxes.from_rows(
                image["file_name"],
                rows[image["id"]],
                (image["height"], image["width"]) if {"height", "width"} <= image.keys() else None,
            )
            for image in coco["images"]
        ]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not a COCO data set file: {cause}.") from error
    return BoxSet(classes, images)


def to_coco(boxes: BoxSet) -> dict[str, Any]:
    """Ids count from 1, in order."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, image in enumerate(boxes.images, 1):
        size = dict(height=int(image.shape[0]), width=int(image.shape[1])) if image.shape else {}
        images.append(dict(id=image_id, file_name=image.name, **size))
        corners = image.boxes.round(2)
        sides = (corners[:, 2:] - corners[:, :2]).round(2)
        columns = (np.hstack([corners[:, :2], sides]), image.labels, image.scores, image.ignored)
        for bbox, label, score, crowd in zip(*(column.tolist() for column in columns), strict=True):
            annotations.append(
                dict(
                    id=len(annotations) + 1,
                    image_id=image_id,
                    category_id=label + 1,
                    bbox=bbox,
                    area=round(bbox[2] * bbox[3], 2),
                    iscrowd=int(crowd),
                    **({} if np.isnan(score) else {"score": float(f"{score:.7g}")}),
                )
            )
    categories = [dict(id=label, name=name) for label, name in enumerate(boxes.classes, 1)]
    extras = dict(thresholds=boxes.thresholds, image_folder=boxes.image_folder and str(boxes.image_folder))
    info = {BOXES_KEY: BOXES_VERSION} | {key: value for key, value in extras.items() if value}
    return dict(info=info, images=images, categories=categories, annotations=annotations)


def write_boxes(path: Path, boxes: BoxSet) -> None:
    write_json(path, to_coco(boxes))


def read_boxes(path: Path) -> BoxSet:
    coco = read_json(path)
    boxes = parse_coco(coco, path)
    if BOXES_KEY in (info := coco.get("info") or {}):
        check_version(path, info[BOXES_KEY], BOXES_VERSION)
        boxes.thresholds = info.get("thresholds", {})
        boxes.image_folder = Path(info["image_folder"]) if "image_folder" in info else None
    for image in boxes.images:
        if np.isnan(image.scores).any() or np.isnan(image.boxes).any():
            raise UserError(f"{path} is not a boxes file: an annotation of {image.name} has no score or no bbox.")
    return boxes
