"""From a text table, a workbook or JSON records to rows of text."""

import csv
import io
import itertools
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from mmwsod.errors import UserError
from mmwsod.formats import limits
from mmwsod.formats.files import plain_text, read_text
from mmwsod.formats.options import ReadOptions

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson")
Row = tuple[int, list[str]]  # The line's number and its cells.
NamesImage = Callable[[str], bool]

_DELIMITERS = "\t", ",", ";", "|", " "
_SAMPLE = 100
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f]")


def read_rows(path: Path, options: ReadOptions, names_image: NamesImage) -> list[Row]:
    """The rows that are not empty. Which cells name images decides between delimiters, and between sheets."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _workbook_rows(path, options.sheet, names_image)
    text = _decode(path, options.encoding)
    limits.check_limit(path, text.count("\n"), limits.MAX_ROWS, "rows")
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return record_rows(path, _json_lines(path, text))
    if stated := re.match(r'"?sep=(.)"?.*', text):  # Excel's way to name it.
        return _delimited(path, text[stated.end() :], stated[1])
    sample = text[:100_000].splitlines()[:_SAMPLE]

    def fit(delimiter: str) -> tuple[int, int]:
        rows = [
            list(map(_clean, cells))
            for cells in csv.reader(sample, delimiter=delimiter, skipinitialspace=delimiter != " ")
        ]
        split = [cells for cells in rows if len(cells) > 1]
        return sum(any(map(names_image, cells)) for cells in split), len(split) * (delimiter != " ")

    if fit(delimiter := max(_DELIMITERS, key=fit)) == (0, 0):
        raise UserError(
            f"{path} needs two columns, such as 'image,tags', but starts with {''.join(sample[:1])[:80]!r}."
        )
    return _delimited(path, text, delimiter)


def _decode(path: Path, encoding: str) -> str:
    advice = "Name its encoding with --encoding, such as cp1252 or utf-16, or save it as 'CSV UTF-8'."
    try:
        return read_text(path, encoding, advice)
    except LookupError as error:
        raise UserError(f"--encoding {encoding} is not the name of an encoding.") from error


def _clean(cell: str) -> str:
    return plain_text((cell if cell.isascii() else _INVISIBLE.sub("", cell)).strip())


def _kept(path: Path, rows: Iterable[tuple[int, Iterable[str]]]) -> list[Row]:
    kept = []
    for count, (number, cells) in enumerate(rows):
        limits.check_limit(path, count, limits.MAX_ROWS, "rows")
        if any(cleaned := list(map(_clean, cells))):
            kept.append((number, cleaned))
    return kept


def _delimited(path: Path, text: str, delimiter: str) -> list[Row]:
    # A space after a closing quote is harmless, and the strict reader, which notices an open one, refuses it.
    text = (
        re.sub(rf'(?<=") +(?={re.escape(delimiter)}|$)', "", text, flags=re.MULTILINE)
        if delimiter != " "
        else text
    )
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return _kept(path, ((reader.line_num, cells) for cells in reader))
    except csv.Error as error:
        raise UserError(f"{path}, row {reader.line_num}: {error}. Is a quotation mark unmatched?") from error


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else json.dumps(value) if isinstance(value, list | dict) else str(value)


def _workbook_rows(path: Path, sheet: str | None, names_image: NamesImage) -> list[Row]:
    import openpyxl  # Takes a fifth of a second.

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions, which are not read.
            sheets = {}
            for one in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if one.title == sheet if sheet else one.sheet_state == "visible":
                    one.reset_dimensions()  # Some programs state them wrongly.
                    sheets[one.title] = _kept(
                        path, ((number, map(_text, row)) for number, row in enumerate(one.values, 1))
                    )
    except UserError:
        raise
    except Exception as error:  # openpyxl raises many kinds for a damaged or encrypted file.
        raise UserError(f"Cannot read the workbook {path}: {error}") from error
    if not sheets:
        raise UserError(f"{path} has no sheet called {sheet!r}.")
    listing = [
        name for name, rows in sheets.items() if any(any(map(names_image, cells)) for _, cells in rows[:_SAMPLE])
    ]
    if len(listing) > 1:
        raise UserError(
            f"{path} lists images on the sheets {listing[0]!r} and {listing[1]!r}. Choose one with --sheet."
        )
    return sheets[next(itertools.chain(listing, sheets))]


def _json_lines(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            yield from [(number, json.loads(line))] if line.strip() else []
        except ValueError as error:
            raise UserError(f"{path}, row {number} is not valid JSON: {error}") from error


def record_rows(path: Path, numbered: Iterable[tuple[int, Any]]) -> list[Row]:
    """JSON objects as rows, below a header of their keys."""
    records = list(numbered)
    if odd := [number for number, record in records if not isinstance(record, dict)]:
        raise UserError(f'{path}, row {odd[0]}: expected an object, such as {{"image": ..., "tags": [...]}}.')
    keys = list(dict.fromkeys(key for _, record in records for key in record))
    return _kept(
        path, [(0, keys), *((number, [_text(record.get(key)) for key in keys]) for number, record in records)]
    )
