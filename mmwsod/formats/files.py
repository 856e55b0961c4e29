"""Reading and writing plain files. A crash leaves the old content or the new, never a part."""

import csv
import functools
import io
import json
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

from mmwsod.errors import UserError

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


Result = TypeVar("Result")


def remembered_per_file(read: Callable[[str | Path], Result]) -> Callable[[str | Path], Result]:
    """Has a function of a file's content read it again only when the file has been written to."""
    remembered = functools.lru_cache(2**21)(lambda path, *_status: read(path))

    @functools.wraps(read)
    def look_up(path: str | Path) -> Result:
        try:
            status = os.stat(path)
        except OSError:
            return read(path)  # For its own message.
        return remembered(os.fspath(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    return look_up


def file_ends(path: Path) -> tuple[int, bytes, bytes]:
    """A file's size, and its first and last few bytes."""
    with open(path, "rb", buffering=0) as file:
        head, size = file.read(8), file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 32))
        return size, head, file.read(32)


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
    write_bytes(path, text.encode(errors="replace"))


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content))


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """For spreadsheets: with a byte-order mark, and an apostrophe before text that would run as a formula."""
    csv.writer(text := io.StringIO()).writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in row]
        for row in (header, *rows)
    )

    return text.getvalue().encode("utf-8-sig", "replace")


def plain_text(cell: str) -> str:
    """A cell of :func:`csv_bytes` as it was."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def xml_bytes(root: ElementTree.Element) -> bytes:
    ElementTree.indent(root)
    return _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, "unicode")).encode() + b"\n"


def read_text(path: Path, encoding: str = "utf-8-sig", advice: str = "Save it as UTF-8.") -> str:
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
        if "\0" in text:
            raise UnicodeError
    except UnicodeError as error:
        raise UserError(f"{path} is not {encoding.removesuffix('-sig').upper()} text. {advice}") from error
    return text


def read_json(path: Path, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(path.read_bytes(), object_hook=object_hook)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error


def check_version(path: Path, found: int, supported: int) -> None:
    """Refuse a stored file that a later release wrote."""
    if found > supported:
        raise UserError(
            f"{path} has format version {found}, but this mmwsod reads up to {supported}. Upgrade mmwsod."
        )


def refuse_foreign_json(path: Path, kind: str) -> None:
    """A command may replace its own earlier result, whose ``info`` has the key ``kind``, and no other file."""
    if path.exists():
        with suppress(UserError, OSError, LookupError, TypeError):
            if kind in read_json(path)["info"]:
                return
        raise UserError(f"{path} exists and is not from this command. Choose another --out.")
