import math

import pytest
import torch

from mmwsod.ops.tag_losses import tag_cross_entropy, tag_hinge

TAGS = torch.tensor([1.0, -1, 0, 1])


def test_hinge():
    scores = torch.tensor([0.25, 0.5, -7, 3], requires_grad=True)
    loss = tag_hinge(scores, TAGS)
    loss.backward()
    assert loss.item() == (0.75 + 1.5) / 4
    assert scores.grad.tolist() == [-0.25, 0.25, 0, 0]


def test_cross_entropy_survives_certainty_and_passes_nan_on():
    loss = tag_cross_entropy(torch.tensor([0.5, 0.75, 0.9, 0]), TAGS)
    assert loss.item() == pytest.approx(-math.log(0.5 * 0.25 * 1e-6) / 4)
    assert tag_cross_entropy(torch.ones(4), TAGS).isfinite()
    assert tag_cross_entropy(torch.full((4,), torch.nan), TAGS).isnan()
