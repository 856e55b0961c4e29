"""How alike nearby cells are. It shows where objects end, in the same way for every class."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def neighbour_cosines(maps: Tensor, distances: Sequence[int]) -> Tensor:
    """(B, 8 len(distances), H, W): each cell's cosine with the cell at each distance in 8 directions.

    The image's mean is taken from ``maps`` (B, D, H, W) first. Cells of zeros are padding, and like
    cells beyond the edge they give 0.
    """
    cells = maps.permute(0, 2, 3, 1).contiguous()
    real = (cells[..., :1] != 0) | (cells[..., -1:] != 0)
    mean = cells.sum((1, 2), keepdim=True) / real.sum((1, 2), keepdim=True).clamp(min=1)
    cells = cells - mean
    cells = cells * (real / cells.norm(dim=3, keepdim=True).clamp(min=1e-6))
    reach, (height, width) = max(distances, default=0), maps.shape[2:]
    cosines = []
    for row_step in (0, *distances):  # One product of whole rows serves all the neighbours in that row.
        products = cells[:, : max(0, height - row_step)] @ cells[:, row_step:].transpose(2, 3)
        products = functional.pad(products, (reach, reach))
        for step in (-row_step, 0, row_step) if row_step else distances:
            pairs = products.diagonal(reach + step, 2, 3)[..., :width]
            forward = functional.pad(pairs, (0, 0, 0, height - pairs.shape[1]))
            # Seen from the other cell of each pair. What rolls round the edge is zeros.
            cosines += [forward, forward.roll((row_step, step), (1, 2))]
    return torch.stack(cosines, 1) if cosines else maps[:, :0]
