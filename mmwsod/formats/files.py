"""Writing files so that a crash leaves the old content or the new, never a part."""

import csv
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mmwsod.errors import UserError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes ``path`` if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content))


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """For spreadsheets: with a byte-order mark, and an apostrophe before text that would run as a formula."""
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(
            [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in row]
            for row in (header, *rows)
        )


def plain_text(cell: str) -> str:
    """A cell of :func:`write_csv` as it was."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error


def check_version(path: Path, found: int, supported: int) -> None:
    """Refuse a stored file that a later release wrote."""
    if found > supported:
        raise UserError(
            f"{path} has format version {found}, but this mmwsod reads up to {supported}. Upgrade mmwsod."
        )


def refuse_foreign_json(path: Path, kind: str) -> None:
    """A command may replace its own earlier result, whose ``info`` has the key ``kind``, and no other file."""
    if path.suffix.lower() != ".json":
        raise UserError(f"--out must end in .json, but is {path}.")
    if path.exists():
        with suppress(UserError, OSError, LookupError, TypeError):
            if kind in read_json(path)["info"]:
                return
        raise UserError(f"{path} exists and is not from this command. Choose another --out.")
