"""The self-organizing memory (Tu et al., CVPR 2020).

``keys`` (L, D) are unit vectors on a square grid. ``counts`` (C, L) say how many bags of each class each slot has
won. An RoI's ``areas`` is its area score, and 0 marks padding.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

_TINY = 1e-12


def grid_side(num_classes: int, num_images: int) -> int:
    """About ten slots a class, if each can have twenty images."""
    return max(2, math.ceil(math.sqrt(min(10 * num_classes, num_images / 20))))


def neighbourhood(side: int, radius: int) -> Tensor:
    """(L, L): how much a slot moves with the winner, by their Manhattan distance."""
    places = torch.cartesian_prod(torch.arange(side), torch.arange(side)).float()
    distances = torch.cdist(places, places, p=1)
    return (distances <= radius) / (1 + distances)


def slot_scores(counts: Tensor) -> tuple[Tensor, Tensor]:
    """The d-scores, how exclusively a slot is a class's, and the r-scores, how much of the class it holds."""
    return counts / counts.sum(0).clamp(min=_TINY), counts / counts.sum(1, keepdim=True).clamp(min=_TINY)


def winners(features: Tensor, keys: Tensor) -> Tensor:
    return (features @ keys.T).argmax(-1)


def area_scores(areas: Tensor) -> Tensor:
    """(..., N) from the areas of an image, which comes first, and of its proposals."""
    proposals = areas[..., 1:] / functional.pad(areas[..., 1:], (0, 1), value=_TINY).amax(-1, keepdim=True)
    return functional.pad(proposals, (1, 0), value=1)


def roi_weights(raw: Tensor, areas: Tensor, start: Tensor, share: float) -> Tensor:
    """(B, N): the best ``share`` of each bag's RoIs by ``raw``, scaled to sum to 1. With none, ``start``."""
    order = raw.masked_fill(areas <= 0, -1).argsort(dim=1, descending=True, stable=True)
    quota = ((areas > 0).sum(1, keepdim=True) * share - 1e-4).ceil()
    kept = raw * (order.argsort(1) < quota)
    total = kept.sum(1, keepdim=True)
    return torch.where(total > 0, kept / total.clamp(min=_TINY), start)


def update_memory(keys: Tensor, counts: Tensor, bags: Tensor, labels: Tensor, steps: Tensor, decay: float) -> None:
    """Move the keys toward the unit vectors ``bags`` (B, D), and count them, in place and in order.

    ``steps`` (L, L) is the learning rate times the :func:`neighbourhood`.
    """
    won = []
    for bag in bags:  # Each bag must see the keys that the one before has moved.
        cosines = keys @ bag
        won.append(cosines.argmax()[None])
        keys.addcmul_(steps.index_select(0, won[-1]).T, bag - cosines[:, None] * keys)
        keys /= keys.norm(dim=1, keepdim=True).clamp(min=_TINY)
    ages = torch.arange(len(bags) - 1, -1, -1, device=bags.device)
    counts.mul_(decay ** len(bags)).view(-1).index_add_(
        0, labels * len(keys) + torch.cat(won), decay ** ages.to(counts)
    )


def tag_scores(merits: Tensor, slots: Tensor, areas: Tensor) -> Tensor:
    """(..., C): how typical an image's RoIs, in ``slots`` (..., N), are of each class. ``merits`` is d times r."""
    shares = areas.new_zeros(*areas.shape[:-1], merits.shape[1]).scatter_add_(-1, slots, areas)
    return shares @ merits.T / areas.sum(-1, keepdim=True)


def kept_share(epoch: int, warm_up: int = 2, first: float = 0.1, last: float = 0.4, step: float = 0.05) -> float:
    """The curriculum: the share of a bag's RoIs to keep. It is 0 in the warm-up, which uses whole images."""
    return 0.0 if epoch < warm_up else min(last, first + step * (epoch - warm_up))


def draw_bags(labels: Tensor, count: int, size: int, generator: torch.Generator) -> Tensor:
    """(count, size) places in ``labels``: bags of one class each, with every class equally often."""
    classes = labels.unique()
    per_class, bags = math.ceil(count / len(classes)) * size, []
    for label in classes:
        members = (labels == label).nonzero()[:, 0]
        rounds = [
            torch.randperm(len(members), generator=generator) for _ in range(math.ceil(per_class / len(members)))
        ]
        bags.append(members[torch.cat(rounds)[:per_class]].view(-1, size))
    return torch.cat(bags)[torch.randperm(len(classes) * per_class // size, generator=generator)[:count]]
