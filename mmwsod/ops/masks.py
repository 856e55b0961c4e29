"""Masks as proposals: where to prompt for them, their boxes, and how much each looks like one whole object."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from mmwsod.ops.regions import cell_centres

_TINY = 1e-6


def spread_prompts(maps: Tensor, count: int) -> Tensor:
    """Up to ``count`` points, x and y as shares of the sides, in the blobs of ``maps`` (K, H, W), which peak at 1.

    The maps take turns. Each takes its cell with the highest value times distance to earlier points. The
    distance stops counting at about a blob's radius, because points on the rim give masks of parts.
    A map with no cell above 0.25 that is 2 cells from all points passes, so small objects cost fewer prompts.
    """
    if not len(maps):
        return maps.new_zeros(0, 2)
    height, width = maps.shape[1:]
    centres = cell_centres(height, width, maps.device)
    depth = (maps * functional.avg_pool2d(maps, 3, 1, 1)).flatten(1) * (maps.flatten(1) > 0.25)
    reach = (0.6 * (maps > 0.5).sum((1, 2)).sqrt()).clamp(min=2)
    distance = torch.full_like(centres[:, 0], torch.inf)
    chosen = []
    for turn in range(count):
        value, cell = (depth[turn % len(maps)] * distance.minimum(reach[turn % len(maps)])).max(0)
        if value > 0:
            chosen.append(int(cell))
            distance = distance.minimum((centres - centres[cell]).norm(dim=1))
            distance[distance < 2] = 0
    return centres[chosen] / centres.new_tensor([width, height])


def mask_boxes(masks: Tensor, stray: float = 0.001) -> Tensor:
    """Boxes (N, 4), as shares of the sides, that leave out at most ``stray`` of each mask (N, H, W) per side."""
    starts, ends = [], []
    for profile in (masks.sum(1), masks.sum(2)):
        share = profile.cumsum(1) / profile.sum(1, keepdim=True).clamp(min=_TINY)
        starts.append((share <= stray).sum(1) / share.shape[1])
        ends.append(((share < 1 - stray).sum(1) + 1) / share.shape[1])
    return torch.stack([*starts, *ends], 1).clamp(max=1)


def figure_boxes(masks: Tensor, boxes: Tensor) -> Tensor:
    """``boxes`` (N, 4), as shares of the sides, but a mask (N, H, W) of the ground gets the box of its holes.

    Around a lone object, such as an aeroplane in the sky, a class map is often higher on the plain ground than on
    the object. Ground is what covers most of the border, one cell in, since masks fade at the very edge.
    """
    inner = masks[:, 1:-1, 1:-1]
    holes = functional.pad(1 - inner, (1, 1, 1, 1))
    is_ground = (_border_share(inner) > 0.8) & (holes.sum((1, 2)) > 0.25)
    return torch.where(is_ground[:, None], mask_boxes(holes, stray=0.02), boxes)


def _border_share(masks: Tensor) -> Tensor:
    return torch.cat([masks[:, 0], masks[:, -1], masks[:, :, 0], masks[:, :, -1]], 1).mean(1)


def cut_masks(logits: Tensor, levels: Sequence[float]) -> tuple[Tensor, Tensor]:
    """Masks (L N, H, W) above each level, and their stability: the area half a logit up over half down."""
    # Straight into floats, since a CPU is several times slower to convert or sum booleans.
    masks, spare = logits.new_empty(len(levels), *logits.shape), torch.empty_like(logits)
    for level, mask in zip(levels, masks, strict=True):
        torch.gt(logits, level, out=mask)
    edges = {level + shift for level in levels for shift in (0.5, -0.5)}
    areas = {edge: torch.gt(logits, edge, out=spare).sum((1, 2)) for edge in edges}
    return masks.flatten(0, 1), torch.cat(
        [areas[level + 0.5] / areas[level - 0.5].clamp(min=1) for level in levels]
    )


def cell_shares(masks: Tensor, rows: int, columns: int) -> Tensor:
    """``adaptive_avg_pool2d`` of masks (N, H, W), as two products, which a CPU does far faster."""
    if masks.shape[1:] == (rows, columns):
        return masks
    down, across = (
        functional.adaptive_avg_pool1d(torch.eye(side, device=masks.device), cells)
        for side, cells in zip(masks.shape[1:], (rows, columns), strict=True)
    )
    return down.T @ (masks @ across)


def mask_quality(masks: Tensor, boxes: Tensor, stability: Tensor, confidence: Tensor) -> Tensor:
    """A class-blind score (N,) in [0, 1]: stable masks, clear of the image's border, that many prompts agree on.

    The mask model's own ``confidence`` only weights the votes. By itself it prefers parts to wholes.
    """
    votes = box_iou(boxes, boxes).pow(4) @ confidence + 0.1
    return stability * (1 - _border_share(masks)).sqrt() * (votes / votes.max()).pow(0.15)


def mask_fit(maps: Tensor, masks: Tensor) -> Tensor:
    """How well each of ``masks`` (N, H, W) covers a blob of ``maps`` (C, H, W). Returns (N, C) in [0, 1].

    The product of three shares, whose powers were chosen on training images:

    - *density*: the map's mean in the mask;
    - *mass* ^ 0.6: the mask's share of the whole map;
    - *enclosure* ^ 0.5: of the squared map within two cells of the mask, the share inside it.
    """
    grown = masks
    for axis in (1, 2):  # Far faster on a CPU than max_pool2d.
        padded = functional.pad(grown, (0, 0, 2, 2) if axis == 1 else (2, 2))
        grown = functools.reduce(torch.maximum, (padded.narrow(axis, at, masks.shape[axis]) for at in range(5)))
    maps, masks, grown = maps.flatten(1).T, masks.flatten(1), grown.flatten(1)
    inside = masks @ maps
    density, mass = inside / masks.sum(1, keepdim=True).clamp(min=_TINY), inside / maps.sum(0).clamp(min=_TINY)
    enclosure = (masks @ maps.square()) / (grown @ maps.square()).clamp(min=_TINY)
    return density * mass.pow(0.6) * enclosure.sqrt()


def twin_share(maps: Tensor, masks: Tensor, quality: Tensor, features: Tensor) -> Tensor:
    """How far each mask is a group of instances: the share (N, C) of the squared ``maps`` in it that twins cover.

    Twins are two good masks, apart and of like size, whose mean ``features`` (D, H, W) are nearly the same,
    and which both lie inside the larger mask. The parts of one object differ more than that.
    """
    maps, masks, cells = maps.flatten(1).T.square(), masks.flatten(1), features.flatten(1).T
    looks = functional.normalize(masks @ (cells - cells.mean(0)), dim=1)
    shared, areas = masks @ masks.T, masks.sum(1)
    apart = shared < 0.2 * torch.minimum(shared.diag(), shared.diag()[:, None])
    suitable = (areas > 0.4 * areas[:, None]) & (quality > 0.5)
    twins = apart & suitable & suitable.T & (looks @ looks.T > 0.9)
    within = ((shared > 0.7 * areas) & (areas < 0.65 * areas[:, None])).float()
    members = within * (within @ twins.float() > 0)
    return ((members @ masks).clamp(max=1) * masks) @ maps / (masks @ maps).clamp(min=_TINY)
