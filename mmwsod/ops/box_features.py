"""One unit vector for each box, from a detector's feature maps, and how much it changes between views."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area, roi_align

from mmwsod.ops.precision import full_precision

_CELLS_PER_SIDE = 14  # A box moves to the next level at twice this size, as in FPN.


def box_features(
    levels: Sequence[Tensor], strides: Sequence[float], boxes: Sequence[Tensor], samples_per_side: int = 7
) -> Tensor:
    """(N, D) float32: the mean feature in each image's ``boxes``, at the level that suits its size, normalised.

    ``levels`` are (B, D, H, W), and each stride is twice the one before. Levels with no stride are not read.
    """
    with full_precision(levels[0].device):
        boxes = [its.float() for its in boxes]
        cells = box_area(torch.cat(boxes)).clamp(min=1).sqrt() / (_CELLS_PER_SIDE * strides[0])
        chosen = cells.log2().floor().clamp(0, len(strides) - 1)[:, None]
        # Every box on every level, since picking a level's boxes would wait for the device.
        pooled = [
            roi_align(level.float(), boxes, 1, 1 / stride, samples_per_side, aligned=True).flatten(1)
            * (chosen == index)
            for index, (level, stride) in enumerate(zip(levels, strides, strict=False))
        ]
        return functional.normalize(torch.stack(pooled).sum(0), dim=1)


def consistency_loss(first: Tensor, second: Tensor, counted: Tensor) -> Tensor:
    """The mean squared distance between the ``counted`` (N,) rows of two views. With none, 0 with a gradient."""
    return ((first - second).square().sum(1) * counted).sum() / counted.sum().clamp(min=1)


def feature_spread(features: Tensor, counted: Tensor) -> Tensor:
    """The variance of the ``counted`` unit vectors, from 0 to 1. It nears 0 if they collapse to one."""
    mean = (features * counted[:, None]).sum(0) / counted.sum().clamp(min=1)
    return consistency_loss(features, mean, counted)
