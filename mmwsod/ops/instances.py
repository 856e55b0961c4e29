"""From scored candidates to the instances of each class."""

import torch
from torch import Tensor
from torchvision.ops import box_area, box_iou

from mmwsod.ops.pseudo_labels import Anchors
from mmwsod.ops.regions import mean_boxes

_TINY = 1e-9
# Each round settles one more link in a chain of overlapping boxes. Real chains are shorter than this.
_ROUNDS = 8


def containment(boxes: Tensor) -> Tensor:
    """(N, N): the share of the smaller of two boxes that lies in the other."""
    sides = torch.minimum(boxes[:, None, 2:], boxes[:, 2:]) - torch.maximum(boxes[:, None, :2], boxes[:, :2])
    areas = box_area(boxes)
    return sides.clamp(min=0).prod(2) / torch.minimum(areas[:, None], areas).clamp(min=_TINY)


def mine_instances(
    boxes: Tensor,
    scores: Tensor,
    present: Tensor,
    min_share: float,
    max_iou: float,
    max_inside: float,
    max_boxes: int,
) -> Anchors:
    """Greedy suppression for each of the ``present`` classes of ``scores`` (N, C). See ``InstanceMiner``."""
    values, order = scores[:, present].T.sort(dim=1, descending=True, stable=True)
    values, order = values[:, :max_boxes], order[:, :max_boxes]
    clashes = torch.stack(
        [((box_iou(top, top) > max_iou) | (containment(top) > max_inside)).triu(1) for top in boxes[order]]
    )
    taken = eligible = (values >= min_share * values[:, :1]) & (values > 0)
    eligible[:, 0] = True
    for _ in range(_ROUNDS):
        taken = eligible & ~(clashes & taken[:, :, None]).any(1)
    return Anchors(order.flatten(), present.repeat_interleave(order.shape[1]), values.flatten(), taken.flatten())


def snap_boxes(boxes: Tensor, candidates: Tensor, merits: Tensor) -> tuple[Tensor, Tensor]:
    """Pull a detector's ``boxes`` (N, 4) toward the ``candidates`` (M, 4) that they overlap.

    A detector knows what one instance looks like, and candidates know where edges are. Trained on its own
    boxes alone, it drifts. ``merits`` (N, M) is each candidate's score for each box's class, at most 1.

    Returns:
        The boxes, moved 80% of the way to the mean of the candidates with an IoU above 0.4, and a factor
        (N,) for their scores that is small where no good candidate agrees.
    """
    overlaps = box_iou(boxes, candidates).nan_to_num()
    weights = (overlaps > 0.4) * (overlaps * merits).square()
    targets = mean_boxes(weights, candidates, boxes)
    return boxes.lerp(targets, 0.8), ((overlaps.square() * merits).amax(1) + 0.02).clamp(max=1).pow(0.4)
