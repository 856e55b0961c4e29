"""Where cached results live: ``<root>/<kind>/<settings digest>/<image digest>...``.

An entry is named by what it was made from, so a changed image or setting never meets a stale one,
and runs can share the cache without locks.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs

from mmwsod.formats.files import remembered_per_file


def cache_root() -> Path:
    return Path(os.environ.get("MMWSOD_CACHE") or platformdirs.user_cache_dir("mmwsod"))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def settings_digest(settings: Any) -> str:
    """A digest of JSON-like settings that does not depend on the order of keys."""
    return _digest(json.dumps(settings, sort_keys=True, default=str).encode())


@remembered_per_file
def file_digest(path: str | Path) -> str:
    """A digest of a file's content."""
    return _digest(Path(path).read_bytes())


def with_file_digests(settings: Any) -> Any:
    """``settings`` with every path of a file replaced by a digest of its content."""
    if isinstance(settings, Mapping):
        return {key: with_file_digests(value) for key, value in settings.items()}
    if isinstance(settings, list | tuple):
        return [with_file_digests(value) for value in settings]
    # A bare word is a choice such as "log", even if a file of that name happens to be here.
    is_path = isinstance(settings, str | Path) and ("." in str(settings) or os.sep in str(settings))
    return file_digest(settings) if is_path and os.path.isfile(settings) else settings


def cache_folder(kind: str, settings: Mapping[str, Any]) -> Path:
    return cache_root() / kind / settings_digest(settings)


def cache_entry(folder: Path, image: str | Path, ending: str) -> Path:
    digest = file_digest(image)
    return folder / digest[:2] / f"{digest}{ending}"


def is_cached(entry: Path) -> bool:
    """If it is, it now counts as used, and is the last to go when the cache is capped."""
    try:
        os.utime(entry)
    except OSError:  # It may be another user's.
        return entry.is_file()
    return True
