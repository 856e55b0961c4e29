"""From a score per box and class to a short list of detections."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms

# Bounds the cost of NMS when a model is unsure and nearly every score passes the threshold.
_MAX_CANDIDATES = 4000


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
