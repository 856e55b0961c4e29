import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou

from mmwsod.ops.box_features import box_features, consistency_loss, feature_spread
from mmwsod.ops.box_groups import AMBIGUOUS, NEGATIVE, POSITIVE, UNDECIDED, box_cues, true_groups
from mmwsod.ops.safe_zone import boxes_in_zone, points_in_zone
from tests.helpers import random_boxes


def strips(*heights):
    return torch.tensor([[0, 0, 100, height] for height in heights]).float().reshape(-1, 4)


def test_groups_by_overlap_class_order_and_crowds():
    boxes = torch.cat([strips(60, 90, 59, 6, 5, 100), torch.tensor([[200.0, 0, 210, 10]])])
    labels, crowds = torch.tensor([0, 0, 0, 0, 0, 1, 0]), torch.tensor([[190.0, 0, 300, 50]])
    groups = true_groups(boxes, labels, strips(100), torch.tensor([0]), crowds, 0.05, 0.6)
    assert groups.tolist() == [POSITIVE, AMBIGUOUS, AMBIGUOUS, AMBIGUOUS, NEGATIVE, NEGATIVE, UNDECIDED]


def test_groups_with_no_object_or_no_box():
    none, one = torch.zeros(0, dtype=torch.long), torch.tensor([0])
    assert true_groups(strips(9), one, strips(), none, strips(), 0.05, 0.6).tolist() == [NEGATIVE]
    assert true_groups(strips(), none, strips(9), one, strips(), 0.05, 0.6).tolist() == []


def test_cues_of_a_part_inside_a_better_box():
    sizes = torch.tensor([200.0, 100]), torch.tensor([4000.0, 2000])
    cues = box_cues(strips(100, 50, 25), torch.tensor([0.8, 0.5, 0.4]), torch.tensor([0, 0, 1]), *sizes)
    assert cues[1].tolist() == pytest.approx([0, 0, 0, 0.5, 0.5, 4, 2, 3 * 0.8, 3 * 0.8, 0, 3 * 0.5 * 0.4])
    assert cues[0, [0, 8, 9]].tolist() == pytest.approx([math.log(4), 0, 3 * 0.5])


@given(st.integers(0, 999), st.sampled_from([0.0, 0.25, 0.5]))
def test_the_zone_agrees_with_counting_pixels(seed, threshold):
    boxes, zones = random_boxes(20, 16, seed), random_boxes(3, 16, seed + 1)

    def pixels(box):
        x1, y1, x2, y2 = map(int, box)
        return {(x, y) for x in range(x1, x2) for y in range(y1, y2)}

    expected = [
        any(len(pixels(box) & pixels(zone)) > threshold * len(pixels(box)) for zone in zones) for box in boxes
    ]
    assert boxes_in_zone(boxes, zones, threshold).tolist() == expected
    assert torch.equal(boxes_in_zone(boxes, zones, threshold, "iou"), (box_iou(boxes, zones) > threshold).any(1))
    inside = [any((int(x), int(y)) in pixels(zone) for zone in zones) for x, y in boxes[:, :2]]
    assert points_in_zone(boxes[:, :2] + 0.5, zones).tolist() == inside


def test_a_box_is_pooled_from_its_own_image_and_level():
    levels = [torch.zeros(2, 4, size, size) for size in (64, 32)]
    for channel, (level, image) in enumerate([(0, 0), (0, 1), (1, 0), (1, 1)]):
        levels[level][image, channel] = 3
    small, large = [8, 8, 119, 119], [8, 8, 121, 121]
    found = box_features(levels, [4, 8], [torch.tensor([large]), torch.tensor([small, large])])
    torch.testing.assert_close(found, torch.eye(4)[[2, 1, 3]])


def test_the_consistency_term_counts_only_some_boxes():
    first = torch.eye(3, requires_grad=True)
    second, counted = torch.eye(3)[[0, 0, 0]], torch.tensor([True, True, False])
    assert (consistency_loss(first, second, counted), feature_spread(first, counted)) == (1, 0.5)
    nothing = consistency_loss(first, second, counted & False)
    assert nothing == 0 and nothing.requires_grad
