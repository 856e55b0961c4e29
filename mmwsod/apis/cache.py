"""Listing, capping and clearing the cache."""

import math
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from mmwsod.errors import UserError
from mmwsod.formats import cache_space
from mmwsod.formats.cache import cache_root


@dataclass
class CachePart:
    """The entries of one kind that were made with one set of settings."""

    name: str
    entries: int
    gigabytes: float
    last_used: datetime


@dataclass
class Cache:
    folder: Path
    max_gb: float | None
    parts: list[CachePart]


def cache(max_gb: float | None = None, clear: bool = False) -> Cache:
    """What the cache holds, after any change.

    Args:
        max_gb: Store this cap, and delete the entries beyond it that have been unused for longest. inf lifts it.
        clear: Delete every entry.
    """
    if max_gb is not None:
        if not max_gb > 0:
            raise UserError(f"--max-gb is {max_gb:g}, but must be above 0. inf lifts the cap.")
        cache_space.write_cap(max_gb if math.isfinite(max_gb) else None)
        cache_space.shrink_to(max_gb * cache_space.GIGABYTE)
    if clear:
        cache_space.shrink_to(-1)
    parts = []
    for folder in cache_space.settings_folders():
        if found := list(cache_space.entries(folder)):
            size, latest = sum(entry.size for entry in found), datetime.fromtimestamp(max(found).last_used)
            name = f"{folder.parent.name}/{folder.name[:8]}"
            parts.append(CachePart(name, len(found), size / cache_space.GIGABYTE, latest))
    return Cache(cache_root().absolute(), cache_space.read_cap(), parts)
