"""How much the cache holds, and making room in it. Files that are not named like its entries are never touched."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mmwsod.errors import UserError
from mmwsod.formats.cache import cache_root
from mmwsod.formats.files import read_json, write_json

GIGABYTE = 10**9
_CAP_FILE = "mmwsod-cap.json"
_DIGEST = "[0-9a-f]" * 32
_ENTRY = re.compile(r"\.?[0-9a-f]{32}.*\.(npy|npz|safetensors)")  # With the dot, what a killed run left.


class Entry(NamedTuple):
    last_used: float
    size: int
    path: str


def settings_folders() -> list[Path]:
    return sorted(cache_root().glob(f"*/{_DIGEST}"))


def entries(folder: Path) -> Iterator[Entry]:
    for shard in folder.glob("[0-9a-f][0-9a-f]"):
        for file in os.scandir(shard):
            if _ENTRY.fullmatch(file.name):
                with suppress(FileNotFoundError):  # Another run has renamed it.
                    yield Entry((status := file.stat()).st_mtime, status.st_size, file.path)


def read_cap() -> float | None:
    """In gigabytes."""
    return read_json(path)["max_gb"] if (path := cache_root() / _CAP_FILE).is_file() else None


def write_cap(max_gb: float | None) -> None:
    write_json(cache_root() / _CAP_FILE, dict(max_gb=max_gb))


def free_bytes() -> int:
    root = cache_root().absolute()
    return shutil.disk_usage(next(folder for folder in (root, *root.parents) if folder.exists())).free


def shrink_to(size: float) -> None:
    """Delete the entries that have been unused for longest, until at most ``size`` bytes are left."""
    _delete_beyond(_newest_first(), size)


def _newest_first() -> list[Entry]:
    return sorted((entry for folder in settings_folders() for entry in entries(folder)), reverse=True)


def _delete_beyond(found: list[Entry], size: float) -> None:
    for entry in found:
        if (size := size - entry.size) < 0:
            Path(entry.path).unlink(missing_ok=True)


def make_room(needed: int, in_use_since: float) -> None:
    """For so many more bytes, within the cap and the disk. Entries that have been used since that time stay."""
    if (cap := read_cap()) is not None:
        found = _newest_first()
        total = needed + sum(entry.size for entry in found if entry.last_used >= in_use_since)
        if total > cap * GIGABYTE:
            raise UserError(
                f"This run needs {total / GIGABYTE:.3g} GB of cache, but the cap is {cap:g} GB. "
                "Raise it with: mmwsod cache --max-gb N"
            )
        _delete_beyond(found, cap * GIGABYTE - needed)
    if needed > (free := free_bytes()):
        raise UserError(
            f"This run needs {needed / GIGABYTE:.3g} GB more in {cache_root()}, where {free / GIGABYTE:.3g} GB "
            "are free. Set MMWSOD_CACHE to another disk, or make room with: mmwsod cache --clear"
        )
