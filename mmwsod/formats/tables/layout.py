"""Finding a table's header and its column of images."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from mmwsod.errors import UserError
from mmwsod.formats.tables.rows import NamesImage, Row

# In order of preference, without case, spaces or underscores.
_IMAGE_HEADINGS = (
    *("image", "file", "filename", "path", "filepath", "imagepath", "imagename", "imagefile", "imageid"),
    *("photo", "picture", "img", "sourcefile"),
)
TAG_HEADINGS = (
    *("tags", "tag", "labels", "label", "classes", "class", "labelname", "classname", "keywords"),
    *("categories", "category", "species", "objects", "choice", "choices"),
)
_SAMPLE = 100


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading).casefold()


@dataclass
class Table:
    """``header`` and each of the ``rows`` begin with the image's column."""

    path: Path
    header: list[str]
    rows: list[Row]

    def column(self, place: int) -> list[str]:
        return [cells[place] if place < len(cells) else "" for _, cells in self.rows]

    def has_image_heading(self) -> bool:
        return heading_key(self.header[0]) in _IMAGE_HEADINGS

    def places(self, keys: tuple[str, ...]) -> list[int]:
        """Those of the other columns that have one of these headings, in the order of ``keys``."""
        found = list(map(heading_key, self.header))
        return [place for key in keys for place in range(1, len(found)) if found[place] == key]


def find_table(path: Path, rows: list[Row], names_image: NamesImage) -> Table:
    """Titles above the header, comments and repeats of the header are left out. No header means image and tags."""
    if not rows:
        raise UserError(f"{path} is empty.")
    hits = [[place for place, cell in enumerate(cells) if names_image(cell)] for _, cells in rows[:_SAMPLE]]
    start = _header_place(rows, hits)
    header = [] if start is None else rows[start][1]
    first = (
        start + 1
        if start is not None
        else next(
            (at for at, (_, cells) in enumerate(rows) if _filled(cells) > 1 or (at < len(hits) and hits[at])), 0
        )
    )
    column = _image_column(header, hits[first:], [cells for _, cells in rows[first : first + _SAMPLE]])

    def image_first(cells: list[str]) -> list[str]:
        cells = cells + [""] * (column + 1 - len(cells))
        return [cells[column], *cells[:column], *cells[column + 1 :]] if header else cells[column:]

    body = [
        (number, image_first(cells))
        for number, cells in rows[first:]
        if cells != header and not (cells[0].startswith("#") and not names_image(cells[0]))
    ]
    named = image_first(header) if header else ["image", "tags"]
    return Table(path, named, body)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _header_place(rows: list[Row], hits: list[list[int]]) -> int | None:
    """Of the rows above the first image, the one with most known headings, or else the last of the widest."""
    above = next((place for place, found in enumerate(hits) if found), len(hits))
    merits = {
        place: (len(set(map(heading_key, cells)) & {*_IMAGE_HEADINGS, *TAG_HEADINGS}), _filled(cells))
        for place, (_, cells) in enumerate(rows[: max(above, 1)])
        if len(cells) > 1
    }
    # A file called image.jpg makes a header look like a row, but not beside the heading of the tags.
    known = [place for place, (count, filled) in merits.items() if count > (place >= above) and filled > 1]
    if known:
        return max(known, key=merits.__getitem__)
    # Without known headings, a row whose image is missing looks like a header, so the first such row wins.
    wide = [
        place for place, (_, filled) in merits.items() if place < above and filled + (not rows[place][1][0]) > 1
    ]
    return max(wide, key=lambda place: merits[place][1], default=None)


def _image_column(header: list[str], hits: list[list[int]], sample: list[list[str]]) -> int:
    """The one that names most images. A numbering of the rows, or a column of 1 and 0, may name some by chance."""
    counts, keys = Counter(place for found in hits for place in found), list(map(heading_key, header))
    # Without a heading for the tags, the others may be classes, and "path" one of them.
    usable = range(len(keys)) if set(keys) & set(TAG_HEADINGS) else range(min(1, len(keys)))
    named = [place for key in _IMAGE_HEADINGS for place in usable if keys[place] == key]
    if found := [place for place in named if counts[place]]:
        return found[0]

    def distinct(place: int) -> tuple[int, bool, int]:
        cells = {cells[place] for cells, its in zip(sample, hits, strict=False) if place in its}
        return len(cells), not all(map(str.isdecimal, cells)), max(map(len, cells))

    return max(sorted(counts), key=distinct) if counts and not named else named[0] if named else 0
