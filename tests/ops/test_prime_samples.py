import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmcv.ops import nms_match

from mmwsod.ops.prime_samples import carl_weights, iou_importance, isr_weights, score_importance, score_order
from tests.helpers import random_boxes

OBJECT = torch.tensor([0.0, 0, 100, 100])


def overlapping(ious):
    return torch.tensor([[0, 0, 100, 100 * iou] for iou in ious])


def test_the_worked_example_of_the_positives():
    boxes, scores = overlapping([0.8, 0.6, 0.9, 0.7, 0.65, 0.55]), torch.tensor([0.6, 0.3, 0.7, 0.8, 0.5, 0.4])
    importance = iou_importance(boxes, OBJECT, torch.tensor([0, 0, 0, 1, 1, 2]), torch.tensor([0] * 5 + [1]))
    assert (5 - 5 * importance).round().tolist() == [2, 4, 0, 1, 3, 0]
    weights = isr_weights(importance, -scores.log(), k=2, bias=0)
    assert weights.tolist() == pytest.approx([0.79913, 0.08879, 2.21981, 1.42068, 0.35517, 2.21981], abs=1e-5)
    assert carl_weights(scores, 1, 0.2).tolist() == pytest.approx([1.0625, 0.6875, 1.1875, 1.3125, 0.9375, 0.8125])


@pytest.mark.parametrize(
    ("count", "order", "expected"),
    [
        (6, [0, 2, 4, 1, 3, 5], [1.16068, 1.05955, 0.94769, 0.82072, 0.67012, 0.67012]),
        (3, [0, 2, 4], [1.04462, 0.93434, 0.80916]),
    ],
)
def test_the_worked_example_of_the_negatives(count, order, expected):
    scores = torch.tensor([0.9, 0.8, 0.6, 0.3, 0.2, 0.02])
    boxes = OBJECT + torch.tensor([0, 5, 200, 205, 400])[:, None]
    assert score_order(boxes, scores[:5], count, 0.5).tolist() == order[:5]
    weights = isr_weights(score_importance(count, 5, scores.device), -(1 - scores[order]).log(), k=0.5, bias=0)
    assert weights.tolist() == pytest.approx(expected, abs=1e-5)


@given(st.integers(1, 40), st.integers(1, 45), st.sampled_from([0.25, 0.5, 0.7]), st.integers(0, 99))
def test_the_order_is_that_of_greedy_clusters_also_at_the_threshold(size, count, threshold, seed):
    boxes = random_boxes(size, seed=seed)
    scores = torch.randperm(len(boxes), generator=torch.Generator().manual_seed(seed)) / 50
    clusters = nms_match(torch.cat([boxes, scores[:, None]], 1), threshold)
    ranked = sorted((place, -scores[box], int(box)) for cluster in clusters for place, box in enumerate(cluster))
    assert score_order(boxes, scores, count, threshold).tolist() == [box for *_, box in ranked][:count]


def test_a_box_of_no_area_is_a_cluster_of_its_own():
    boxes = torch.stack([OBJECT, OBJECT, torch.full((4,), 50.0)])
    assert score_order(boxes, torch.tensor([0.9, 0.8, 0.7]), 3, 0.5).tolist() == [0, 2, 1]


@given(st.integers(1, 20), st.floats(0, 4), st.floats(0, 1), st.integers(0, 99))
def test_weights_keep_the_total(count, k, bias, seed):
    importance, losses, old = torch.rand(3, count, generator=torch.Generator().manual_seed(seed)) + 1e-3
    new = isr_weights(importance, losses, k, bias, old)
    torch.testing.assert_close((new * losses).sum(), (old * losses).sum())
    torch.testing.assert_close(carl_weights(importance, k, bias).mean(), torch.tensor(1.0))


def test_carls_gradient():
    scores = torch.tensor([0.2, 0.6], requires_grad=True)
    carl_weights(scores, 1, 0)[0].backward()  # 2a / (a + b)
    assert scores.grad.tolist() == pytest.approx([2 * 0.6 / 0.64, -2 * 0.2 / 0.64])


def test_scores_that_are_all_zero_share_equally():
    scores = torch.zeros(3, requires_grad=True)
    weights = carl_weights(scores, 0.5, 0)
    weights[0].backward()
    assert weights.tolist() == pytest.approx([1, 1, 1]) and scores.grad.isfinite().all()
