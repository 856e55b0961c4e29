"""Nearest neighbours in blocks, so that memory does not grow with the number of references."""

from typing import NamedTuple

import torch
from torch import Tensor

from mmwsod.ops.precision import full_precision

_PAIRS_PER_BLOCK = 2**22


class Matches(NamedTuple):
    """Both (..., Q, k), best first. Where too few references are allowed, ``similarities`` is -inf."""

    similarities: Tensor
    indices: Tensor


def nearest(
    queries: Tensor, references: Tensor, k: int, allowed: Tensor | None = None, l1: bool = False
) -> Matches:
    """The ``k`` references most like each query, or all of them if there are fewer.

    Args:
        queries: (Q, D). The references are compared in their type.
        references: (J, D), or (J, R, D) for groups, such as an image's boxes, which count by their best row.
        k: How many to return.
        allowed: (..., Q or 1, J): which references may match. Each leading index is a search of its own, and
            all share one pass.
        l1: Minus the L1 distance, in place of the dot product.
    """
    groups = references if references.ndim == 3 else references[:, None]
    step, best = max(1, _PAIRS_PER_BLOCK // max(1, len(queries) * groups.shape[1])), None
    with full_precision(queries.device):
        for start in range(0, max(1, len(groups)), step):
            rows = groups[start : start + step].flatten(0, 1).to(queries)
            # References first, since a CPU takes a maximum faster across rows than along them.
            table = -torch.cdist(rows, queries, p=1) if l1 else rows @ queries.T
            table = table.unflatten(0, (-1, groups.shape[1])).amax(1).T.float()
            if allowed is not None:
                table = torch.where(allowed[..., start : start + step], table, -torch.inf)
            values, indices = table.topk(min(k, table.shape[-1]))
            best = merge_matches(best, Matches(values, indices + start), k)
    assert best is not None
    return best


def merge_matches(first: Matches | None, second: Matches, k: int) -> Matches:
    """The best ``k`` of both."""
    if first is None:
        return second
    similarities, indices = (torch.cat(pair, -1) for pair in zip(first, second, strict=True))
    values, places = similarities.topk(min(k, similarities.shape[-1]))
    return Matches(values, indices.gather(-1, places))
