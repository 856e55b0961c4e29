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
    # NMS keeps a box whose IoU equals its threshold.
    just_below = torch.tensor(iou_threshold).nextafter(torch.tensor(-1.0)).item()
    leaders = nms(boxes, scores.float(), just_below)
    if len(leaders) >= count:
        return leaders[:count]
    overlaps = paired_iou(boxes[:, None], boxes[leaders])
    clusters = leaders[overlaps.clamp_(max=iou_threshold).argmax(1)]
    clusters[leaders] = leaders  # A box of no area does not overlap itself.
    by_score = scores.argsort(descending=True, stable=True)
    return by_score[interleave_groups(clusters[by_score])[:count]]


def score_importance(count: int, num_alarms: int, device: torch.device) -> Tensor:
    """(count,) for negatives in :func:`score_order`. Fillers after the alarms are as important as the last."""
    bound = max(count, num_alarms)
    return (bound - torch.arange(count, device=device).clamp(max=num_alarms - 1)) / bound


def isr_weights(
    importance: Tensor, losses: Tensor, k: float, bias: float, label_weights: Tensor | float = 1.0
) -> Tensor:
    """Importance-based sample reweighting: (N,) label weights that leave the summed loss as it was.

    The old weights multiply the new, so an ignored sample stays ignored. No gradient flows through the result.
    """
    losses = losses.detach().float() * label_weights
    shaped = (bias + (1 - bias) * importance).pow(k)
    new_total = (shaped * losses).sum()
    return shaped * label_weights * torch.where(new_total > 0, losses.sum() / new_total, 1)


def carl_weights(scores: Tensor, k: float, bias: float) -> Tensor:
    """Classification-aware weights (P,) for box losses, with a mean of 1, from the true classes' scores.

    They pass gradients to the scores, which is how a poor box comes to lower its own score.
    """
    # In logs, so that scores which all round to 0 share equally.
    logs = (bias + (1 - bias) * scores.float()).clamp(min=1e-12).log()
    return len(scores) * (k * logs).softmax(0)
