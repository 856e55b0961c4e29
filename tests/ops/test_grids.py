"""Tiles, and likeness between neighbouring cells."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmwsod.ops.affinity import neighbour_cosines
from mmwsod.ops.tiles import join_tiles, split_tiles, tile_count


def test_tile_count():
    assert [tile_count(size, 16) for size in (1, 16, 48, 56, 64, 17)] == [1, 1, 3, 4, 4, 17]


@given(st.integers(1, 3), st.integers(1, 3))
def test_tiles_come_row_by_row_and_join_again(rows, columns):
    images = torch.rand(2, 3, 2 * rows, 4 * columns)
    tiles = split_tiles(images, rows, columns)
    assert torch.equal(tiles[rows * columns + columns - 1], images[1, :, :2, -4:])
    assert torch.equal(join_tiles(tiles, rows, columns), images)


@given(st.integers(1, 6), st.integers(2, 6))
def test_neighbour_cosines_match_a_loop(height, width):
    maps = torch.randn(5, height, width, generator=torch.Generator().manual_seed(height))
    cells = maps - maps.mean((1, 2), keepdim=True)
    halves = [(0, 1), (0, 4), (1, -1), (1, 0), (1, 1), (4, -4), (4, 0), (4, 4)]
    steps = [(sign * down, sign * right) for down, right in halves for sign in (1, -1)]
    expected = torch.zeros(16, height, width)
    for (index, (down, right)), y, x in itertools.product(enumerate(steps), range(height), range(width)):
        if 0 <= y + down < height and 0 <= x + right < width:
            expected[index, y, x] = torch.cosine_similarity(cells[:, y, x], cells[:, y + down, x + right], 0)
    torch.testing.assert_close(neighbour_cosines(maps[None], (1, 4))[0], expected)


def test_padding_changes_no_cosine():
    maps = torch.randn(1, 5, 4, 3)
    padded = neighbour_cosines(torch.nn.functional.pad(maps, (2, 1, 0, 3)), (1, 2))
    torch.testing.assert_close(padded[..., :4, 2:5], neighbour_cosines(maps, (1, 2)))
    assert padded[..., 4:, :].abs().sum().item() == pytest.approx(0)
