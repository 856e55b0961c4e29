import math

import pytest
import torch

from mmwsod.models import ClassMapPrior
from mmwsod.ops.class_maps import top_mean
from mmwsod.ops.tag_losses import tag_cross_entropy

TAGS = torch.tensor([1.0, -1, 0])


def test_the_loss_on_the_best_cells_has_the_gradient_of_the_loss_on_all():
    prior, maps = ClassMapPrior(4, 3), torch.randn(4, 5, 6)
    naive = tag_cross_entropy(top_mean(prior.classify(maps.flatten(1).T).softmax(1)[:, :3], 8), TAGS)
    gradients = [
        torch.autograd.grad(loss, prior.classify.weight) for loss in (naive, prior.loss(maps, None, TAGS, 0))
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(("zoom", "progress", "weight"), [(1, 0, 3), (1, 0.2, 1.5), (1, 0.5, 0), (2, 0.9, 3)])
def test_sparsity_fades_unless_objects_are_known_to_be_small(zoom, progress, weight):
    prior = ClassMapPrior(4, 3, sparsity=3, zoom=zoom)
    torch.nn.init.zeros_(prior.classify.bias)
    tag_loss = -(math.log(1 / 4) + math.log(3 / 4)) / 3
    loss = prior.loss(torch.zeros(4, 5, 6), None, TAGS, progress)
    assert loss.item() == pytest.approx(tag_loss + weight / 3 * math.log(4))


def test_a_class_in_every_image_goes_to_what_the_class_token_is_like():
    maps, token = torch.zeros(2, 6, 6), torch.tensor([1.0, 0])
    maps[1] = 3  # The scene, which has the stronger features.
    maps[:, 1:3, 1:3] = token[:, None, None]
    prior = ClassMapPrior(2, 1, top_cells=2, salient_objects=True)
    prior.classify.load_state_dict(dict(weight=torch.tensor([[0.0, 1], [0, 0]]), bias=torch.zeros(2)))
    optimizer = torch.optim.Adam(prior.parameters(), 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        prior.loss(maps, token, torch.ones(1), 1).backward()
        optimizer.step()
    assert torch.equal(prior.class_maps(maps, None)[0][0] > 0.5, maps[0] > 0)
