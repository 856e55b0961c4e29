"""What kind of mistake each wrong box is."""

import numpy as np

from mmwsod.evaluation.scores import outcomes, pairwise_iou, shared_areas
from mmwsod.formats.labels import BoxSet, ImageBoxes

KINDS = "right", "part", "too large", "merged", "wrong class", "repeated", "misplaced", "background", "missed"
_INSIDE = 0.7


def count_mistakes(found: BoxSet, truth: BoxSet) -> np.ndarray:
    """(classes, KINDS), on aligned sets. All but the last count boxes, and that counts objects."""
    rows, labels, hits, objects = outcomes(found, truth)
    kinds = np.concatenate(list(map(_kinds_if_wrong, found.images, truth.images)))[rows]
    counts = np.zeros((len(truth.classes), len(KINDS)), int)
    np.add.at(counts, (labels, np.where(hits, 0, kinds)), 1)
    counts[:, -1] = objects - counts[:, 0]
    return counts


def _kinds_if_wrong(found: ImageBoxes, truth: ImageBoxes) -> np.ndarray:
    same, shared = found.labels[:, None] == truth.labels, shared_areas(found.boxes, truth.boxes)
    overlaps = pairwise_iou(found.boxes, truth.boxes)
    held = (same & (shared > _INSIDE * truth.areas())).sum(1)
    causes = {
        "repeated": (same & (overlaps >= 0.5)).any(1),
        "wrong class": (overlaps >= 0.5).any(1),
        "merged": held > 1,
        "part": (same & (shared > _INSIDE * found.areas()[:, None])).any(1),
        "too large": held == 1,
        "misplaced": (same & (overlaps > 0.1)).any(1),
    }
    return np.select(list(causes.values()), list(map(KINDS.index, causes)), KINDS.index("background"))
