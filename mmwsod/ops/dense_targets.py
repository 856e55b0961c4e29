"""What each cell of a dense head should predict, for a whole batch at once."""

from typing import NamedTuple

import torch
from torch import Tensor

from mmwsod.ops.regions import paired_iou

_SPREAD = 0.35


class CellTargets(NamedTuple):
    """Each is (B, P): a cell's object, its target score, and the weights of its class and box losses."""

    owners: Tensor
    quality: Tensor
    class_weights: Tensor
    box_weights: Tensor


def assign_cells(centres: Tensor, predicted: Tensor, boxes: Tensor, weights: Tensor) -> CellTargets:
    """Share out the cells among objects. All boxes are in cell units.

    Every cell inside a box learns that box, which takes far fewer steps than learning from a chosen few. Its
    claim is a Gaussian about the box's centre times its own prediction's squared IoU, scaled so that each
    object's best claim is 1. The highest claim wins, small objects first. The target score is the claim times the
    object's best IoU. An object's total weight grows only as the fourth root of its cells.

    Args:
        centres: (P, 2) cell centres.
        predicted: (B, P, 4) the cells' boxes.
        boxes: (B, G, 4) objects.
        weights: (B, G) trust in each object. Padding has 0.
    """
    sides = (boxes[..., 2:] - boxes[..., :2]).clamp(min=1.01)  # So that each holds a cell's centre.
    middles = (boxes[..., :2] + boxes[..., 2:]) / 2
    x, y = ((centres[:, axis] - middles[..., axis, None]) / sides[..., axis, None] for axis in (0, 1))
    inside = (x.abs() <= 0.5) & (y.abs() <= 0.5) & (weights > 0)[..., None]
    overlaps = paired_iou(boxes[:, :, None], predicted[:, None])
    claims = ((x.square() + y.square()) / (-2 * _SPREAD**2)).exp() * inside * (overlaps + 0.01).square()
    claims = claims / claims.amax(2, keepdim=True).clamp(min=1e-12)
    owners = (claims * (1 + 0.3 * sides.prod(2, keepdim=True).rsqrt())).argmax(1)
    won = torch.zeros_like(claims).scatter_(1, owners[:, None], 1) * claims
    claim = won.sum(1)
    per_cell = (weights * won.sum(2).clamp(min=1e-3).pow(-0.75)).gather(1, owners)
    quality = claim * overlaps.amax(2).gather(1, owners)
    return CellTargets(owners, quality, (3 * per_cell).clamp(max=3) * (claim > 0), claim * per_cell)
