"""A run's ``tags.json``: the tags as they were understood, so that the run can be repeated."""

from pathlib import Path
from typing import Any

import numpy as np

from mmwsod.formats.cache import file_digest, settings_digest
from mmwsod.formats.files import check_version
from mmwsod.formats.labels import ABSENT, PRESENT, UNKNOWN, TagSet

VERSION_KEY, VERSION = "mmwsod_tags", 1


def to_stored_tags(tags: TagSet) -> dict[str, Any]:
    images = [
        dict(name=name, path=str(path), present=tags.classes_of(index), unknown=tags.classes_of(index, UNKNOWN))
        for index, (name, path) in enumerate(zip(tags.names, tags.paths, strict=True))
    ]
    content = settings_digest(list(map(file_digest, tags.paths)))
    return {VERSION_KEY: VERSION, "classes": tags.classes, "images": images, "images_digest": content}


def parse_stored_tags(content: dict[str, Any], path: Path) -> TagSet:
    check_version(path, content[VERSION_KEY], VERSION)
    classes, images = content["classes"], content["images"]
    labels = {name: label for label, name in enumerate(classes)}
    tags = np.full((len(images), len(classes)), ABSENT, np.int8)
    for row, image in zip(tags, images, strict=True):
        row[[labels[name] for name in image["present"]]] = PRESENT
        row[[labels[name] for name in image["unknown"]]] = UNKNOWN
    return TagSet(classes, [image["name"] for image in images], [Path(image["path"]) for image in images], tags)
