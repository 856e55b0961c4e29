"""Showing how a data set is understood."""

from pathlib import Path
from typing import Any

from mmwsod.formats.data import read_tags
from mmwsod.formats.labels import UNKNOWN


def inspect(data: str | Path, images: str | Path | None = None) -> dict[str, Any]:
    """The ``classes``, each of the ``images`` with its tags, and the tags that are ``unknown``, where any are."""
    tags = read_tags(data, images)
    unknown = {name: tags.classes_of(index, UNKNOWN) for index, name in enumerate(tags.names)}
    found = dict(classes=tags.classes, images={name: tags.classes_of(i) for i, name in enumerate(tags.names)})
    if any(unknown.values()):
        found["unknown"] = {name: classes for name, classes in unknown.items() if classes}
    return found
