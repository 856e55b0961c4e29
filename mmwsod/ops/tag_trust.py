"""How far each tag agrees with what the other images show. ``tags`` is (I, C) of +1, -1 and 0."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from mmwsod.ops.neighbours import nearest, top_matches

_MIN_RATE = 1e-4
_MAX_FITTED = 200_000
_BLOCK = 2**18  # Values at a time. With a thousand classes, whole tables of doubles would take most of the memory.


def probe_scores(features: Tensor, tags: Tensor, ridge: float = 7.0) -> Tensor:
    """(I, C): a ridge regression's prediction for each image when trained on all others, in closed form."""
    mean, count = features.mean(0), _BLOCK // max(features.shape[1], tags.shape[1]) + 1
    spread = features.var(0, correction=0).sum().sqrt().clamp(min=1e-9)

    def blocks() -> Iterator[tuple[Tensor, Tensor]]:
        for some, its_tags in zip(features.split(count), tags.split(count), strict=True):
            yield functional.pad((some - mean).double() / spread, (0, 1), value=3), (its_tags > 0).double()

    gram = ridge * torch.eye(len(mean) + 1, dtype=torch.float64, device=mean.device)
    moments, scores = gram.new_zeros(len(gram), tags.shape[1]), []
    for rows, given in blocks():
        gram.addmm_(rows.T, rows)
        moments.addmm_(rows.T, given)
    inverse = gram.inverse()
    weights = inverse @ moments
    for rows, given in blocks():
        leverage = (rows @ inverse * rows).sum(1, keepdim=True)
        scores.append(((rows @ weights - leverage * given) / (1 - leverage)).float())
    return torch.cat(scores)


def neighbour_scores(features: Tensor, tags: Tensor, k: int = 10) -> Tensor:
    """(I, C): the share of each image's ``k`` nearest others that have the tag."""
    places, shares = torch.arange(len(tags), device=tags.device), []
    for block in places.split(512):
        found = nearest(features[block], features, min(k, len(tags) - 1), block[:, None] != places)
        shares.append((tags[found.indices] > 0).float().mean(1))
    return torch.cat(shares)


def region_votes(table: Tensor, tags: Tensor, others: Tensor, k: int = 15) -> Tensor:
    """(R, C): of the images most like each of one image's regions, the share that have the tag.

    ``table`` (R, J) is the regions' similarity to images with ``tags``, of which ``others`` (J,) may vote. Nearer
    ones count more, so that a class with fewer than ``k`` images can still win.
    """
    found = top_matches(table, k, others)
    weights = found.similarities.isfinite() * torch.arange(k, 0, -1, device=table.device)[: found.indices.shape[1]]
    return (weights[..., None] * (tags[found.indices] > 0)).sum(1) / weights.sum(1, keepdim=True).clamp(min=1)


def relative_scores(scores: Tensor, tags: Tensor) -> Tensor:
    """On one scale for all classes: 0 at the median without the tag, and 1 at the upper quartile with it.

    A class whose images do not score higher than the others gets NaN.
    """
    without, upper = (
        torch.stack([column.nanquantile(share) for column in scores.masked_fill(tags != state, torch.nan).T])
        for state, share in ((-1, 0.5), (1, 0.75))
    )
    return ((scores - without) / (upper - without)).masked_fill(~(upper > without), torch.nan)


def tag_trust(scores: Tensor, tags: Tensor) -> Tensor:
    """(I, C): the chance that each tag, present or absent, is right. It is 1 for a NaN score or no tag.

    The chance that a class is there is taken for a logistic function of its :func:`relative_scores`. That
    function, and how often a tag is given wrongly or forgotten, are fitted to the tags.
    """
    known = scores.isfinite() & (tags != 0)
    if not known.any():
        return torch.ones_like(scores)
    # Images that clearly show another class score lowest, and would hide the wrong tags of images that show none.
    fitted = (known & (scores >= 0)).flatten().nonzero()[:, 0]
    fitted = fitted[:: len(fitted) // _MAX_FITTED | 1].clone()
    values, given = scores.take(fitted).double(), tags.take(fitted) > 0
    start = values.new_tensor([10, 0.4, -5, -2])  # Slope, midpoint, and the logits of both error rates.
    settings = start.clone().requires_grad_()

    def chances(values: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        """Of being given that tag rightly, and wrongly."""
        there = (settings[0].abs() * (values - settings[1])).sigmoid()
        invented, forgotten = _MIN_RATE + settings[2:].sigmoid() / 2
        right = torch.where(given, there * (1 - forgotten), (1 - there) * (1 - invented))
        return right, torch.where(given, (1 - there) * invented, there * forgotten)

    def loss() -> Tensor:
        optimizer.zero_grad()
        likelihood = torch.add(*chances(values, given)).log().sum()
        # A weak pull to the start keeps the slope finite when the tags are few or all right.
        pull = ((settings - start) / start.new_tensor([5, 0.3, 3, 3])).square().sum() / 2
        total = (pull - likelihood) / max(1, len(fitted))
        total.backward()
        return total

    optimizer = torch.optim.LBFGS([settings], max_iter=100, line_search_fn="strong_wolfe")
    with torch.enable_grad():
        optimizer.step(loss)
    trust = scores.to(torch.float64, copy=True)
    with torch.no_grad():
        for block, its_tags in zip(
            *(part.split(_BLOCK // tags.shape[1] + 1) for part in (trust, tags)), strict=True
        ):
            right, wrong = chances(block, its_tags > 0)
            block.copy_(right / (right + wrong))
    return trust.masked_fill_(~known, 1)
