"""A table with a box on each row, as ``mmwsod export`` and Roboflow write it."""

from typing import Any

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.files import csv_bytes
from mmwsod.formats.labels import BoxSet, named_boxes
from mmwsod.formats.tables.layout import TAG_HEADINGS, Table

_CORNERS = ("x1", "xmin"), ("y1", "ymin"), ("x2", "xmax"), ("y2", "ymax")


def table_boxes(table: Table) -> BoxSet | None:
    """None if it has no such columns. A row with no class lists an image that has no objects."""
    places = [table.places(keys) for keys in (TAG_HEADINGS, *_CORNERS)]
    if not all(places):
        return None
    images: dict[str, list[tuple[str, list[float], int]]] = {}
    for (number, cells), name, *corners in zip(
        table.rows, *(table.column(found[0]) for found in places), strict=True
    ):
        objects = images.setdefault(cells[0], [])
        try:
            objects += [(name, [float(edge.replace(",", ".")) for edge in corners], 0)] if name else []
        except ValueError as error:
            raise UserError(f"{table.path}, row {number}: expected four numbers, but found {corners}.") from error
    found = named_boxes(images)
    if np.concatenate([image.boxes.ravel() for image in found.images]).max(initial=2) <= 1:
        raise UserError(f"The boxes of {table.path} are shares of the image, but must be in pixels.")
    return found


def csv_files(found: BoxSet) -> dict[str, bytes]:
    """A row for each box, or for an image that has none, and a row of counts for each image."""
    rows: list[list[Any]] = []
    for image in found.images:
        boxes = zip(image.labels, image.scores.round(4).tolist(), image.boxes.round(2).tolist(), strict=True)
        rows += [[image.name, found.classes[label], score, *box] for label, score, box in boxes] or [[image.name]]
    counts = ([image.name, *np.bincount(image.labels, minlength=len(found.classes))] for image in found.images)
    return {
        "boxes.csv": csv_bytes(["image", "class", "score", "x1", "y1", "x2", "y2"], rows),
        "counts.csv": csv_bytes(["image", *found.classes], counts),
    }
