"""Signs, which need no truth, that tags have not located a class."""

import numpy as np

from mmwsod.formats.labels import ABSENT, PRESENT, BoxSet, TagSet

_SCENE_SHARE = 0.8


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
