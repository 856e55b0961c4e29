"""What a table's cells say: lists of tags, or marks for yes and no."""

import ast
import json
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmwsod.errors import UserError
from mmwsod.formats.labels import ABSENT, PRESENT, UNKNOWN, class_key
from mmwsod.progress import say

_NO_VALUE = ("na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—")
_MARKS = dict.fromkeys(("", "?", *_NO_VALUE), UNKNOWN)
_MARKS |= dict.fromkeys(("1", "+1", "true", "yes", "y", "x", "✓", "✔", "wahr", "vrai", "verdadero"), PRESENT)
_MARKS |= dict.fromkeys(("0", "-1", "false", "no", "n", "✗", "falsch", "faux", "falso"), ABSENT)
_SEPARATORS = re.compile("[,;|\n，；、،]")
_ADVICE = "--tag-separator ' ' splits at spaces, and --tag-separator ';' does not."


def mark_of(cell: str) -> int | None:
    """The state that a cell under a class's name gives it, or None if it is no mark."""
    return _MARKS.get(cell) if cell in _MARKS else _MARKS.get(re.sub(r"(?<=\d)[.,]0+$", "", cell.casefold()))


def split_tags(path: Path, cells: list[str], separator: str | None, one_to_a_row: bool) -> dict[str, list[str]]:
    """The tags in each distinct cell. ``one_to_a_row`` says that further rows list an image's further tags."""
    splitter = (
        _SEPARATORS if separator is None else re.compile(r"\s" if separator == " " else re.escape(separator))
    )
    lists, separated = {}, one_to_a_row or separator is not None
    for cell in dict.fromkeys(cells):
        listed = _literal(cell)
        parts = splitter.split(cell) if listed is None else listed
        separated |= listed is not None or len(parts) > 1
        lists[cell] = [" ".join(part.split()) for part in parts if part.strip()]
    if blanks := [cell for cell in lists if cell.casefold() in _NO_VALUE]:
        say(f"{path}: {blanks[0]!r} is read as no tag.")
        lists |= {cell: [] for cell in blanks}
    if not separated and _spaces_separate(path, [tags[0] for tags in lists.values() if tags]):
        return {cell: " ".join(tags).split() for cell, tags in lists.items()}
    return lists


def _literal(cell: str) -> list[str] | None:
    """A list as JSON, pandas or Label Studio writes one."""
    if cell[:1] + cell[-1:] not in ("[]", "{}", "()"):
        return None
    with suppress(ValueError, RecursionError):
        return _strings(json.loads(cell))
    if re.fullmatch(r"""\[('[^']*'\s+)+'[^']*'\]""", cell):  # NumPy's, which Python would join into one string.
        return re.findall("'([^']*)'", cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return _strings(ast.literal_eval(cell))
    return None if cell[0] == "(" else _SEPARATORS.split(cell[1:-1])


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = [
            part for key, part in value.items() if key in ("choices", "name", "label") or key.endswith("labels")
        ]
    if isinstance(value, list | tuple | set):
        return [text for part in value for text in _strings(part)]
    return [] if value is None else [str(value)]


def _spaces_separate(path: Path, names: list[str]) -> bool:
    """Only if every word is also a whole cell. If that holds for some cells, the user must say."""
    whole = set(map(class_key, names))
    phrases = {name: all(word in whole for word in class_key(name).split()) for name in names if " " in name}
    if phrases and all(phrases.values()):
        say(f"{path}: spaces are read as separating tags, as in {next(iter(phrases))!r}. {_ADVICE}")
        return True
    if any(phrases.values()):
        several, one = max(phrases, key=phrases.__getitem__), min(phrases, key=phrases.__getitem__)
        raise UserError(f"{path}: {several!r} looks like several tags, and {one!r} like one. {_ADVICE}")
    if len(Counter(word for name in whole for word in name.split())) < len(whole):
        say(f"{path}: spaces are read as part of a name, as in {next(iter(phrases))!r}. {_ADVICE}")
    return False
