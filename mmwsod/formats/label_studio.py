"""Label Studio's JSON: a list of tasks."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.files import xml_bytes
from mmwsod.formats.labels import BoxSet, named_boxes, turned_hull


def is_label_studio(content: Any) -> bool:
    return isinstance(content, list) and any(isinstance(task, dict) and "data" in task for task in content[:1])


def parse_label_studio(tasks: list[Any], path: Path) -> BoxSet:
    """Each task's latest annotation. A task that has none is left out, as is a model's prediction.

    Only a file with no annotation at all, as ``mmwsod export`` writes, is read by its predictions.
    """
    key = "annotations" if any(task.get("annotations") for task in tasks) else "predictions"
    objects, shapes = {}, {}
    for number, task in enumerate(tasks, 1):
        try:
            if not (done := [one for one in task.get(key) or () if not one.get("was_cancelled")]):
                continue
            name = task["data"].get("image") or next(iter(task["data"].values()))
            results = max(reversed(done), key=lambda one: one.get("updated_at") or "")["result"]
            objects[name] = (
                [(label, _box(result), 0) for result in results for label in _labels(result["value"])]
                if results
                else []
            )
            if sized := next((one for one in results if "original_width" in one), None):
                shapes[name] = sized["original_height"], sized["original_width"]
        except (AttributeError, KeyError, StopIteration, TypeError, ValueError) as error:
            raise UserError(f"{path}, task {number} is not as Label Studio exports it: {error!r}.") from error
    return named_boxes(objects, shapes)


def _labels(value: dict[str, Any]) -> list[str]:
    listed = [name for key, names in value.items() if key == "choices" or key.endswith("labels") for name in names]
    return listed + [branch[-1] for branch in value.get("taxonomy", ())]


def _box(result: dict[str, Any]) -> list[float]:
    value = result["value"]
    if "points" not in value and not {"x", "y", "width", "height"} <= value.keys():
        return [np.nan] * 4
    percent = np.array([result["original_width"], result["original_height"]]) / 100
    if "points" in value:
        return [*np.min(value["points"], 0) * percent, *np.max(value["points"], 0) * percent]
    corner, sides = percent * (value["x"], value["y"]), percent * (value["width"], value["height"])
    return turned_hull(np.concatenate([corner, corner + sides]), value.get("rotation") or 0, corner)


def label_studio_files(found: BoxSet) -> dict[str, bytes]:
    """Tasks with the boxes as predictions, and the labelling interface that they need."""
    tasks = []
    for image in found.images:
        height, width = image.size()
        results = []
        for index, (box, label, score) in enumerate(
            zip(image.boxes * 100 / [width, height, width, height], image.labels, image.scores, strict=True)
        ):
            value = dict(x=box[0], y=box[1], width=box[2] - box[0], height=box[3] - box[1], rotation=0)
            results.append(
                dict(id=f"box{index}", type="rectanglelabels", from_name="label", to_name="image", score=score)
                | dict(original_width=width, original_height=height, image_rotation=0)
                | dict(value=dict(value, rectanglelabels=[found.classes[label]]))
            )
        data = dict(image=f"/data/local-files/?d=images/{quote(image.name, errors='surrogateescape')}")
        tasks.append(dict(data=data, predictions=[dict(model_version="mmwsod", result=results)]))
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image")
    labels = ElementTree.SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in found.classes:
        ElementTree.SubElement(labels, "Label", value=name)
    return {"tasks.json": json.dumps(tasks).encode(), "interface.xml": xml_bytes(view)}
