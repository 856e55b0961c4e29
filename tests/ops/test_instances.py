import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_area, box_iou

from mmwsod.ops.instances import mine_instances, snap_boxes
from tests.helpers import random_boxes


def greedy(boxes, scores, min_share, max_iou, max_inside):
    taken = []
    for index in scores.argsort(descending=True).tolist():
        overlaps = box_iou(boxes[[index]], boxes[taken])[0]
        own, others = box_area(boxes[[index]]), box_area(boxes[taken])
        inside = overlaps * (own + others) / (1 + overlaps) / others.minimum(own)
        if scores[index] >= min_share * scores.max() and not ((overlaps > max_iou) | (inside > max_inside)).any():
            taken.append(index)
    return taken


@given(st.integers(0, 1000), st.sampled_from([0.0, 0.5]))
def test_mining_is_greedy_suppression(seed, min_share):
    boxes = random_boxes(25, seed=seed)
    scores = torch.rand(len(boxes), 3, generator=torch.Generator().manual_seed(seed))
    anchors = mine_instances(boxes, scores, torch.tensor([0, 2]), min_share, 0.31, 0.71, 200)
    for label in (0, 2):
        found = anchors.indices[anchors.valid & (anchors.labels == label)].tolist()
        assert found == greedy(boxes, scores[:, label], min_share, 0.31, 0.71)


def test_a_class_with_no_score_still_gets_one_box():
    anchors = mine_instances(random_boxes(9), torch.zeros(9, 1), torch.tensor([0]), 0.2, 0.3, 0.7, 200)
    assert anchors.indices[anchors.valid].tolist() == [0]


def test_snapping_by_hand():
    boxes = torch.tensor([[0.0, 0, 10, 10], [50, 50, 60, 60]])
    candidates = torch.tensor([[0.0, 0, 10, 20], [0, 0, 10, 5], [0, 0, 3, 3]])
    snapped, support = snap_boxes(boxes, candidates, torch.tensor([[1, 0.5, 1]]).expand(2, -1))
    target = (20 * 1 + 5 * 0.25) / 1.25  # Both have an IoU of 0.5, and the third too little.
    assert snapped.tolist() == [pytest.approx([0, 0, 10, 0.2 * 10 + 0.8 * target]), [50, 50, 60, 60]]
    assert support.tolist() == pytest.approx([0.27**0.4, 0.02**0.4])
