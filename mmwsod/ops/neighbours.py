"""Nearest neighbours in blocks, so that memory does not grow with the number of references."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from mmwsod.ops.precision import full_precision

_PAIRS_PER_BLOCK = 2**21


class Matches(NamedTuple):
    """Both (..., Q, k), best first. Where too few references are allowed, ``similarities`` is -inf."""

    similarities: Tensor
    indices: Tensor

    def mean(self) -> Tensor:
        """(..., Q): of the similarities that there are, or NaN."""
        return self.similarities.nan_to_num(neginf=torch.nan).nanmean(-1)


def nearest(queries: Tensor, references: Tensor, k: int, allowed: Tensor | None = None) -> Matches:
    """The ``k`` references with the largest dot product for each query, or all of them if there are fewer.

    Args:
        queries: (Q, D). The references are compared in their type.
        references: (J, D), or (J, R, D) for groups, such as an image's boxes, which count by their best row.
        k: How many to return.
        allowed: (..., Q or 1, J): which references may match. Each leading index is a search of its own, and
            all share one pass.
    """
    best, start = None, 0
    for table in _blocks(queries, references, l1=False):
        end = start + table.shape[1]
        found = top_matches(table, k, None if allowed is None else allowed[..., start:end])
        best, start = merge_matches(best, Matches(found.similarities, found.indices + start), k), end
    assert best is not None
    return best


def similarity_table(queries: Tensor, references: Tensor, l1: bool = False) -> Tensor:
    """(Q, J), where :func:`nearest` would need too many masks. With ``l1``, minus the L1 distances."""
    return torch.cat(list(_blocks(queries, references, l1)), 1)


def top_matches(table: Tensor, k: int, allowed: Tensor | None = None) -> Matches:
    if allowed is not None:
        table = torch.where(allowed, table, -torch.inf)
    return Matches(*table.topk(min(k, table.shape[-1])))


def merge_matches(first: Matches | None, second: Matches, k: int) -> Matches:
    """The best ``k`` of both."""
    if first is None:
        return second
    similarities, indices = (torch.cat(pair, -1) for pair in zip(first, second, strict=True))
    values, places = top_matches(similarities, k)
    return Matches(values, indices.gather(-1, places))


def _blocks(queries: Tensor, references: Tensor, l1: bool) -> Iterator[Tensor]:
    groups = references if references.ndim == 3 else references[:, None]
    for block in groups.split(max(1, _PAIRS_PER_BLOCK // max(1, len(queries) * groups.shape[1]))):
        rows = block.flatten(0, 1).to(queries)
        with full_precision(queries.device):
            # References first, since a CPU takes a maximum faster across rows than along them.
            table = -_l1_distances(rows, queries) if l1 else rows @ queries.T
        yield table.unflatten(0, block.shape[:2]).amax(1).T.float()


def _l1_distances(first: Tensor, second: Tensor) -> Tensor:
    if first.device.type != "cpu":
        return torch.cdist(first, second, p=1)
    from mmwsod.ops.l1_kernel import l1_distances  # numba takes a second to load.

    return torch.from_numpy(l1_distances(first.contiguous().numpy(), second.contiguous().numpy()))
