import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmwsod.ops.masks import (
    cell_shares,
    cut_masks,
    figure_boxes,
    mask_boxes,
    mask_fit,
    mask_quality,
    spread_prompts,
    twin_share,
)


def blocks(*boxes, size=20):
    masks = torch.zeros(len(boxes), size, size)
    for mask, (x1, y1, x2, y2) in zip(masks, boxes, strict=True):
        mask[y1:y2, x1:x2] = 1
    return masks


@given(st.integers(0, 9), st.integers(0, 9), st.integers(1, 10), st.integers(1, 10))
def test_a_block_gives_its_own_box(x, y, width, height):
    box = x, y, x + width, y + height
    assert (mask_boxes(blocks(box)) * 20).tolist() == [pytest.approx(box)]


def test_a_stray_pixel_does_not_stretch_a_large_masks_box():
    mask = blocks((10, 10, 50, 50), size=100)
    mask[0, 90, 90] = 1
    assert mask_boxes(mask).tolist() == [pytest.approx([0.1, 0.1, 0.5, 0.5])]


def test_only_ground_takes_the_box_of_its_hole():
    whole, hole, lower = blocks((0, 0, 20, 20), (4, 6, 9, 12), (0, 5, 20, 20))
    faded = blocks((1, 1, 19, 19))[0]
    masks = torch.stack([whole - hole, faded - hole, whole, lower - hole])
    expected = torch.tensor([[4.0, 6, 9, 12], [4, 6, 9, 12], [0, 0, 20, 20], [0, 5, 20, 20]])
    torch.testing.assert_close(figure_boxes(masks, mask_boxes(masks)) * 20, expected)


def test_cut_masks():
    masks, stability = cut_masks(torch.tensor([[[1.0, -0.7, -1.2, -3]]]), levels=[-1])
    assert masks.flatten().tolist() == [1, 1, 0, 0]
    assert stability.item() == pytest.approx(1 / 3)


def test_mask_quality_by_hand():
    masks = blocks((2, 2, 6, 6), (2, 2, 6, 6), (10, 0, 18, 4))
    quality = mask_quality(masks, mask_boxes(masks), torch.tensor([1, 0.5, 1]), torch.tensor([0.9, 0.5, 0.4]))
    assert quality.tolist() == pytest.approx([1, 0.5, (1 - 8 / 80) ** 0.5 * (0.5 / 1.5) ** 0.15])


def test_mask_fit_by_hand():
    maps = blocks((4, 4, 12, 12))
    whole, half, loose, apart = mask_fit(maps, blocks((4, 4, 12, 12), (4, 4, 8, 12), (4, 4, 20, 12), (0, 0, 2, 2)))
    assert (whole, loose, apart) == (1, 0.5, 0)
    assert half.item() == pytest.approx(0.5**0.6 * (32 / 48) ** 0.5)  # Growing it takes in two more columns.


@pytest.mark.parametrize(("second_look", "share"), [(0, 0.8), (1, 0)], ids=["twins", "different parts"])
def test_a_mask_around_twins_is_a_group(second_look, share):
    masks = blocks((2, 2, 6, 6), (8, 2, 12, 6), (2, 2, 12, 6))
    features = torch.zeros(2, 20, 20)
    features[0] += masks[0]
    features[second_look] += masks[1]
    assert twin_share(masks[2:], masks, torch.ones(3), features)[:, 0].tolist() == pytest.approx([0, 0, share])


def test_prompts_reach_every_blob_and_stay_inside():
    maps = torch.stack([blocks((1, 1, 6, 6), (12, 12, 17, 17)).sum(0), blocks((10, 1, 13, 4))[0]])
    cells = (spread_prompts(maps, 4) * 20).long()
    assert cells[:3].tolist() == [[2, 2], [11, 2], [13, 13]]
    assert maps.sum(0)[cells[:, 1], cells[:, 0]].all()


def test_a_small_blob_gets_one_prompt_and_no_map_gets_none():
    assert spread_prompts(blocks((3, 7, 5, 9)), 10).tolist() == [pytest.approx([3.5 / 20, 7.5 / 20])]
    assert spread_prompts(blocks(), 10).shape == (0, 2)


def test_cell_shares_are_torchs_average_pooling():
    masks = torch.rand(3, 13, 20)
    torch.testing.assert_close(cell_shares(masks, 5, 8), torch.nn.functional.adaptive_avg_pool2d(masks, (5, 8)))
