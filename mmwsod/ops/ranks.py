"""Ranking within groups by stable sorts, with no loop and no host-device sync."""

import torch
from torch import Tensor


def places_within(groups: Tensor) -> Tensor:
    """For (N,) group ids, how many earlier items have the same id."""
    ordered, order = groups.sort(stable=True)
    places = torch.arange(len(groups), device=groups.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(places).scatter_(0, order, places)


def interleave_groups(groups: Tensor) -> Tensor:
    """The order that takes every group's first item, then every group's second, and so on."""
    return places_within(groups).argsort(stable=True)


def hierarchical_ranks(values: Tensor, groups: Tensor, segments: Tensor) -> Tensor:
    """PISA's hierarchical local rank (HLR) of each item within its segment, from 0. All are (N,).

    Items are ordered by their place in their own group, and then by falling value.
    """
    by_value = values.argsort(descending=True, stable=True)
    order = by_value.take(interleave_groups(groups.take(by_value)))
    return torch.empty_like(order).scatter_(0, order, places_within(segments.take(order)))


def true_indices(mask: Tensor, count: int) -> Tensor:
    """``nonzero`` of a flat mask, without its sync, for a caller who knows the count."""
    return torch.searchsorted(mask.cumsum(0), torch.arange(1, count + 1, device=mask.device))
