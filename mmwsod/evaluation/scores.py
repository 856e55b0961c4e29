"""VOC AP, CorLoc and proposal recall, as shares from 0 to 1. IoU is on continuous boxes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.image_names import NameIndex
from mmwsod.formats.labels import BoxSet, ImageBoxes


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    corners = np.maximum(first[:, None, :2], second[:, :2]), np.minimum(first[:, None, 2:], second[:, 2:])
    return (corners[1] - corners[0]).clip(0).prod(2)


def pairwise_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = shared_areas(first, second)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (first, second)]
    return shared / np.maximum(areas[0][:, None] + areas[1] - shared, 1e-12)


def truth_for(names: Sequence[str], truth: BoxSet, source: str | Path) -> list[ImageBoxes]:
    """The truth of each named image."""
    index = NameIndex(truth.names, source)
    found: dict[int, str] = {}
    for name in names:
        if (position := index.find(name, any_folder=True)) is None:
            raise UserError(f"{source} has no truth for the image {name}.")
        if position in found:
            raise UserError(f"{found[position]} and {name} both match {truth.names[position]} in {source}.")
        found[position] = name
    return [truth.images[position] for position in found]


def align(found: BoxSet, truth: BoxSet, source: str | Path) -> tuple[BoxSet, BoxSet]:
    """Both sets over the images of ``found``, with one list of classes: the truth's, then any others."""
    labels = {name.casefold(): label for label, name in enumerate(truth.classes)}
    labels |= {name: label for label, name in enumerate(truth.classes)}
    extra = [name for name in found.classes if name.casefold() not in labels and name not in labels]
    if len(extra) == len(found.classes):
        raise UserError(f"{source} has none of the classes {', '.join(found.classes)}.")
    labels |= {name: label for label, name in enumerate(extra, len(truth.classes))}
    mapping = np.array([labels.get(name, labels.get(name.casefold())) for name in found.classes])
    images = [replace(image, labels=mapping[image.labels]) for image in found.images]
    classes = [*truth.classes, *extra]
    return BoxSet(classes, images), BoxSet(classes, truth_for(found.names, truth, source))


def _best_matches(found: ImageBoxes, truth: ImageBoxes) -> tuple[np.ndarray, np.ndarray]:
    """For each found box, its best IoU with an object of its class, and that object's index."""
    if not len(truth.boxes):
        return np.zeros(len(found.boxes)), np.zeros(len(found.boxes), np.int64)
    overlaps = pairwise_iou(found.boxes, truth.boxes) * (found.labels[:, None] == truth.labels)
    return overlaps.max(1), overlaps.argmax(1)


def average_precision(hits: np.ndarray, num_objects: int, eleven_points: bool = True) -> float:
    """From the outcomes of detections, best first: VOC07's 11-point AP, or the later area under the curve."""
    correct = np.cumsum(hits)
    recall, precision = correct / num_objects, correct / np.arange(1, len(hits) + 1)
    if eleven_points:
        return float(np.mean([precision[recall >= level / 10].max(initial=0) for level in range(11)]))
    return float((np.diff(recall, prepend=0) * np.maximum.accumulate(precision[::-1])[::-1]).sum())


class Outcomes(NamedTuple):
    """The found boxes, best first: their ``rows`` in the whole set, labels and hits. Each class's objects."""

    rows: np.ndarray
    labels: np.ndarray
    hits: np.ndarray
    counts: np.ndarray


def outcomes(found: BoxSet, truth: BoxSet, iou: float = 0.5) -> Outcomes:
    """On aligned sets. An ignored box, or a match with an ignored object, counts neither way."""
    ignored = np.concatenate([*(image.ignored for image in truth.images), [False]])
    true_labels = np.concatenate([image.labels for image in truth.images])
    starts = np.cumsum([0, *(len(image.boxes) for image in truth.images)])
    matches = map(_best_matches, found.images, truth.images)
    # Each box's object, numbered over the whole set, or -1.
    objects = np.concatenate(
        [np.where(o >= iou, start + i, -1) for (o, i), start in zip(matches, starts, strict=False)]
    )
    labels = np.concatenate([image.labels for image in found.images])
    order = np.argsort(-np.concatenate([image.scores for image in found.images]), kind="stable")
    order = order[~(ignored[objects] | np.concatenate([image.ignored for image in found.images]))[order]]
    objects, labels = objects[order], labels[order]
    hits = np.zeros(len(objects), bool)
    hits[np.unique(objects, return_index=True)[1]] = True
    hits &= objects >= 0
    return Outcomes(order, labels, hits, np.bincount(true_labels[~ignored[:-1]], minlength=len(truth.classes)))


def precision_and_recall(found: BoxSet, truth: BoxSet, iou: float = 0.5) -> tuple[float, float]:
    """Over all boxes and classes, on aligned sets."""
    *_, hits, counts = outcomes(found, truth, iou)
    return float(hits.mean()), float(hits.sum() / counts.sum())


def voc_ap(found: BoxSet, truth: BoxSet, iou: float = 0.5, eleven_points: bool = True) -> dict[str, float]:
    """AP for each class that has objects, on aligned sets."""
    _, labels, hits, counts = outcomes(found, truth, iou)
    return {
        name: average_precision(hits[labels == label], counts[label], eleven_points)
        for label, name in enumerate(truth.classes)
        if counts[label]
    }


def corloc(
    found: BoxSet, truth: BoxSet, iou: float = 0.5, strict: bool = False, count_difficult: bool = False
) -> dict[str, float]:
    """Per class, the share of its images whose best box for it hits one of its objects, on aligned sets.

    Args:
        found: The predictions. No box for a class is a miss.
        truth: The objects. A hit on a difficult one counts.
        iou: The overlap that is a hit.
        strict: Require more than ``iou``, as some published evaluators do.
        count_difficult: Also count images in which every object of the class is difficult.
    """
    hits, totals = np.zeros((2, len(truth.classes)))
    for image, objects in zip(found.images, truth.images, strict=True):
        overlaps = _best_matches(image, objects)[0]
        for label in np.unique(objects.labels[~objects.ignored | count_difficult]):
            totals[label] += 1
            if (mine := image.labels == label).any():
                best = overlaps[mine][image.scores[mine].argmax()]
                hits[label] += best > iou if strict else best >= iou
    return {name: float(hits[label] / totals[label]) for label, name in enumerate(truth.classes) if totals[label]}


def proposal_recall(
    proposals: Sequence[np.ndarray], truth: Sequence[ImageBoxes], ious: Sequence[float] = (0.5, 0.7)
) -> dict[float, float]:
    """At each IoU, the share of the objects, ignored ones apart, that some proposal covers."""
    pairs = zip(proposals, truth, strict=True)
    best = np.concatenate([pairwise_iou(it.boxes[~it.ignored], boxes).max(1, initial=0) for boxes, it in pairs])
    return {iou: float((best >= iou).mean()) for iou in ious}
