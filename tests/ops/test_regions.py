import torch
from hypothesis import given
from hypothesis import strategies as st

from mmwsod.ops.regions import box_sums, ring_mask, scale_boxes


def test_scale_boxes():
    assert scale_boxes(torch.tensor([[0.0, 10, 10, 30]]), 1.8).tolist() == [[-4, 2, 14, 38]]


def test_the_hole_is_the_central_three_of_seven_or_two_of_six():
    assert (ring_mask(7, 1.8) == 0).nonzero().tolist() == [[y, x] for y in (2, 3, 4) for x in (2, 3, 4)]
    assert (ring_mask(6, 1.8) == 0).nonzero().tolist() == [[y, x] for y in (2, 3) for x in (2, 3)]


@given(st.lists(st.integers(-6, 26), min_size=4, max_size=4))
def test_box_sums_match_a_map_of_quarter_cells(edges):
    (x1, x2), (y1, y2) = sorted(edges[:2]), sorted(edges[2:])
    maps = torch.randn(3, 4, 5, generator=torch.Generator().manual_seed(0))
    fine = maps.repeat_interleave(4, 1).repeat_interleave(4, 2)
    inside = fine[:, max(y1, 0) : max(y2, 0), max(x1, 0) : max(x2, 0)]
    sums, areas = box_sums(maps, torch.tensor([[x1, y1, x2, y2]]) / 4)
    torch.testing.assert_close(sums[0], inside.sum((1, 2)) / 16)
    assert areas.item() == inside[0].numel() / 16


def test_box_sums_gradient():
    boxes = torch.tensor([[0.3, 0.2, 2.5, 1.9], [-1, 1, 9, 9]], dtype=torch.float64)
    maps = torch.randn(2, 3, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda given: box_sums(given, boxes)[0], maps)
