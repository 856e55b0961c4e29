"""C-MIL's partition of boxes into subsets of overlapping ones (Wan et al., CVPR 2019).

A partition gives each box the index of its subset's head, the member that ranks best.
"""

import numba
import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_iou


@torch.no_grad()
def partition(
    boxes: Tensor,
    scores: Tensor,
    min_iou: float,
    join_all: bool = False,
    top: int | None = None,
    window: int | None = None,
) -> Tensor:
    """Partition ``boxes`` once for each of the R rankings in ``scores`` (N, R). Returns heads (N, R).

    The best free box opens a subset, and free boxes join it in rank order if their IoU is at least
    ``min_iou`` with the head or, with ``join_all``, with every member so far. Only the ``top`` best
    boxes merge at all, and a subset spans at most ``window`` ranks.
    """
    count, rankings = scores.shape
    heads = torch.arange(count, device=boxes.device)[:, None].repeat(1, rankings)
    if min_iou >= 1:  # Sources drop duplicates, so nothing can merge.
        return heads
    order = scores.argsort(dim=0, descending=True, stable=True)[:top]
    # The rule is sequential, so it runs on the host, from the smallest matrix that it needs.
    if rankings == 1:
        candidates, rows = boxes[order[:, 0]], np.arange(len(order))[None]
    else:
        candidates, rows = boxes, order.T.contiguous().cpu().numpy()
    close = (box_iou(candidates, candidates) >= min_iou).cpu().numpy()
    head_ranks = torch.from_numpy(_head_ranks(close, rows, join_all, window or count)).T.to(boxes.device)
    return heads.scatter_(0, order, order.gather(0, head_ranks))


@numba.njit(cache=True, nogil=True)
def _head_ranks(close: np.ndarray, orders: np.ndarray, join_all: bool, window: int) -> np.ndarray:
    head_ranks = np.full(orders.shape, -1, np.int64)
    members = np.empty(orders.shape[1], np.int64)
    for ranking in range(len(orders)):
        order, heads = orders[ranking], head_ranks[ranking]
        for head in range(len(order)):
            if heads[head] >= 0:
                continue
            heads[head], members[0], size = head, order[head], 1
            for rank in range(head + 1, min(head + window, len(order))):
                if heads[rank] >= 0:
                    continue
                for member in range(size if join_all else 1):
                    if not close[members[member], order[rank]]:
                        break
                else:
                    heads[rank], members[size] = head, order[rank]
                    size += 1
    return head_ranks


def subset_means(values: Tensor, heads: Tensor) -> Tensor:
    """For each box, the mean of ``values`` (N, C) over its subset. ``heads`` is (N, C) or (N, 1)."""
    heads = heads.expand_as(values)
    sums = torch.zeros_like(values).scatter_add(0, heads, values)
    sizes = torch.zeros_like(values).scatter_add_(0, heads, torch.ones_like(values))
    return sums.gather(0, heads) / sizes.gather(0, heads)


def only_heads(values: Tensor, heads: Tensor) -> Tensor:
    """``values`` with -inf for all but the heads, so that a maximum or softmax counts each subset once."""
    is_head = heads == torch.arange(len(heads), device=heads.device)[:, None]
    return values.masked_fill(~is_head, -torch.inf)
