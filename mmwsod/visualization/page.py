"""The report's photos and charts, as plain values for ``report.html`` to draw. It escapes all text."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image, ImageOps

from mmwsod.formats.images import image_shape, read_image

_SIDE = 260
_MAX_POINTS = 200


@dataclass
class Photo:
    """``boxes`` are in pixels of an image that is ``width`` by ``height``."""

    uri: str
    width: int
    height: int
    boxes: list[list[int]]
    caption: str


def photo(path: Path, caption: str, boxes: Any = (), class_map: Any = None) -> Photo:
    image = ImageOps.contain(Image.fromarray(read_image(path, _SIDE)), (_SIDE, _SIDE))
    if class_map is not None:
        heat = Image.fromarray((190 * np.array(class_map) / max(1, np.max(class_map))).astype(np.uint8))
        red, grey = Image.new("RGB", image.size, (255, 40, 0)), image.convert("L").convert("RGB")
        image = Image.composite(red, grey, heat.resize(image.size, Image.Resampling.BILINEAR))
    image.save(content := io.BytesIO(), "JPEG", quality=72)
    height, width = image_shape(path)
    uri = f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
    return Photo(uri, width, height, np.round(boxes).astype(int).tolist(), caption)


@dataclass
class Chart:
    title: str
    points: str
    top: float
    end: str


def chart(
    title: str, xs: Sequence[float] | np.ndarray, ys: Sequence[float] | np.ndarray, limit: float | None = None
) -> Chart:
    """A line from the origin's corner. ``limit`` ends both axes, or else the largest values do."""
    points = np.nan_to_num(np.column_stack([xs, ys]), posinf=0)
    ends = np.full(2, limit) if limit else points.max(0, initial=1e-9)
    shown = points[np.unique(np.linspace(0, len(points) - 1, min(len(points), _MAX_POINTS)).astype(int))] / ends
    return Chart(title, " ".join(f"{200 * x:.1f},{100 - 100 * y:.1f}" for x, y in shown), ends[1], f"{ends[0]:g}")


def render(**values: Any) -> str:
    template = resources.files("mmwsod.visualization").joinpath("report.html").read_text(encoding="utf-8")
    return (
        jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        .from_string(template)
        .render(values)
        .lstrip()
    )
