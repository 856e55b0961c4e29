"""Contact sheets: rows of small pictures with captions."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageOps

from mmwsod.formats.images import image_shape, read_image
from mmwsod.visualization.boxes import caption_font, save_picture

SIDE = 224
_CAPTION, _GAP = 36, 6


class Tile(NamedTuple):
    """An image with a ``box`` in its own pixels, which is outlined or, with ``crop``, cut out."""

    path: str | Path
    box: Sequence[float]
    caption: str
    crop: bool = False


def tile_picture(tile: Tile) -> Image.Image:
    image = Image.fromarray(read_image(tile.path, None if tile.crop else SIDE))
    if tile.crop:
        x1, y1, x2, y2 = tile.box
        return ImageOps.contain(image.crop((int(x1), int(y1), math.ceil(x2), math.ceil(y2))), (SIDE, SIDE))
    image = ImageOps.contain(image, (SIDE, SIDE))
    scale = image.width / image_shape(tile.path)[1]
    ImageDraw.Draw(image).rectangle([edge * scale for edge in tile.box], outline=(255, 220, 0), width=3)
    return image


def save_sheet(path: Path, pictures: Sequence[tuple[Image.Image, str]], columns: int = 6) -> None:
    """Each picture has a caption of up to two lines."""
    columns, (width, height) = min(columns, len(pictures)), (SIDE + _GAP, SIDE + _CAPTION + _GAP)
    sheet = Image.new("RGB", (columns * width + _GAP, math.ceil(len(pictures) / columns) * height + _GAP), "white")
    for index, (picture, caption) in enumerate(pictures):
        cell = Image.new("RGB", (SIDE, SIDE + _CAPTION), "white")
        cell.paste(picture, ((SIDE - picture.width) // 2, SIDE - picture.height))
        ImageDraw.Draw(cell).text((0, SIDE + 2), caption, "black", caption_font(12))
        sheet.paste(cell, (index % columns * width + _GAP, index // columns * height + _GAP))
    save_picture(path, sheet)
