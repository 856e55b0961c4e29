"""Drawing boxes on an image."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmwsod.formats.labels import ImageBoxes

_GOLDEN_RATIO = 0.618034  # Steps of this size keep the hues of any number of classes apart.


def class_colour(label: int) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(label * _GOLDEN_RATIO % 1, 0.65, 1))


def draw_boxes(pixels: np.ndarray, found: ImageBoxes, classes: Sequence[str], min_score: float) -> Image.Image:
    """The RGB ``pixels`` with each box that scores at least ``min_score``, and its class and score."""
    image = Image.fromarray(pixels)
    canvas = ImageDraw.Draw(image)
    line = max(2, round(max(image.size) / 300))
    font = ImageFont.load_default(6 * line)
    for index in np.argsort(found.scores):  # The best is drawn last, on top.
        box, label, score = found.boxes[index].tolist(), found.labels[index], found.scores[index]
        if score < min_score:
            continue
        colour = class_colour(label)
        canvas.rectangle(box, outline=colour, width=line)
        caption, corner = f"{classes[label]} {score:.2f}", (box[0] + line, box[1])
        left, _, right, bottom = canvas.textbbox(corner, caption, font)
        canvas.rectangle((left - line, box[1], right + line, bottom + line), fill=colour)
        canvas.text(corner, caption, "black", font)
    return image
