"""Which priors lie in the safe zone: the boxes that may or may not be objects."""

import torch
from torch import Tensor
from torchvision.ops import box_area


def boxes_in_zone(boxes: Tensor, zones: Tensor, threshold: float = 0.5, measure: str = "iof") -> Tensor:
    """(N,): whether each of ``boxes`` (N, 4) overlaps one of ``zones`` (Z, 4) by more than ``threshold``.

    The overlap is a share of the box's own area (``iof``) or of the union (``iou``).
    """
    boxes, zones = boxes.float(), zones.float()
    sides = torch.minimum(boxes[:, None, 2:], zones[:, 2:]) - torch.maximum(boxes[:, None, :2], zones[:, :2])
    shared, whole = sides.clamp(min=0).prod(2), box_area(boxes)[:, None]
    if measure == "iou":
        whole = whole + box_area(zones) - shared
    return (shared > threshold * whole).any(1)


def points_in_zone(points: Tensor, zones: Tensor) -> Tensor:
    """(..., P): whether each of ``points`` (P, 2) is inside one of ``zones`` (..., Z, 4). An edge is outside."""
    zones = zones[..., None, :]
    return ((points > zones[..., :2]) & (points < zones[..., 2:])).all(-1).any(-2)
