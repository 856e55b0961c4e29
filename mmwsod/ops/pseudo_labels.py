"""From box scores and tags to labels for a detector branch. Shapes never depend on values, so nothing syncs."""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import box_iou


class Anchors(NamedTuple):
    """A boxes taken for objects: their indices, classes and scores. Those not ``valid`` are padding."""

    indices: Tensor
    labels: Tensor
    scores: Tensor
    valid: Tensor


def best_boxes(scores: Tensor, present: Tensor) -> Anchors:
    """The best box of ``scores`` (N, C) for each of the ``present`` classes."""
    indices = scores[:, present].argmax(0)
    return Anchors(indices, present, scores[indices, present], torch.ones_like(present, dtype=torch.bool))


def mist_boxes(boxes: Tensor, scores: Tensor, present: Tensor, share: float, max_iou: float) -> Anchors:
    """MIST (Ren et al., CVPR 2020): of each class's best ``share`` of boxes, those apart from all better ones."""
    count = max(1, int(share * len(boxes)))
    order = scores[:, present].T.argsort(dim=1, descending=True, stable=True)[:, :count]
    crowded = torch.stack([(box_iou(top, top) >= max_iou).triu(1).any(0) for top in boxes[order]])
    indices, labels = order.flatten(), present.repeat_interleave(count)
    return Anchors(indices, labels, scores[indices, labels], ~crowded.flatten())


def nearest_anchors(boxes: Tensor, anchors: Anchors) -> tuple[Tensor, Tensor]:
    """Each box's largest IoU with an anchor, and which anchor that is."""
    return box_iou(boxes, boxes[anchors.indices]).masked_fill(~anchors.valid, -1).max(1)


def split_by_overlap(
    overlaps: Tensor, foreground_iou: float, background_iou: tuple[float, float]
) -> tuple[Tensor, Tensor]:
    """Masks of the foreground and of the background, ``low <= IoU < high``. The rest is ignored.

    If that leaves no background, the lower bound is dropped.
    """
    low, high = background_iou
    distant = overlaps < high
    background = distant & (overlaps >= low)
    return overlaps >= foreground_iou, torch.where(background.any(), background, distant)


def sample_mask(mask: Tensor, limit: int) -> Tensor:
    """At most ``limit`` of the true entries of ``mask``, chosen uniformly."""
    keys = torch.rand(len(mask), device=mask.device).masked_fill(~mask, -1)
    chosen = keys.topk(min(limit, len(mask)), sorted=False).indices
    return mask & torch.zeros_like(mask).index_fill_(0, chosen, True)
