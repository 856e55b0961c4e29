import pytest
import torch

from mmwsod.ops import tag_trust as ops
from mmwsod.ops.tag_losses import tag_cross_entropy, tag_hinge


def test_the_probe_never_sees_the_image_that_it_scores():
    features, tags = torch.randn(12, 4), torch.randint(2, (12, 3)) * 2 - 1
    rows = torch.cat(
        [(features - features.mean(0)) / features.var(0, correction=0).sum().sqrt(), torch.full((12, 1), 3.0)], 1
    )
    for index, found in enumerate(ops.probe_scores(features, tags, ridge=2)):
        others = torch.arange(12) != index
        weights = torch.linalg.solve(
            rows[others].T @ rows[others] + 2 * torch.eye(5), rows[others].T @ (tags[others] > 0).float()
        )
        torch.testing.assert_close(found, rows[index] @ weights)


def test_votes_by_hand():
    tags = torch.tensor([[1], [1], [-1], [0]])
    features = torch.tensor([[1, 0], [0.9, 0.1], [0.6, 0.4], [0, 1]])
    assert ops.neighbour_scores(features, tags, k=2)[:, 0].tolist() == [0.5, 0.5, 1, 0.5]
    votes = ops.region_votes(
        torch.tensor([[1, 0.2, 0.9, 0.1]]), tags, torch.tensor([False, True, True, True]), k=4
    )
    assert votes.tolist() == [[pytest.approx(3 / (4 + 3 + 2))]]


def test_relative_scores_by_hand():
    scores, tags = torch.tensor([[1.0, 3, 7, 11, 99], [5, 5, 1, 1, 1]]).T, torch.tensor([-1, -1, 1, 1, 0])[:, None]
    found = ops.relative_scores(scores, tags.expand(5, 2))
    assert found[:4, 0].tolist() == [-1 / 8, 1 / 8, 5 / 8, 9 / 8] and found[:, 1].isnan().all()


@pytest.mark.parametrize("noise", [0, 0.2])
def test_trust_is_a_calibrated_chance(noise):
    there = torch.rand(3000, 4) < 0.25
    tags = torch.where(there ^ (torch.rand(3000, 4) < torch.where(there, noise, noise / 3)), 1, -1)
    trust = ops.tag_trust(there + 0.25 * torch.randn(3000, 4), tags)
    for state, right in ((1, there), (-1, ~there)):
        assert float(trust[tags == state].mean()) == pytest.approx(
            float(right[tags == state].float().mean()), abs=0.02
        )
    assert ((trust > 0.5) == (there == (tags > 0))).float().mean() > 0.98


def test_blocks_change_nothing_and_what_is_unknown_is_trusted(monkeypatch):
    features, tags = torch.randn(40, 4), torch.randint(-1, 2, (40, 5))
    scores = torch.rand(40, 5).index_fill(1, torch.tensor(2), torch.nan)
    whole = ops.probe_scores(features, tags), ops.tag_trust(scores, tags)
    monkeypatch.setattr(ops, "_BLOCK", 50)
    torch.testing.assert_close((ops.probe_scores(features, tags), ops.tag_trust(scores, tags)), whole)
    assert torch.equal(whole[1] == 1, scores.isnan() | (tags == 0))


@pytest.mark.parametrize("loss", [tag_hinge, tag_cross_entropy])
def test_a_tags_size_weights_its_loss(loss):
    scores, tags, weights = torch.tensor([0.3, 0.6]), torch.tensor([1.0, -1]), torch.tensor([0.5, 0.1])
    each = torch.stack([loss(scores[at, None], tags[at, None]) for at in range(2)])
    assert loss(scores, tags * weights) == pytest.approx((each * weights).mean())
