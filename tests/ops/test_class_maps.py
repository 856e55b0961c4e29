import pytest
import torch

from mmwsod.ops.class_maps import box_fit, clean_maps, soft_threshold, top_mean


def test_top_mean():
    maps = torch.tensor([[0.1], [0.9], [0.5]])
    assert top_mean(maps, 2).item() == pytest.approx(0.7)
    assert top_mean(maps, 8).item() == pytest.approx(0.5)


@pytest.mark.parametrize("class_token", [None, torch.tensor([1.0, 0, 0])])
def test_cleaning_spreads_a_peak_over_the_cells_that_look_alike(class_token):
    cells = torch.eye(3).repeat_interleave(4, 0)
    maps = torch.zeros(12, 1).index_fill(0, torch.tensor(0), 0.3)
    expected = torch.tensor([1.0] * 4 + [0] * 8)[:, None]
    torch.testing.assert_close(clean_maps(maps, cells, class_token, 0.1), expected, atol=1e-3, rtol=0)


def test_soft_threshold():
    values = soft_threshold(torch.tensor([0, 0.4, 1]), 0.4, 0.1)
    assert values.tolist() == pytest.approx([0, 0.5 - 0.017986, 0.997527 - 0.017986], abs=1e-5)


def test_box_fit_by_hand():
    maps = torch.zeros(1, 20, 20)
    maps[0, 4:12, 4:12] = 1
    whole, half, loose, elsewhere = box_fit(
        maps, torch.tensor([[4.0, 4, 12, 12], [4, 4, 8, 12], [4, 4, 20, 12], [14, 14, 18, 18]])
    )[:, 0].tolist()
    assert whole == pytest.approx(1)
    assert half == pytest.approx((32 / 40) ** 2 * 0.5**0.3)  # Growing it takes in one more column.
    assert loose == pytest.approx((0.5 * 1e-4) ** 0.25)  # Half empty, and its right side touches nothing.
    assert elsewhere == 0
