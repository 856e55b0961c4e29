"""A folder per class. An image filed under several classes, by the same name, has all those tags."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.cache import file_digest
from mmwsod.formats.images import list_images
from mmwsod.formats.labels import ABSENT, PRESENT, TagSet
from mmwsod.formats.limits import check_tag_counts

# One of these may be a class, such as "train". If all folders have such names, they are parts of a data set.
_PART_OF_A_SET = re.compile(r"(train|trainval|val|valid|validation|test|images|voc)\d*", re.IGNORECASE)


def read_class_folders(root: Path) -> TagSet:
    files = [file for file in list_images(root) if file.parent != root]
    folders = [file.relative_to(root).parts[0] for file in files]
    classes = sorted(set(folders))
    if len(classes) < 2 or all(map(_PART_OF_A_SET.fullmatch, classes)):
        raise UserError(
            f"{root} holds no tags that mmwsod can find. Give a table of tags, a folder with a subfolder "
            "for each of two or more classes, or a labelling tool's export. Of a set in splits, give one split."
        )
    check_tag_counts(root, len(files), len(classes))
    repeats = Counter(file.name for file in files)
    images: dict[tuple[str, str], tuple[Path, list[int]]] = {}
    for file, folder in zip(files, folders, strict=True):
        identity = file.name, file_digest(file) if repeats[file.name] > 1 else ""
        images.setdefault(identity, (file, []))[1].append(classes.index(folder))
    tags = np.full((len(images), len(classes)), ABSENT, np.int8)
    for row, (_, labels) in zip(tags, images.values(), strict=True):
        row[labels] = PRESENT
    paths = [path for path, _ in images.values()]
    return TagSet(classes, [path.relative_to(root).as_posix() for path in paths], paths, tags)
