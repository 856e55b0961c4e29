"""Showing how a data set is understood, and what would go wrong in a long run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mmwsod.formats.data import read_tags
from mmwsod.formats.images import looks_whole, unreadable_images
from mmwsod.formats.labels import UNKNOWN, TagSet
from mmwsod.formats.options import ReadOptions
from mmwsod.inspection.doubts import copy_doubts, count_doubts, name_doubts, tag_doubts
from mmwsod.inspection.estimate import estimate

_ALWAYS_DECODED = 1000


def inspect(data: str | Path, images: str | Path | None = None, **reading: Any) -> dict[str, Any]:
    """What was read, and what is wrong with it. ``reading`` are the keywords of ``ReadOptions``.

    Returns:
        The ``classes``; each of the ``images`` with its tags; the tags that are ``unknown``, where any are;
        the ``errors`` that would stop ``fit``; its ``warnings``; and an ``estimate`` of its cost.
    """
    options = ReadOptions(**reading)
    tags = read_tags(data, images, replace(options, skip_missing=True))
    faults = unreadable_images(
        [path for row, path in enumerate(tags.paths) if row < _ALWAYS_DECODED or not looks_whole(path)]
    )
    tags = tags.without(faults)
    found: dict[str, Any] = dict(
        classes=tags.classes, images={name: tags.classes_of(row) for row, name in enumerate(tags.names)}
    )
    if (tags.tags == UNKNOWN).any():
        unknown = {name: tags.classes_of(index, UNKNOWN) for index, name in enumerate(tags.names)}
        found["unknown"] = {name: classes for name, classes in unknown.items() if classes}
    errors, skipped = ([], tags.missing) if options.skip_missing else (tags.missing, [])
    warnings = [*skipped, *(f"{reason}. It will be skipped." for reason in faults.values()), *data_doubts(tags)]
    return found | dict(errors=errors, warnings=warnings, estimate=estimate(len(tags.names)))


def data_doubts(tags: TagSet) -> list[str]:
    """What ``fit`` warns of too."""
    return [*name_doubts(tags.classes), *copy_doubts(tags), *tag_doubts(tags), *count_doubts(tags)]
