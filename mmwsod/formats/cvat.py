"""CVAT's own format, "CVAT for images 1.1"."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.files import xml_bytes
from mmwsod.formats.labels import BoxSet, named_boxes, turned_hull


def is_cvat(path: Path) -> bool:
    if not (path.is_file() and path.suffix.lower() == ".xml"):
        return False
    with path.open("rb") as file:
        return b"<annotations" in file.read(1000)


def read_cvat(path: Path) -> BoxSet:
    """A ``tag`` is an object with no box. Other shapes count by the box around them."""
    try:
        root = ElementTree.parse(path).getroot()
        if root.find("track") is not None:
            raise ValueError("it is of a video. Export it as 'CVAT for images'")
        images = root.findall("image")
        objects = {
            image.attrib["name"]: [
                (shape.attrib["label"], _box(shape), 0) for shape in image if "label" in shape.attrib
            ]
            for image in images
        }
        return named_boxes(
            objects, {one.attrib["name"]: (int(one.attrib["height"]), int(one.attrib["width"])) for one in images}
        )
    except (KeyError, ValueError, ElementTree.ParseError) as error:
        raise UserError(f"Cannot read the CVAT file {path}: {error}.") from error


def _box(shape: ElementTree.Element) -> list[float]:
    def numbers(*keys: str) -> np.ndarray:
        return np.array([float(shape.attrib[key]) for key in keys])

    if shape.tag == "polygon":
        points = np.array([point.split(",") for point in shape.attrib["points"].split(";")], float)
        return [*points.min(0), *points.max(0)]
    if shape.tag == "mask":
        return [*numbers("left", "top"), *numbers("left", "top") + numbers("width", "height")]
    if shape.tag == "ellipse":
        box = np.concatenate([numbers("cx", "cy") + sign * numbers("rx", "ry") for sign in (-1, 1)])
    elif shape.tag == "box":
        box = numbers("xtl", "ytl", "xbr", "ybr")
    else:
        return [np.nan] * 4
    return turned_hull(box, float(shape.get("rotation", 0)), (box[:2] + box[2:]) / 2)


def cvat_files(found: BoxSet) -> dict[str, bytes]:
    root = ElementTree.Element("annotations")
    ElementTree.SubElement(root, "version").text = "1.1"
    task = ElementTree.SubElement(ElementTree.SubElement(root, "meta"), "task")
    for key, text in dict(name="mmwsod", size=str(len(found.images)), mode="annotation").items():
        ElementTree.SubElement(task, key).text = text
    labels = ElementTree.SubElement(task, "labels")
    for name in found.classes:
        ElementTree.SubElement(label := ElementTree.SubElement(labels, "label"), "name").text = name
        ElementTree.SubElement(label, "attributes")
    for index, image in enumerate(found.images):
        height, width = map(str, image.size())
        element = ElementTree.SubElement(root, "image", id=str(index), name=image.name, width=width, height=height)
        for box, place in zip(image.boxes, image.labels, strict=True):
            edges = {key: f"{edge:.2f}" for key, edge in zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True)}
            ElementTree.SubElement(
                element, "box", edges, label=found.classes[place], source="auto", occluded="0", z_order="0"
            )
    return {"annotations.xml": xml_bytes(root)}
