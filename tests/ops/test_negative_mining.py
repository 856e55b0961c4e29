import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmwsod.ops import negative_mining as ops
from mmwsod.ops.cell_regions import cell_regions
from mmwsod.ops.neighbours import similarity_table

NEGATIVES = torch.tensor([[2.0, 1, 1, 0], [18, 10, 6, 2], [200, 120, 60, 20]])
# A tiny patch, the object and the whole scene.
CANDIDATES, SALIENCY = (
    torch.tensor([[0.0, 1, 3, 0], [8, 6, 4, 18], [180, 110, 70, 40]]),
    torch.tensor([0.1, 0.6, 0.7]),
)


def distances(normalisation):
    rows = (ops.normalise_counts(counts, normalisation) for counts in (CANDIDATES, NEGATIVES))
    return -similarity_table(*rows, l1=True).amax(1)


@pytest.mark.parametrize(
    ("normalisation", "expected"), [("none", [4, 32, 60]), ("l1", [1, 0.889, 0.106]), ("root", [2, 4, 3])]
)
def test_the_worked_example(normalisation, expected):
    assert distances(normalisation).tolist() == pytest.approx(expected, abs=1e-3)


def test_the_worked_examples_scores():
    assert ops.paper_scores(distances("root"), SALIENCY).tolist() == pytest.approx([0.6, 1.6, 1.45])


def test_evidence_by_hand():
    table = torch.tensor([[0.5, 0.1, 0.9, 0.7]])
    negatives = torch.tensor([[1, 1, 0, 0], [1, 1, 1, 1], [0, 0, 0, 0]]).bool()
    positives = ~negatives
    assert ops.evidence(table, negatives, None)[:2, 0].tolist() == pytest.approx([1, 0.2**0.5])
    # The second class has no other positive image, and the third no negative one.
    found = ops.evidence(table, negatives, positives, k=2)[:, 0]
    assert found[:2].tolist() == pytest.approx([0.8 - 0.3, 0.4**0.5]) and found[2].isnan()


def test_rings_and_sizes_by_hand():
    inside, around = torch.tensor([[3.0, 1, 2, 2]]), torch.tensor([[1.0, 2, 5, 99]])
    contrast = ops.ring_contrast(inside, around, torch.tensor([True, True, True, False]), 1)
    assert contrast.tolist() == [[2, -1, -3, 0]]
    assert ops.size_weighted(contrast, torch.tensor([1 / 16, 1 / 16, 1, 1])).tolist() == [[1, -2, -3, 0]]

    maps = torch.zeros(2, 8, 8)
    maps[1], maps[:, 2:6, 2:6] = 1, torch.tensor([1.0, 0])[:, None, None]
    boxes = torch.tensor([[2.0, 2, 6, 6], [0, 0, 8, 8]])
    rings, has_ring = ops.ring_features(maps, boxes)
    assert (ops.mean_features(maps, boxes)[0].tolist(), rings[0].tolist()) == ([1, 0], [0, 1])
    assert has_ring.tolist() == [True, False]


def test_edge_density_prefers_the_box_on_the_outline():
    edges = torch.zeros(1, 16, 16)
    edges[0, 4:12, 4:12], edges[0, 5:11, 5:11] = 1, 0
    boxes = torch.tensor([[4.0, 4, 12, 12], [0, 0, 16, 16], [4, 4, 12, 20]])
    assert ops.edge_density(edges, boxes).tolist() == pytest.approx([1, 0, (8 + 7 * 2) / 24 / (28 / 16)])


def test_ties_go_to_the_larger_box():
    boxes = torch.tensor([[0.0, 0, 1, 1], [0, 0, 3, 3], [0, 0, 2, 2]])
    assert ops.best_first(torch.tensor([[1.0, 0, 1]]), boxes).tolist() == [[2, 0, 1]]


@given(st.integers(0, 999), st.floats(0, 1))
def test_a_blend_only_reorders(seed, weight):
    scores, others = torch.randn(2, 3, 9, generator=torch.Generator().manual_seed(seed))
    assert torch.equal(ops.blend_ranks(scores, others, weight).sort().values, scores.sort().values)
    assert torch.equal(ops.blend_ranks(scores, others, 0), scores)
    assert torch.equal(ops.blend_ranks(scores, others, 1).argsort(), others.argsort())


def test_a_small_object_gets_a_region_of_its_own():
    maps = torch.zeros(3, 10, 12)
    maps[0], maps[:, :, 8:], maps[:, 2:4, 1:4] = 1, torch.eye(3)[1, :, None, None], torch.eye(3)[2, :, None, None]
    regions = cell_regions(maps, 4)
    own = regions.members.view(10, 12)[2, 1]
    assert (regions.members == own).sum() == 6 and regions.features[own].tolist() == [0, 0, 1]
    assert regions.boxes[own].tolist() == pytest.approx([1, 2, 4, 4], abs=1e-4)
