"""A table's tags: listed in a column, marked in a column per class, or each confirmed or denied on a row."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.image_names import ImageFolder
from mmwsod.formats.labels import ABSENT, PRESENT, UNKNOWN, TagSet, class_key
from mmwsod.formats.limits import check_tag_counts
from mmwsod.formats.options import ReadOptions
from mmwsod.formats.tables.cells import mark_of, split_tags
from mmwsod.formats.tables.layout import TAG_HEADINGS, Table, heading_key
from mmwsod.progress import say

Marks = list[dict[str, int]]  # For each row, the state of the classes that it speaks of.
_VERDICT_HEADINGS = ("confidence", "present", "presence", "value")
_NUMBERED_TAGS = re.compile(r"(tag|label|class|keyword|species)s?\d+")
_NO_CLASS = ("unlabeled",)  # Roboflow's column for the images that have no tag.


def table_tags(table: Table, images: ImageFolder, options: ReadOptions) -> TagSet:
    """An image that is not there is listed in ``missing``."""
    marks, otherwise = _marks(table, options)
    spellings: dict[str, str] = {}
    keys = {name: class_key(name) for row in marks for name in row}
    for name, key in keys.items():
        spellings.setdefault(key, unicodedata.normalize("NFC", name))
    labels = {key: label for label, key in enumerate(sorted(spellings))}
    found = dict.fromkeys(table.column(0))
    check_tag_counts(table.path, len(found), len(labels))
    paths = {name: images.find(name) for name in found}
    indices = {path: index for index, path in enumerate(dict.fromkeys(filter(None, paths.values())))}
    unsaid, missing = ABSENT - 1, []
    tags = np.full((len(indices), len(labels)), unsaid, np.int8)
    for (number, cells), row in zip(table.rows, marks, strict=True):
        if (path := paths[cells[0]]) is None:
            missing.append(images.complaint(cells[0], f"{table.path}, row {number}"))
            continue
        for name, state in row.items():
            cell = indices[path], labels[keys[name]]
            tags[cell] = max(tags[cell], state)
    tags[tags == unsaid] = otherwise
    return TagSet(
        [spellings[key] for key in labels], list(map(images.name_of, indices)), list(indices), tags, missing
    )


def _marks(table: Table, options: ReadOptions) -> tuple[Marks, int]:
    """And the state of a class of which no row of an image speaks."""
    columns = _tag_columns(table, options.tag_column)
    if not columns:
        return list(_class_columns(table)), ABSENT
    names = table.column(0)
    cells = list(_listed_cells(table, columns, options.tag_separator or ","))
    lists = split_tags(table.path, cells, options.tag_separator, len(set(names)) < len(names) or len(columns) > 1)
    if not (verdicts := table.places(_VERDICT_HEADINGS)):
        return [dict.fromkeys(lists[cell], PRESENT) for cell in cells], ABSENT
    states = list(map(mark_of, table.column(verdicts[0])))
    if None in states:
        say(f"{table.path}: the column {table.header[verdicts[0]]!r} is not all 1 or 0, and is not read.")
    if None in states or ABSENT not in states:
        return [dict.fromkeys(lists[cell], PRESENT) for cell in cells], ABSENT
    return [
        dict.fromkeys(lists[cell], state or UNKNOWN) for cell, state in zip(cells, states, strict=True)
    ], UNKNOWN


def _holds_marks(table: Table, place: int) -> bool:
    return all(mark_of(cell) is not None for cell in set(table.column(place)))


def _tag_columns(table: Table, wanted: str | None) -> list[int]:
    if wanted is not None:
        if not (places := table.places((heading_key(wanted),))):
            raise UserError(
                f"--tag-column is {wanted!r}, but {table.path} has {', '.join(map(repr, table.header[1:]))}."
            )
        return places[:1]
    headed = [place for place, heading in enumerate(table.header) if place and heading]
    if places := table.places(TAG_HEADINGS):
        same = [
            place for place in places if heading_key(table.header[place]) == heading_key(table.header[places[0]])
        ]
        if len(same) < len(places):
            say(f"{table.path}: the tags are read from {table.header[places[0]]!r}. --tag-column changes that.")
        return same
    lists = [place for place in headed if not _holds_marks(table, place)]
    if numbered := [place for place in lists if _NUMBERED_TAGS.fullmatch(heading_key(table.header[place]))]:
        return numbered
    return lists if len(headed) == 1 else []


def _listed_cells(table: Table, columns: list[int], joiner: str) -> Iterator[str]:
    # Unquoted commas spill tags over into cells that have no heading.
    spills = not any(table.header[columns[-1] + 1 :])
    for number, cells in table.rows:
        if not spills and any(cells[len(table.header) :]):
            raise UserError(f"{table.path}, row {number} has more cells than the header. Separate tags with '|'.")
        parts = [cells[place] for place in columns if place < len(cells)] + cells[columns[-1] + 1 :] * spills
        yield joiner.join(filter(None, parts))


def _class_columns(table: Table) -> Iterator[dict[str, int]]:
    width = max([len(table.header), *(len(cells) for _, cells in table.rows)])
    columns = {}
    for place, heading in enumerate([*table.header, *[""] * (width - len(table.header))]):
        cells = table.column(place)
        states = {cell: mark_of(cell) for cell in set(cells)}
        numbering = cells in ([str(start + row) for row in range(len(cells))] for start in (0, 1))
        if not place or (numbering and (not heading or len(cells) > 2)) or not (heading or any(cells)):
            continue
        if heading and None not in states.values():
            columns[heading] = [states[cell] or UNKNOWN for cell in cells]
        elif (
            heading
            and not {PRESENT, ABSENT} & set(states.values())
            and any(_holds_marks(table, at) and any(table.column(at)) for at in range(1, width))
        ):
            say(f"{table.path}: the column {heading!r} is not read. If it lists tags, use --tag-column.")
        else:
            row = next(row for row, cell in enumerate(cells) if cell and (not heading or states[cell] is None))
            raise UserError(
                f"{table.path}, row {table.rows[row][0]}: expected 1 or 0 under a class's name, but found "
                f"{cells[row]!r} under {heading!r}. If one column lists the tags, name it with --tag-column."
            )
    # Where nobody wrote a 0, an empty cell is how they said "no".
    blank = UNKNOWN if any(ABSENT in states for states in columns.values()) else ABSENT
    for row in range(len(table.rows)):
        yield {name: states[row] or blank for name, states in columns.items() if class_key(name) not in _NO_CLASS}
