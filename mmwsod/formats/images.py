"""Finding and decoding images. Pixels and sizes are as displayed: EXIF rotation is applied."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from mmwsod.errors import UserError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm"})
_QUARTER_TURNS = (5, 6, 7, 8)


def list_images(folder: Path) -> list[Path]:
    """Every image below ``folder``, sorted. Hidden files and folders are litter, not images."""
    found = []
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        found += [
            Path(parent, name)
            for name in names
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES
        ]
    return sorted(found)


def expand_images(sources: Iterable[str | Path]) -> list[Path]:
    """The given files and the images in the given folders, each once."""
    paths: list[Path] = []
    for source in map(Path, sources):
        if not source.exists():
            raise UserError(f"{source} does not exist.")
        images = list_images(source) if source.is_dir() else [source]
        if not images:
            raise UserError(f"{source} holds no images.")
        paths += images
    return list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))


def short_names(paths: list[Path]) -> list[str]:
    """Names that tell absolute ``paths`` apart: each one's path below their common folder."""
    common = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(common).as_posix() for path in paths]


@contextmanager
def _opened(path: str | Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read the image {path}: {error}") from error


def image_shape(path: str | Path) -> tuple[int, int]:
    """(height, width), from the header alone."""
    with _opened(path) as image:
        width, height = image.size
        # Pillow reports a TIFF's size as already turned.
        turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
    return (width, height) if turned else (height, width)


def read_image(path: str | Path, min_side: int | None = None) -> np.ndarray:
    """RGB pixels, uint8, of shape (height, width, 3). For speed, a JPEG may shrink toward ``min_side``."""
    with _opened(path) as image:
        if min_side:
            image.draft(None, (min_side, min_side))
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):  # convert() would clip these to white
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        return np.array(upright.convert("RGB"))


def nearest_shape(shapes: Iterable[tuple[int, int]], height: int, width: int) -> tuple[int, int]:
    """The (height, width) among ``shapes`` that stretches an image least."""
    return min(shapes, key=lambda shape: abs(math.log(shape[0] * width / (shape[1] * height))))


def resize_image(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resize to (height, width), with anti-aliasing."""
    return np.array(Image.fromarray(pixels).resize(shape[::-1], Image.Resampling.BICUBIC, reducing_gap=3.0))
