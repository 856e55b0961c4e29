"""VOC AP, CorLoc and proposal recall, as shares from 0 to 1. IoU is on continuous boxes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.image_names import NameIndex
from mmwsod.formats.labels import BoxSet, ImageBoxes

_SIDES: tuple[Literal["left"], Literal["right"]] = "left", "right"


def _shared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    return sides.clip(0).prod(-1)


def _iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared, areas = _shared(first, second), [(one[..., 2:] - one[..., :2]).prod(-1) for one in (first, second)]
    return shared / np.maximum(areas[0] + areas[1] - shared, 1e-12)


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _shared(first[:, None], second)


def pairwise_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _iou(first[:, None], second)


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


class _Rows(NamedTuple):
    """All the boxes of a set. Those of one image and class have the same ``groups``."""

    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    ignored: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, whole: BoxSet) -> "_Rows":
        columns = ((image.boxes, image.labels, image.scores, image.ignored) for image in whole.images)
        boxes, labels, scores, ignored = map(np.concatenate, zip(*columns, strict=True))
        images = np.repeat(np.arange(len(whole.images)), [len(image.labels) for image in whole.images])
        return cls(boxes, labels, scores, ignored, images * len(whole.classes) + labels)


def _firsts(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The place of each group's largest value. Of equal ones, the first."""
    order = np.lexsort((-values, groups))
    return order[np.diff(groups[order], prepend=-1) != 0]


def _best_matches(found: _Rows, truth: _Rows) -> tuple[np.ndarray, np.ndarray]:
    """For each found box, its best IoU with an object of its image and class, and that object's row, or -1."""
    order = np.argsort(truth.groups, kind="stable")
    starts, ends = (np.searchsorted(truth.groups[order], found.groups, side) for side in _SIDES)
    rows = np.repeat(np.arange(len(starts)), ends - starts)
    objects = order[np.arange(len(rows)) + (ends - (ends - starts).cumsum())[rows]]
    best = _firsts(rows, paired := _iou(found.boxes[rows], truth.boxes[objects]))
    overlaps, matches = np.zeros(len(starts)), np.full(len(starts), -1)
    overlaps[rows[best]], matches[rows[best]] = paired[best], objects[best]
    return overlaps, matches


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
    boxes, objects = _Rows.of(found), _Rows.of(truth)
    overlaps, matches = _best_matches(boxes, objects)
    matches[overlaps < iou] = -1
    order = np.argsort(-boxes.scores, kind="stable")
    order = order[~(np.append(objects.ignored, False)[matches] | boxes.ignored)[order]]
    hits = np.zeros(len(order), bool)
    hits[np.unique(matches[order], return_index=True)[1]] = True
    counts = np.bincount(objects.labels[~objects.ignored], minlength=len(truth.classes))
    return Outcomes(order, boxes.labels[order], hits & (matches[order] >= 0), counts)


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
    boxes, objects, count = _Rows.of(found), _Rows.of(truth), len(truth.classes)
    counted = np.unique(objects.groups[~objects.ignored | count_difficult])
    rows = np.flatnonzero(np.isin(boxes.groups, counted))
    rows = rows[_firsts(boxes.groups[rows], boxes.scores[rows])]
    overlaps = _best_matches(_Rows(*(column[rows] for column in boxes)), objects)[0]
    hits = np.bincount(boxes.labels[rows], overlaps > iou if strict else overlaps >= iou, count)
    totals = np.bincount(counted % count, minlength=count)
    return {name: float(hits[label] / totals[label]) for label, name in enumerate(truth.classes) if totals[label]}


def proposal_recall(
    proposals: Sequence[np.ndarray], truth: Sequence[ImageBoxes], ious: Sequence[float] = (0.5, 0.7)
) -> dict[float, float]:
    """At each IoU, the share of the objects, ignored ones apart, that some proposal covers."""
    pairs = zip(proposals, truth, strict=True)
    best = np.concatenate([pairwise_iou(it.boxes[~it.ignored], boxes).max(1, initial=0) for boxes, it in pairs])
    return {iou: float((best >= iou).mean()) for iou in ious}
