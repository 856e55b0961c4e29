import pytest
import torch

from mmwsod.ops.detections import proposal_votes, rescored, select_detections, vote_detections
from tests.helpers import EXAMPLE_BOXES

SCORES = torch.tensor([[0.9, 0, 0], [0.8, 0, 0], [0.7, 0, 0.75], [0, 0.01, 0], [0, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize(
    ("limit", "present", "expected"),
    [
        (9, None, [(0, 0), (2, 2), (2, 0)]),
        (2, None, [(0, 0), (2, 2)]),
        (9, [0, 1], [(0, 0), (2, 0), (3, 1)]),  # Class 1 keeps its best box, and class 2 is absent.
        (1, [0, 1], [(0, 0), (3, 1)]),
        (9, [], []),
    ],
)
def test_selection(limit, present, expected):
    present = None if present is None else torch.tensor(present, dtype=torch.long)
    boxes, scores, labels = select_detections(EXAMPLE_BOXES, SCORES, 0.1, 0.3, limit, present)
    assert boxes.tolist() == [EXAMPLE_BOXES[box].tolist() for box, _ in expected]
    assert scores.tolist() == [SCORES[pair].item() for pair in expected]
    assert labels.tolist() == [label for _, label in expected]


def test_proposal_votes_by_hand():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 19], [0, 0, 3, 3], [0, 0, 10, 11]])
    scores = torch.tensor([[0.8, 0.4, 0.7, 0.9], [0, 0, 0, 0]])
    votes = proposal_votes(boxes[:2], torch.tensor([0.8, 0]), boxes, scores, 0.4)
    # The second has an eighth of the first's weight, the third is too far, and the last is better.
    assert votes.tolist() == [[1, 0.125, 0, 0], [0, 0, 0, 0]]


def test_rescoring_by_hand():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 4, 4], [20, 0, 30, 10], [0, 0, 4, 4]])
    values, labels = torch.tensor([0.8, 0.4, 0.2, 0.1]), torch.tensor([0, 0, 0, 1])
    votes = torch.tensor([[9.0, 3], [4, 4], [0.25, 0], [8, 0]])
    found = rescored(boxes, values, labels, torch.tensor([0.8, 0.8, 0.8, 0.1]), votes)
    # The second is a part of the first, the third has 1/32 of the votes needed, and the last is of another class.
    assert found.tolist() == pytest.approx([0.8, 0.4 * 0.5 * 0.3, 0.2 * 0.25 * 0.25, 0.1])


def test_voting_by_hand():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 12], [0, 0, 4, 4], [20, 0, 30, 10]])
    scores = torch.tensor([[0.8, 0], [0.4, 0], [0.7, 0.1], [0.3, 0]])
    found, values, labels = vote_detections(boxes, scores, 0.05, 0.5, 10)
    assert found.tolist() == [
        pytest.approx([0, 0, 10, 10.4]),
        *(pytest.approx(boxes[i].tolist()) for i in (3, 2, 2)),
    ]
    assert values.tolist() == pytest.approx([0.8, 0.3, 0.7 * 0.3, 0.1])
    assert labels.tolist() == [0, 0, 0, 1]
    assert vote_detections(boxes, scores, 0.9, 0.5, 10)[0].shape == (0, 4)


@pytest.mark.parametrize(("vote_iou", "bottom"), [(None, 11.5), (0.0, 11.5), (0.7, 10.4), (1.0, 10)])
def test_only_boxes_above_vote_iou_vote_and_the_others_stay_suppressed(vote_iou, bottom):
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 12], [0, 0, 10, 17]])
    found, _, _ = vote_detections(boxes, torch.tensor([[0.8], [0.4], [0.4]]), 0.05, 0.5, 10, vote_iou)
    assert found.tolist() == [pytest.approx([0, 0, 10, bottom])]


@pytest.mark.parametrize("penalty", [0, 0.5, 1])
def test_a_box_inside_a_better_one_loses_the_penalty(penalty):
    boxes, scores = torch.tensor([[0.0, 0, 10, 10], [0, 0, 4, 4]]), torch.tensor([[0.8], [0.6]])
    values = vote_detections(boxes, scores, 0.05, 0.5, 10, nested_penalty=penalty)[1]
    assert values.tolist() == pytest.approx([0.8, 0.6 * (1 - penalty)])
