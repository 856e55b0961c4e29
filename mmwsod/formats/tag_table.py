"""A table of tags: CSV or TSV, with the image in the first column unless the headings say otherwise.

The tags are either in one column, several to a cell or a row each, or in a column of 1 and 0 per class.
"""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.image_names import ImageFolder
from mmwsod.formats.images import IMAGE_SUFFIXES
from mmwsod.formats.labels import ABSENT, PRESENT, UNKNOWN, TagSet, class_key

TABLE_SUFFIXES = (".csv", ".tsv")
_IMAGE_HEADINGS = ("image", "file", "filename", "file_name", "path")
_TAG_HEADINGS = ("tags", "tag", "labels", "label", "classes", "class")
_MARKS = {"": UNKNOWN} | dict.fromkeys(("1", "1.0", "true", "yes"), PRESENT)
_MARKS |= dict.fromkeys(("0", "0.0", "-1", "false", "no"), ABSENT)

Row = tuple[int, list[str]]  # The line's number and its cells.
Marks = Iterator[dict[str, int]]  # For each row, the state of the classes that it speaks of.


def read_tag_table(path: Path, images: ImageFolder) -> TagSet:
    rows = _image_column_first(_read_rows(path))
    header = rows.pop(0)[1] if _is_header(rows[0][1], images) else ["image", "tags"]
    paths = [images.require(cells[0], f"{path}, row {number}") for number, cells in rows]

    headings = [heading.casefold() for heading in header]
    named = [headings.index(heading) for heading in _TAG_HEADINGS if heading in headings[1:]]
    all_marks = all(cell.casefold() in _MARKS for _, cells in rows for cell in cells[1:])
    if named or (len(header) == 2 and not all_marks):
        marks = list(_listed_tags(path, header, rows, named[0] if named else 1))
    else:
        marks = list(_class_columns(path, header, rows))

    spellings: dict[str, str] = {}
    for name in (name for row in marks for name in row):
        spellings.setdefault(class_key(name), name)
    _refuse_space_separated(path, spellings)
    labels = {key: label for label, key in enumerate(sorted(spellings))}
    indices = {image: index for index, image in enumerate(dict.fromkeys(paths))}
    tags = np.full((len(indices), len(labels)), ABSENT, np.int8)
    for image, row in zip(paths, marks, strict=True):
        for name, state in row.items():
            cell = indices[image], labels[class_key(name)]
            tags[cell] = max(tags[cell], state)
    return TagSet([spellings[key] for key in labels], list(map(images.name_of, indices)), list(indices), tags)


def _image_column_first(rows: list[Row]) -> list[Row]:
    headings = [heading.casefold() for heading in rows[0][1]]
    if not set(headings) & set(_TAG_HEADINGS):  # Then the headings may be classes, and "path" one of them.
        return rows
    column = next((index for index, heading in enumerate(headings) if heading in _IMAGE_HEADINGS), 0)
    padded = ((number, cells + [""] * (column + 1 - len(cells))) for number, cells in rows)
    return [(number, [cells[column], *cells[:column], *cells[column + 1 :]]) for number, cells in padded]


def _is_header(cells: list[str], images: ImageFolder) -> bool:
    if Path(cells[0]).suffix.lower() in IMAGE_SUFFIXES:
        return False
    return any(cell.casefold() in _TAG_HEADINGS for cell in cells[1:]) or images.find(cells[0]) is None


def _read_rows(path: Path) -> list[Row]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        first_line = text.lstrip().partition("\n")[0]
        separator = re.search(r"[,;\t]", re.sub(r'"[^"]*"', "", first_line))
        if separator is None:
            raise UserError(f"{path} needs two columns, such as 'image,tags', but starts with {first_line!r}.")
        reader = csv.reader(io.StringIO(text), delimiter=separator[0], skipinitialspace=True, strict=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise UserError(f"{path}, row {reader.line_num}: {error}.") from error
    if not (rows := [(number, cells) for number, cells in rows if any(cells)]):
        raise UserError(f"{path} is empty.")
    return rows


def _listed_tags(path: Path, header: list[str], rows: list[Row], column: int) -> Marks:
    # Unquoted commas spill tags over into cells that have no heading.
    last = not any(header[column + 1 :])
    for number, cells in rows:
        if not last and any(cells[len(header) :]):
            raise UserError(f"{path}, row {number} has more cells than the header. Separate tags with '|'.")
        text = ",".join(cells[column : None if last else column + 1])
        if text.startswith("[") and text.endswith("]"):  # A Python list, as pandas writes one.
            text = re.sub(r"""(?:^|(?<=,))\s*['"]|['"]\s*(?=,|$)""", "", text[1:-1])
        yield {" ".join(tag.split()): PRESENT for tag in re.split(r"[,;|\n]", text) if tag.strip()}


def _class_columns(path: Path, header: list[str], rows: list[Row]) -> Marks:
    # Where nobody wrote a 0, an empty cell is how they said "no".
    blank = UNKNOWN if any(_MARKS.get(c.casefold()) == ABSENT for _, cells in rows for c in cells[1:]) else ABSENT
    for number, cells in rows:
        row = dict.fromkeys(filter(None, header[1:]), blank)
        for column, cell in enumerate(cells[1:], 1):
            if not cell:
                continue
            name = header[column] if column < len(header) else ""
            if not name or cell.casefold() not in _MARKS:
                raise UserError(
                    f"{path}, row {number}: expected 1 or 0 under a class's name, but found {cell!r} under "
                    f"{name!r}. If one column lists the tags, call it 'tags'."
                )
            row[name] = _MARKS[cell.casefold()]
        yield row


def _refuse_space_separated(path: Path, spellings: dict[str, str]) -> None:
    for key, name in spellings.items():
        words = key.split()
        if len(words) > 1 and all(word in spellings for word in words):
            raise UserError(
                f"{path}: is {name!r} one tag or several? Its words are tags too. "
                "Separate tags with ';' or '|', or join the words of one name with '_'."
            )
