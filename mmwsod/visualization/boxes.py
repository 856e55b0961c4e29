"""Drawing boxes on an image."""

import colorsys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmwsod.formats.files import atomic_path
from mmwsod.formats.labels import ImageBoxes

_MARK = b"Boxes drawn by mmwsod"
_GOLDEN_RATIO = 0.618034  # Steps of this size keep the hues of any number of classes apart.


def caption_font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has the alphabets of Europe, where Pillow's has only the Latin one."""
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)


def save_picture(path: Path, image: Image.Image) -> None:
    with atomic_path(path) as temporary:
        image.save(temporary, "JPEG", quality=90, comment=_MARK)


def is_our_picture(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return image.info.get("comment") == _MARK
    return False


def class_colour(label: int) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(label * _GOLDEN_RATIO % 1, 0.65, 1))


def draw_boxes(pixels: np.ndarray, found: ImageBoxes, classes: Sequence[str]) -> Image.Image:
    """The RGB ``pixels`` with each box, and its class and score."""
    image = Image.fromarray(pixels)
    canvas = ImageDraw.Draw(image)
    line = max(2, round(max(image.size) / 300))
    font = caption_font(6 * line)
    for index in np.argsort(found.scores):  # The best is drawn last, on top.
        box, label, score = found.boxes[index].tolist(), found.labels[index], found.scores[index]
        colour = class_colour(label)
        canvas.rectangle(box, outline=colour, width=line)
        caption, corner = f"{classes[label]} {score:.2f}", (box[0] + line, box[1])
        left, _, right, bottom = canvas.textbbox(corner, caption, font)
        canvas.rectangle((left - line, box[1], right + line, bottom + line), fill=colour)
        canvas.text(corner, caption, "black", font)
    return image
