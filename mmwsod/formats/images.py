"""Finding and decoding images. Pixels and sizes are as displayed: EXIF rotation is applied."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

from mmwsod.errors import UserError
from mmwsod.formats.files import file_ends, remembered_per_file
from mmwsod.formats.limits import MAX_PIXELS, check_limit
from mmwsod.parallel import ordered_map
from mmwsod.progress import say

IMAGE_SUFFIXES = frozenset(
    (
        *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".gif"),
        *(".tif", ".tiff", ".ppm", ".pgm", ".heic", ".heif", ".avif"),
    )
)
_COMMON: dict[str | None, tuple[str, ...]] = dict(JPEG=(".jpg", ".jpeg"), PNG=(".png",))
_LITTER_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
_QUARTER_TURNS = (5, 6, 7, 8)
_WHOLE_FILES = (b"\xff\xd8\xff", b"\xff\xd9"), (b"\x89PNG", b"IEND\xaeB`\x82")

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit is below what phones make.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def list_images(folder: Path) -> list[Path]:
    """Every image below ``folder``, sorted. Hidden files and folders are litter, not images."""
    found = []
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = [
            name
            for name in subfolders
            if not (name.startswith(".") or name in _LITTER_FOLDERS or _loops(parent, name))
        ]
        found += [
            Path(parent, name)
            for name in names
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES
        ]
    return sorted(found)


def _loops(parent: str, name: str) -> bool:
    """Whether it is a link to a folder that holds it."""
    path = Path(parent, name)
    return path.is_symlink() and Path(parent).resolve().is_relative_to(path.resolve())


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
            check_limit("it", image.width * image.height, MAX_PIXELS, "pixels")
            yield image
    except Image.DecompressionBombError as error:
        raise UserError(f"Cannot read the image {path}: it has more than {MAX_PIXELS:,} pixels.") from error
    except Exception as error:  # Each of Pillow's decoders has its own kinds for a damaged file.
        raise UserError(f"Cannot read the image {path}: {error}") from error


@remembered_per_file
def image_shape(path: str | Path) -> tuple[int, int]:
    """(height, width), from the header alone."""
    with _opened(path) as image:
        width, height = image.size
        # Pillow reports a TIFF's size as already turned.
        turned = image.format != "TIFF" and _orientation(image) in _QUARTER_TURNS
    return (width, height) if turned else (height, width)


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def shows_alike_everywhere(path: str | Path) -> bool:
    """Whether every tool reads the file, and sees it as we do: tools differ over rotation, depth and alpha."""
    with _opened(path) as image:
        plain = image.mode in ("RGB", "L", "P") and not image.has_transparency_data
        return plain and _orientation(image) == 1 and Path(path).suffix.lower() in _COMMON.get(image.format, ())


def read_image(path: str | Path, min_side: int | None = None) -> np.ndarray:
    """RGB pixels, uint8, of shape (height, width, 3). For speed, a JPEG may shrink toward ``min_side``."""
    with _opened(path) as image:
        if min_side:
            image.draft(None, (min_side, min_side))
        return np.array(as_displayed(image))


def as_displayed(image: Image.Image) -> Image.Image:
    """Upright, in 8-bit RGB, and on white where it is transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # convert() would clip these to white.
        values = np.nan_to_num(np.asarray(image, np.float32)).clip(0)
        white = 65536 if image.mode.startswith("I;16") else max(float(values.max()), 1e-9)
        image = Image.fromarray((values * (256 / white)).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def unreadable_images(paths: Sequence[Path]) -> dict[Path, str]:
    """Why each is, of those that are. They are decoded, since a file that is cut short has a good header."""

    def fault(path: Path) -> str | None:
        try:
            with _opened(path) as image:
                image.draft(None, (1, 1))
                _orientation(image)
                image.load()
        except UserError as error:
            return str(error)
        return None

    return {path: reason for path, reason in zip(paths, ordered_map(fault, paths), strict=True) if reason}


def looks_whole(path: Path) -> bool:
    """Whether the file begins and ends as a JPEG or a PNG does. It is a hundred times as quick as decoding."""
    try:
        _, head, tail = file_ends(path)
    except OSError:
        return False
    return any(head.startswith(start) and tail.endswith(end) for start, end in _WHOLE_FILES)


def skip_unreadable(paths: Sequence[Path]) -> dict[Path, str]:
    """:func:`unreadable_images`, named and counted for the user. If all are, that is an error."""
    faults = unreadable_images(paths)
    if paths and len(faults) == len(set(paths)):
        raise UserError(faults[paths[0]])
    for reason in faults.values():
        say(f"Warning: {reason}")
    if faults:
        say(f"Skipped as unreadable: {len(faults)} of {len(paths)} images.")
    return faults


def nearest_shape(shapes: Iterable[tuple[int, int]], height: int, width: int) -> tuple[int, int]:
    """The (height, width) among ``shapes`` that stretches an image least."""
    return min(shapes, key=lambda shape: abs(math.log(shape[0] * width / (shape[1] * height))))


def resize_image(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resize to (height, width), with anti-aliasing."""
    return np.array(Image.fromarray(pixels).resize(shape[::-1], Image.Resampling.BICUBIC, reducing_gap=3.0))
