"""Losses between image scores and tags, averaged over all entries.

A tag's sign says if its class is present, and its size is its weight. An unknown one, 0, gives no gradient.
"""

from torch import Tensor

# Float32 cannot tell 1 - 1e-10 from 1.
_MARGIN = 1e-6


def tag_hinge(scores: Tensor, tags: Tensor) -> Tensor:
    """C-MIL's selection loss, max(0, 1 - y F)."""
    return ((1 - tags.sign() * scores).relu() * tags.abs()).mean()


def tag_cross_entropy(probabilities: Tensor, tags: Tensor) -> Tensor:
    """Binary cross-entropy. Unlike torch's, it passes NaN on, for the caller to report."""
    probabilities = probabilities.clamp(_MARGIN, 1 - _MARGIN)
    likelihoods = probabilities.where(tags > 0, 1 - probabilities)
    return -(likelihoods.log() * tags.abs()).mean()
