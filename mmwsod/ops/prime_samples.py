"""The maths of PISA (Cao et al., CVPR 2020): which samples decide AP, and their weights.

P is the positives of a whole batch. Boxes are the regressed ones, decoded. Results are float32.
"""

import torch
from torch import Tensor
from torchvision.ops import nms

from mmwsod.ops.ranks import hierarchical_ranks, interleave_groups
from mmwsod.ops.regions import paired_iou


def iou_importance(boxes: Tensor, targets: Tensor, objects: Tensor, labels: Tensor) -> Tensor:
    """IoU-HLR as (P,) importances: 1 for the best of each class, falling by 1 / the commonest class's count.

    Args:
        boxes: (P, 4), with P at least 1.
        targets: (P, 4) the box of each one's object.
        objects: (P,) that object's id, which no object of another image shares.
        labels: (P,) its class.
    """
    ranks = hierarchical_ranks(paired_iou(boxes.float(), targets.float()), objects, labels)
    most = ranks.max() + 1
    return (most - ranks) / most


def score_order(boxes: Tensor, scores: Tensor, count: int, iou_threshold: float) -> Tensor:
    """Score-HLR: the best ``count`` of one image's false alarms, from boxes (N, 4) and scores (N,).

    Each joins the cluster of the first NMS survivor that it overlaps by ``iou_threshold`` or more. The result
    has the best of every cluster, then the second best of every cluster, and so on.
    """
    boxes = boxes.float()
    leaders = nms(boxes, scores.float(), iou_threshold - 1e-7)  # NMS keeps a box whose IoU equals its threshold.
    if len(leaders) >= count or len(leaders) == len(boxes):
        return leaders[:count]
    overlaps = paired_iou(boxes[:, None], boxes.index_select(0, leaders))
    clusters = leaders.take(overlaps.clamp_(max=iou_threshold).max(1).indices)
    clusters.scatter_(0, leaders, leaders)  # A box of no area does not overlap itself.
    by_score = scores.argsort(descending=True, stable=True)
    return by_score.take(interleave_groups(clusters.take(by_score))[:count])


def score_importance(count: int, num_alarms: int, device: torch.device) -> Tensor:
    """(count,) for negatives in :func:`score_order`. Fillers after the alarms are as important as the last."""
    bound = max(count, num_alarms)
    falling = torch.arange(bound, bound - count, -1, dtype=torch.float32, device=device)
    return falling.clamp_(min=bound - num_alarms + 1).div_(bound)


def isr_weights(
    importance: Tensor, losses: Tensor, k: float, bias: float, label_weights: Tensor | None = None
) -> Tensor:
    """Importance-based sample reweighting: (N,) label weights that leave the summed loss as it was.

    The old weights multiply the new, so an ignored sample stays ignored. No gradient flows through the result.
    """
    losses, weights = losses.detach().float(), (bias + (1 - bias) * importance if bias else importance).pow(k)
    if label_weights is None:
        total = losses.sum()
    else:
        weights, total = weights * label_weights, (losses * label_weights).sum()
    return weights * total.div_((weights * losses).sum()).nan_to_num_(nan=1, posinf=1)


def carl_weights(scores: Tensor, k: float, bias: float) -> Tensor:
    """Classification-aware weights (P,) for box losses, with a mean of 1, from the true classes' scores.

    They pass gradients to the scores, which is how a poor box comes to lower its own score.
    """
    # In logs, so that scores which all round to 0 share equally.
    logs = (bias + (1 - bias) * scores.float()).clamp(min=1e-12).log()
    return len(scores) * (k * logs).softmax(0)
