"""From a score per box and class to a short list of detections."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_iou

from mmwsod.ops.instances import containment

# Bounds the cost of NMS when a model is unsure and nearly every score passes the threshold.
_MAX_CANDIDATES = 4000
_MAX_VOTERS = 1000
_ENOUGH_VOTES = 8
NESTED_PENALTY = 0.7
_TINY = 1e-30


def select_detections(
    boxes: Tensor,
    scores: Tensor,
    score_thr: float,
    iou_threshold: float,
    max_per_img: int,
    present: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Threshold and NMS per class over ``scores`` (N, C). Returns boxes, scores and labels, best first.

    Given the classes ``present``, only those are returned, and each one's best box is kept whatever its score.
    """
    classes = torch.arange(scores.shape[1], device=scores.device) if present is None else present
    scores = scores[:, classes]
    priority = scores.masked_fill(scores < score_thr, -torch.inf)
    if present is not None:
        priority.scatter_(0, scores.argmax(0, keepdim=True), torch.inf)
        max_per_img = max(max_per_img, len(present))
    priority, flat = priority.flatten().sort(descending=True, stable=True)
    flat = flat[priority > -torch.inf][:_MAX_CANDIDATES]
    rows, columns = flat // max(1, len(classes)), flat % max(1, len(classes))
    ranks = -torch.arange(len(flat), dtype=boxes.dtype, device=boxes.device)
    kept = batched_nms(boxes[rows], ranks, columns, iou_threshold)[:max_per_img]
    kept = kept[scores[rows[kept], columns[kept]].argsort(descending=True, stable=True)]
    return boxes[rows[kept]], scores[rows[kept], columns[kept]], classes[columns[kept]]


def proposal_votes(found: Tensor, values: Tensor, boxes: Tensor, scores: Tensor, min_iou: float) -> Tensor:
    """(K, N): how much each of ``boxes`` (N, 4) counts for each of those ``found`` (K, 4), which score ``values``.

    ``scores`` (K, N) are those of ``boxes`` for each one's class, and weigh as their cubes. A proposal that scores
    higher belongs to a better detection, and has no vote.
    """
    shares = (scores / values[:, None].clamp(min=_TINY)).clamp(min=0)
    return torch.where((box_iou(found, boxes) > min_iou) & (shares <= 1), shares**3, 0)


def rescored(found: Tensor, values: Tensor, labels: Tensor, best: Tensor, votes: Tensor) -> Tensor:
    """``values`` (K,), in falling order, lowered for detections that are probably parts, groups or strays.

    The factors are a detection's share of the ``best`` score (K,) of its class, the sum of its ``votes`` (K, N) up
    to a limit, and the penalty for lying inside or around a better one.
    """
    support = (votes.sum(1) / _ENOUGH_VOTES).clamp(max=1).pow(0.4)
    return values * (values / best.clamp(min=_TINY)).clamp(min=0) * support * _apartness(found, labels)


def _apartness(boxes: Tensor, labels: Tensor, penalty: float = NESTED_PENALTY) -> Tensor:
    """(K,): from 1 down to 1 - ``penalty`` for a box that lies inside or around an earlier one of its class."""
    nested = (containment(boxes).square() * (labels[:, None] == labels)).triu(1)
    return 1 - penalty * nested.amax(0)


def vote_detections(
    boxes: Tensor,
    scores: Tensor,
    score_thr: float,
    iou_threshold: float,
    max_per_img: int,
    vote_iou: float | None = None,
    nested_penalty: float = NESTED_PENALTY,
) -> tuple[Tensor, Tensor, Tensor]:
    """As :func:`select_detections`, for a dense head, whose many boxes on one object each err a little.

    A box that NMS keeps becomes the mean of those that overlap it by more than ``vote_iou``, or else
    ``iou_threshold``, weighted by their squared scores. It then loses up to ``nested_penalty`` of its score for
    lying inside or around a better box of its class.
    """
    values, flat = scores.flatten().topk(min(_MAX_VOTERS, scores.numel()))
    values, flat = values[values >= score_thr], flat[values >= score_thr]
    voters, labels = boxes[flat // scores.shape[1]], flat % scores.shape[1]
    if not len(voters):
        return voters, values, labels
    kept = batched_nms(voters, values, labels, iou_threshold)[:max_per_img]
    min_iou = iou_threshold if vote_iou is None else vote_iou
    votes = (box_iou(voters[kept], voters) > min_iou) & (labels[kept, None] == labels)
    votes[torch.arange(len(kept), device=kept.device), kept] = True
    weights = votes * values.square().clamp(min=1e-20)
    boxes, labels = weights @ voters / weights.sum(1, keepdim=True), labels[kept]
    values, order = (values[kept] * _apartness(boxes, labels, nested_penalty)).sort(descending=True)
    return boxes[order], values, labels[order]
