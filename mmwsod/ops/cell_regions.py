"""An image as a few regions of like cells, so that images can be compared region by region."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mmwsod.ops.regions import cell_centres

_ROUNDS = 3


class Regions(NamedTuple):
    """R regions: unit ``features`` (R, D), ``boxes`` (R, 4) in cells, and each cell's region (H W,)."""

    features: Tensor
    boxes: Tensor
    members: Tensor


def cell_regions(maps: Tensor, count: int) -> Regions:
    """Spherical k-means on the cells of ``maps`` (D, H, W), with no randomness.

    It starts from cells that are far apart, so that a small object gets a region of its own.
    """
    cells = functional.normalize(maps.flatten(1).T.contiguous(), dim=1)
    likeness, seeds = cells @ functional.normalize(cells.mean(0), dim=0), []
    for _ in range(count):
        seeds.append(cells.index_select(0, likeness.argmin()[None]))
        likeness = likeness.maximum(cells @ seeds[-1][0])
    centres = torch.cat(seeds)
    for _ in range(_ROUNDS):
        members = (cells @ centres.T).argmax(1)
        shares = functional.one_hot(members, count).T.to(cells)
        centres = functional.normalize(shares @ cells + 1e-3 * centres, dim=1)  # An empty region keeps its place.
    areas, points = shares.sum(1), cell_centres(maps.shape[1], maps.shape[2], maps.device)
    # By mean and spread, which a few stray cells hardly move.
    middles, squares = (shares @ values / areas.clamp(min=1)[:, None] for values in (points, points.square()))
    halves = (3 * (squares - middles.square()) + 0.25).clamp(min=0).sqrt()
    return Regions(centres, torch.cat([middles - halves, middles + halves], 1), members)
