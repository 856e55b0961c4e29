"""Signs, which need no truth, that something is wrong with the tags, or that they have not located a class."""

import difflib
import itertools
import os
import re
import unicodedata
from collections import defaultdict

import numpy as np

from mmwsod.formats.cache import file_digest
from mmwsod.formats.files import file_ends
from mmwsod.formats.labels import ABSENT, PRESENT, BoxSet, TagSet

_SCENE_SHARE = 0.8
_FEW_IMAGES = 10
_MAX_COMPARED_CLASSES = 1000  # Every pair is compared.


def tag_doubts(tags: TagSet) -> list[str]:
    """A sentence for each class that no image has, that no image lacks, or that never comes without another."""
    present, absent = (tags.tags == PRESENT).astype(np.float32), (tags.tags == ABSENT).astype(np.float32)
    apart = present.T @ absent
    doubts = []
    for label, name in enumerate(tags.classes):
        company = np.flatnonzero((apart[label] == 0) & absent.any(0))
        company = company[(company != label) & (present[:, label] @ present[:, company] > 0)]
        if not present[:, label].any():
            doubts.append(f"No image is tagged {name!r}, so it cannot be learnt.")
        elif not absent[:, label].any():
            doubts.append(
                f"{name!r} is in every image, so tags cannot show where it is. Its boxes are a guess from what "
                "stands out in the images. Add similar images without it."
            )
        elif len(company):
            other = min(company, key=lambda other: apart[other, label])
            risk = "may be on that, or on both" if apart[other, label] else "may be swapped or cover both"
            doubts.append(
                f"{name!r} always comes with {tags.classes[other]!r}, so its boxes {risk}. "
                "Add images that have one without the other."
            )
    return doubts


def count_doubts(tags: TagSet) -> list[str]:
    counts = zip(tags.classes, (tags.tags == PRESENT).sum(0), strict=True)
    few = [repr(name) for name, count in counts if 0 < count < _FEW_IMAGES]
    return [f"Fewer than {_FEW_IMAGES} images have {_some(few)}: too few to learn a class well."] if few else []


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)


def name_doubts(classes: list[str]) -> list[str]:
    """A sentence for each class whose name may be another's, misspelt. Names that differ in a number are not."""
    bare = [
        "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold())).removesuffix("s") or name
        for name in classes
    ]
    doubts, seen = [], dict[str, int]()
    for label, key in enumerate(bare):
        others = seen if len(classes) <= _MAX_COMPARED_CLASSES else ()
        close = [key] if key in seen else difflib.get_close_matches(key, others, 1, 0.85)
        if close and re.findall(r"\d+", close[0]) == re.findall(r"\d+", key):
            doubts.append(
                f"{classes[seen[close[0]]]!r} and {classes[label]!r} look alike, but count as two classes."
            )
        seen.setdefault(key, label)
    return doubts


def copy_doubts(tags: TagSet) -> list[str]:
    """A sentence about identical files with the same tags, and one about those whose tags contradict."""
    alike = [list(range(len(tags.paths)))]
    for key in (os.path.getsize, file_ends, file_digest):  # Each costs more, and has fewer files left to read.
        parts = defaultdict(list)
        for row in itertools.chain.from_iterable(alike):
            parts[key(tags.paths[row])].append(row)
        alike = [rows for rows in parts.values() if len(rows) > 1]
    groups = defaultdict(list)
    for rows in alike:
        contradict = (np.ptp(tags.tags[rows], axis=0) == PRESENT - ABSENT).any()
        groups["have different tags" if contradict else "count twice"].append(
            " = ".join(tags.names[row] for row in rows[:3])
        )
    return [f"Some images are duplicates, and {trouble}: {_some(names)}." for trouble, names in groups.items()]


def box_doubts(boxes: BoxSet) -> list[str]:
    """A sentence for each class whose best box fills most of the image in over half of its images."""
    filled: list[list[bool]] = [[] for _ in boxes.classes]
    for image in boxes.images:
        areas = image.area_shares()
        best = image.shares_of_best() == 1
        for label, area in dict(zip(image.labels[best], areas[best], strict=True)).items():
            filled[label].append(area > _SCENE_SHARE)
    return [
        f"The boxes of {name!r} cover the whole scene in {sum(flags)} of its {len(flags)} images. Unless those "
        "are close-ups, the scene has been taken for the object. Add images of the same scenes without it."
        for name, flags in zip(boxes.classes, filled, strict=True)
        if 2 * sum(flags) > len(flags)
    ]
