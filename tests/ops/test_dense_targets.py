import math

import pytest
import torch
from torchvision.ops import box_iou

from mmwsod.ops.dense_targets import assign_cells
from mmwsod.ops.regions import cell_centres, paired_iou
from tests.helpers import random_boxes


def test_paired_iou():
    boxes = random_boxes(20)
    torch.testing.assert_close(paired_iou(boxes[:, None], boxes), box_iou(boxes, boxes))


def test_one_object_by_hand():
    box = torch.tensor([0.0, 0, 3, 1])
    predicted = torch.stack([box, box, torch.tensor([1.5, 0, 3, 1]), box])
    targets = assign_cells(cell_centres(1, 4), predicted[None], box[None, None], torch.tensor([[0.5]]))
    side = math.exp(-((1 / 3) ** 2) / (2 * 0.35**2))
    claims = [side, 1, side * (0.51 / 1.01) ** 2, 0]
    per_cell = 0.5 * sum(claims) ** -0.75
    assert targets.quality[0].tolist() == pytest.approx(claims, abs=1e-4)
    assert targets.box_weights[0].tolist() == pytest.approx([claim * per_cell for claim in claims], abs=1e-4)
    assert targets.class_weights[0].tolist() == pytest.approx([3 * per_cell] * 3 + [0], abs=1e-4)


def test_a_tiny_object_in_the_middle_of_a_large_one_gets_a_cell_and_padding_none():
    boxes = torch.tensor([[[0.0, 0, 5, 5], [2.1, 2.1, 2.3, 2.3], [0, 0, 1, 1]]])
    targets = assign_cells(cell_centres(5, 5), boxes[:, :1].expand(1, 25, 4), boxes, torch.tensor([[1.0, 1, 0]]))
    assert targets.owners[0].tolist() == [0] * 12 + [1] + [0] * 12
