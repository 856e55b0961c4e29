"""Pooling a feature map over boxes and the rings around them."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def cell_centres(height: int, width: int, device: torch.device | None = None) -> Tensor:
    """x, y of each cell of a grid, row by row: (H W, 2) in cell units."""
    columns, rows = (torch.arange(size, device=device) + 0.5 for size in (width, height))
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2).flatten(0, 1)


def mean_boxes(weights: Tensor, boxes: Tensor, otherwise: Tensor) -> Tensor:
    """A mean of ``boxes`` (N, 4) for each row of ``weights`` (K, N), or ``otherwise`` for a row of zeros."""
    total = weights.sum(1, keepdim=True)
    return torch.where(total > 1e-9, weights @ boxes / total.clamp(min=1e-9), otherwise)


def scale_boxes(boxes: Tensor, factor: float) -> Tensor:
    """Scale about each box's centre, without clipping."""
    margins = (boxes[:, 2:] - boxes[:, :2]) * ((factor - 1) / 2)
    return torch.cat([boxes[:, :2] - margins, boxes[:, 2:] + margins], 1)


def clip_boxes(boxes: Tensor, height: float, width: float) -> Tensor:
    return torch.stack([boxes[:, 0::2].clamp(0, width), boxes[:, 1::2].clamp(0, height)], 2).flatten(1)


def ring_mask(size: int, ratio: float) -> Tensor:
    """(size, size): 0 for the bins wholly inside a central hole of 1 / ``ratio`` of the side, else 1."""
    first = math.ceil(size * (1 - 1 / ratio) / 2)
    mask = torch.ones(size, size)
    mask[first : size - first, first : size - first] = 0
    return mask


def box_sums(maps: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Exact sums (N, D) of ``maps`` (D, H, W) over boxes in cell units, and the areas (N, 1) summed.

    A cell that a box covers in part counts in part. The cost does not depend on the boxes' size.
    """
    channels, height, width = maps.shape
    integral = functional.pad(maps.permute(1, 2, 0).cumsum(0).cumsum(1), (0, 0, 1, 0, 1, 0))
    boxes = clip_boxes(boxes, height, width)
    columns, column_weights = _edge_taps(boxes[:, 0::2], width)
    rows, row_weights = _edge_taps(boxes[:, 1::2], height)
    sums = functional.embedding_bag(
        (rows[:, :, None] * (width + 1) + columns[:, None]).flatten(1),
        integral.reshape(-1, channels),
        per_sample_weights=(row_weights[:, :, None] * column_weights[:, None]).flatten(1),
        mode="sum",
    )
    return sums, (boxes[:, 2:] - boxes[:, :2]).prod(1, keepdim=True)


def _edge_taps(edges: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Four indices and weights that interpolate integral[end] - integral[start], for ``edges`` (N, 2)."""
    below = edges.long().clamp(0, size - 1)
    fractions = edges - below
    weights = torch.stack([1 - fractions, fractions], 2)
    weights[:, 0] *= -1
    return torch.stack([below, below + 1], 2).flatten(1), weights.flatten(1)


def paired_iou(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of boxes (..., 4) that broadcast against each other."""
    # A CPU vectorises only contiguous coordinates.
    (x1, y1, x2, y2), (u1, v1, u2, v2) = (boxes.movedim(-1, 0).contiguous().unbind() for boxes in (first, second))
    shared = x2.minimum(u2).sub_(x1.maximum(u1)).relu_() * y2.minimum(v2).sub_(y1.maximum(v1)).relu_()
    return shared / ((x2 - x1) * (y2 - y1) + (u2 - u1) * (v2 - v1)).sub_(shared).add_(1e-6)
