"""The sizes past which input is refused. docs/data.md states them."""

from pathlib import Path

from mmwsod.errors import UserError

MAX_PIXELS = 250_000_000
MAX_ROWS = 20_000_000
MAX_CLASSES = 20_000
MAX_TAG_CELLS = 4_000_000_000  # Images times classes: a byte each.
MAX_LABEL_FILE_BYTES = 4 * 2**30


def check_limit(source: str | Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise UserError(f"{source} has more than {limit:,} {what}, which is the limit.")


def check_tag_counts(source: str | Path, images: int, classes: int) -> None:
    check_limit(source, classes, MAX_CLASSES, "classes")
    check_limit(source, images * classes, MAX_TAG_CELLS, "pairs of an image and a class")
