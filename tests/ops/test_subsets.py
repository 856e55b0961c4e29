import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou

from mmwsod.ops.subsets import partition, subset_means
from tests.helpers import EXAMPLE_BOXES, EXAMPLE_D, EXAMPLE_F, random_boxes


def literal_partition(boxes, scores, min_iou, join_all, top, window):
    iou = box_iou(boxes, boxes)
    order = sorted(range(len(boxes)), key=lambda box: (-scores[box], box))
    heads = {}
    for rank, head in enumerate(order):
        if head in heads:
            continue
        members = [head]
        for box in order[rank + 1 : min(rank + (window or len(order)), top or len(order))]:
            if box not in heads and all(iou[box, other] >= min_iou for other in (members if join_all else [head])):
                members.append(box)
        heads.update(dict.fromkeys(members, head))
    return [heads[box] for box in range(len(boxes))]


@pytest.mark.parametrize(
    ("min_iou", "paper", "official"),
    [(0, [0] * 6, [2] * 6), (0.5, [0, 0, 2, 2, 2, 2], [0, 0, 2, 2, 4, 2]), (1, [*range(6)], [*range(6)])],
)
def test_worked_example(min_iou, paper, official):
    assert partition(EXAMPLE_BOXES, EXAMPLE_F, min_iou)[:, 0].tolist() == paper
    scores = EXAMPLE_F * EXAMPLE_D.softmax(0)
    assert partition(EXAMPLE_BOXES, scores, min_iou, True, 200, 40)[:, 0].tolist() == official


@given(
    seed=st.integers(0, 1000),
    min_iou=st.sampled_from([0, 0.1, 0.25, 0.5, 0.75, 1]),
    join_all=st.booleans(),
    top=st.sampled_from([None, 1, 20]),
    window=st.sampled_from([None, 1, 5]),
    rankings=st.integers(1, 3),
)
def test_matches_the_literal_rule(seed, min_iou, join_all, top, window, rankings):
    boxes = random_boxes(40, seed=seed)
    scores = torch.randint(10, (len(boxes), rankings), generator=torch.Generator().manual_seed(seed)).float()
    heads = partition(boxes, scores, min_iou, join_all, top, window)
    for column in range(rankings):
        assert heads[:, column].tolist() == literal_partition(
            boxes, scores[:, column], min_iou, join_all, top, window
        )


def test_official_subsets_hold_at_most_forty_of_the_best_two_hundred():
    boxes = random_boxes(400)
    heads = partition(boxes, -torch.arange(len(boxes))[:, None].float(), 0, True, 200, 40)[:, 0]
    assert heads.tolist() == [index // 40 * 40 if index < 200 else index for index in range(len(boxes))]


def test_subset_means_and_their_gradient():
    values, heads = torch.tensor([[1.0], [2], [6]], dtype=torch.float64), torch.tensor([[2], [1], [2]])
    assert subset_means(values, heads).tolist() == [[3.5], [2], [3.5]]
    assert torch.autograd.gradcheck(lambda given: subset_means(given, heads), values.requires_grad_())
