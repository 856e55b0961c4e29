"""Class maps: where a class is in a grid of P cells, and how well a box fits that."""

import torch
from torch import Tensor
from torch.nn import functional

from mmwsod.ops.regions import box_sums, scale_boxes

_TINY = 1e-6


def top_mean(maps: Tensor, count: int) -> Tensor:
    """Each class's image score (C,): the mean of its ``count`` best cells in ``maps`` (P, C)."""
    return maps.topk(min(count, len(maps)), dim=0).values.mean(0)


def _peak_of_one(maps: Tensor) -> Tensor:
    return maps / maps.amax(0).clamp(min=_TINY)


def clean_maps(maps: Tensor, cells: Tensor, class_token: Tensor | None, temperature: float) -> Tensor:
    """Spread ``maps`` (P, C) from the telling parts over whole objects. Each result peaks at 1.

    The result is the geometric mean of up to three cues, from the cells' features (P, D):

    - the map averaged over similar cells, by a softmax of cosines at ``temperature``;
    - each cell's cosine with the prototype of the class in this image, the mean at the map's peaks;
    - each cell's cosine with the ``class_token`` (D,), scaled to [0, 1], which favours objects over ground.

    The first two subtract the image's mean feature, because every cell of a transformer knows the scene.
    """
    centred = functional.normalize(cells - cells.mean(0), dim=1)
    smooth = _peak_of_one((centred @ (centred.T / temperature)).softmax(1) @ maps)
    prototypes = functional.normalize(smooth.pow(4).T @ centred, dim=1)
    product = smooth * (centred @ prototypes.T).clamp(min=_TINY)
    if class_token is None:
        return _peak_of_one(product).sqrt()
    return _peak_of_one(product * salience(cells, class_token)[:, None]).pow(1 / 3)


def salience(cells: Tensor, class_token: Tensor) -> Tensor:
    """Each cell's cosine (P,) with the class token, scaled to [0, 1]."""
    cosines = functional.normalize(cells, dim=1) @ class_token
    return _peak_of_one(cosines - cosines.min())


def soft_threshold(maps: Tensor, threshold: float, softness: float) -> Tensor:
    """A sigmoid step, lowered so that 0 stays 0: a faint background must not add up over a large box."""
    floor = torch.sigmoid(maps.new_full((), -threshold / softness))
    return (torch.sigmoid((maps - threshold) / softness) - floor).clamp(min=0)


def box_fit(maps: Tensor, boxes: Tensor) -> Tensor:
    """How well each box, in cell units, outlines a blob of ``maps`` (C, H, W). Returns (N, C) in [0, 1].

    The product of four shares, whose powers were chosen on VOC07 training images:

    - *enclosure*, squared: of the mass in the box grown by half, the share inside the box;
    - *density* ^ 0.25: the map's mean in the box;
    - *mass* ^ 0.3: the box's share of the whole map, so that small blobs rank lower but still rank;
    - *contact* ^ 0.25 for each side: the mean in the outer 12% of the box, full at 0.2.
    """
    inner = scale_boxes(boxes, 1 - 2 * 0.12)
    strips = boxes.repeat(4, 1, 1)
    for side in range(4):
        strips[side, :, (side + 2) % 4] = inner[:, side]
    sums, areas = box_sums(maps, torch.cat([boxes, scale_boxes(boxes, 1.5), *strips]))
    sums = sums.clamp(min=0).unflatten(0, (6, -1))
    means = sums / areas.clamp(min=_TINY).unflatten(0, (6, -1))
    enclosure = (sums[0] / sums[1].clamp(min=_TINY)).clamp(max=1)
    mass = sums[0] / maps.sum((1, 2)).clamp(min=_TINY)
    contact = (means[2:] / 0.2).clamp(1e-4, 1).prod(0)
    return (enclosure.square() * (means[0] * contact).pow(0.25) * mass.pow(0.3)).clamp(max=1)
