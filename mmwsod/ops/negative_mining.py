"""Negative mining (Siva et al., ECCV 2012): an image's object is what is least like the images without its tag."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area

from mmwsod.ops.neighbours import top_matches
from mmwsod.ops.regions import box_sums, scale_boxes

NORMALISATIONS = dict(none=0.0, root=0.5, l1=1.0)
_NEAREST_POSITIVES = 5
_RING_RATIO = 1.5
_TINY = 1e-9


def normalise_counts(histograms: Tensor, normalisation: str) -> Tensor:
    """Divide by a power of the total. Counting noise grows as its root, so ``root`` favours no size of box."""
    return histograms / histograms.sum(-1, keepdim=True).clamp(min=_TINY) ** NORMALISATIONS[normalisation]


def paper_scores(distances: Tensor, saliency: Tensor) -> Tensor:
    """(..., N) for an image's boxes, from their distances to the nearest negative."""
    return distances / distances.amax(-1, keepdim=True).clamp(min=_TINY) + saliency


def edge_density(edges: Tensor, boxes: Tensor) -> Tensor:
    """(N,) from 0 to 1: a map's edges (1, H, W) in each box's outer part, over its perimeter (Alexe et al.)."""
    whole, core = box_sums(edges, torch.cat([boxes, scale_boxes(boxes, 0.75)]))[0].chunk(2)
    density = (whole - core)[:, 0].clamp(min=0) / (boxes[:, 2:] - boxes[:, :2]).sum(1).clamp(min=_TINY)
    return density / density.amax().clamp(min=_TINY)


def evidence(table: Tensor, negatives: Tensor, positives: Tensor | None, k: int = 1) -> Tensor:
    """(K, N): how strongly each of N rows speaks for each of K classes, or NaN for a class with no negative.

    Args:
        table: (N, J) each row's best cosine with each reference image.
        negatives: (K, J) the images without the class. The result is the distance to them.
        positives: (K, J) other images with it. Given any, the result is instead how much nearer those are.
        k: How many negative images are averaged. More than 1 allows for missing tags.
    """
    negative = top_matches(table, k, negatives[:, None]).mean()
    distance = (2 - 2 * negative).clamp(min=0).sqrt()
    if positives is None:
        return distance
    contrast = top_matches(table, _NEAREST_POSITIVES, positives[:, None]).mean() - negative
    return torch.where(contrast.isnan(), distance, contrast)


def size_weighted(values: Tensor, area_shares: Tensor) -> Tensor:
    """Mean features make small boxes look unusual, so a larger box gains, whatever its value's sign."""
    factor = area_shares.clamp(min=_TINY) ** 0.25
    return torch.where(values < 0, values / factor, values * factor)


def mean_features(maps: Tensor, boxes: Tensor) -> Tensor:
    """(N, D) unit vectors, for boxes in cell units."""
    return functional.normalize(box_sums(maps, boxes)[0], dim=1)


def ring_features(maps: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """As :func:`mean_features`, for what surrounds each box, and whether the image has anything there."""
    sums, areas = (
        values.chunk(2) for values in box_sums(maps, torch.cat([scale_boxes(boxes, _RING_RATIO), boxes]))
    )
    return functional.normalize(sums[0] - sums[1], dim=1), (areas[0] - areas[1])[:, 0] > 0.1


def ring_contrast(inside: Tensor, around: Tensor, has_ring: Tensor, weight: float) -> Tensor:
    """(K, N). A box with no ring gets the median of the image's rings."""
    rings = around.masked_fill(~has_ring, torch.nan)
    return inside - weight * torch.where(has_ring, around, rings.nanmedian(1, keepdim=True).values.nan_to_num())


def standardise(scores: Tensor) -> Tensor:
    """Along the last axis. Equal scores give 0."""
    return (scores - scores.mean(-1, keepdim=True)) / scores.std(-1, keepdim=True, correction=0).clamp(min=1e-6)


def blend_ranks(scores: Tensor, others: Tensor, weight: float) -> Tensor:
    """Each row of ``scores``, dealt out again in the order of a blend with ``others``. So its range stays."""
    order = standardise(scores).lerp(standardise(others), weight).argsort(dim=1, stable=True)
    return scores.scatter(1, order, scores.sort(1).values)


def best_first(scores: Tensor, boxes: Tensor) -> Tensor:
    """The order (K, N) of the boxes by their ``scores``. Ties go to the larger box."""
    by_size = box_area(boxes).argsort(descending=True, stable=True)
    return by_size[scores[:, by_size].argsort(dim=1, descending=True, stable=True)]
