import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmwsod.evaluation.scores import pairwise_iou
from mmwsod.proposals import SelectiveSearch
from mmwsod.proposals.grouping import merge_regions, region_histograms, region_layout
from mmwsod.proposals.segmentation import segment, sorted_edges
from mmwsod.proposals.selective_search import selective_search
from tests.helpers import save_image

SETTINGS = SelectiveSearch().settings


def literal_segments(values, scale, min_size):
    height, width = values.shape
    pixels = itertools.product(range(height), range(width))
    pairs = [((y, x), (y + dy, x + 1 - dy)) for y, x in pixels for dy in (0, 1)]
    pairs = [(a, b) for a, b in pairs if b[0] < height and b[1] < width]
    pairs.sort(key=lambda pair: abs(values[pair[0]] - values[pair[1]]))
    regions, inner = np.arange(values.size).reshape(values.shape), np.zeros(values.size)
    for absorb, (a, b) in itertools.product((False, True), pairs):
        weight, ends = (
            abs(values[a] - values[b]),
            [(regions[end], (regions == regions[end]).sum()) for end in (a, b)],
        )
        small = any(size < min_size for _, size in ends)
        alike = all(weight <= np.float32(inner[region] + scale / size) for region, size in ends)
        if regions[a] != regions[b] and (small if absorb else alike):
            inner[regions[a]] = weight
            regions[regions == regions[b]] = regions[a]
    return regions.ravel()


def literal_merges(regions, bins):
    def box(mask):
        rows, columns = np.nonzero(mask)
        return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]

    def similarity(pair):
        a, b = (regions == region for region in pair)
        looks = [np.bincount(bins[mask], minlength=4) / mask.sum() for mask in (a, b)]
        x1, y1, x2, y2 = box(a | b)
        size = (a | b).sum()
        return np.minimum(*looks).sum() + (1 - size / a.size) + (1 - ((x2 - x1) * (y2 - y1) - size) / a.size)

    regions, merges = regions.copy(), []
    while regions.min() < regions.max():
        touching = {
            pair for grid in (regions, regions.T) for pair in zip(grid[1:].flat, grid[:-1].flat, strict=True)
        }
        kept, gone = max((pair for pair in touching if pair[0] != pair[1]), key=similarity)
        regions[regions == gone] = kept
        merges.append(box(regions == kept))
    return merges


@given(seed=st.integers(0, 1000), scale=st.sampled_from([5.0, 30, 90]), min_size=st.sampled_from([1, 4]))
def test_segmentation_matches_the_literal_algorithm(seed, scale, min_size):
    values = np.random.default_rng(seed).integers(0, 40, (6, 7)).astype(np.float32)
    found = segment(*sorted_edges(values[:, :, None]), 6, 7, float(scale), min_size).ravel()
    expected = literal_segments(values, scale, min_size)
    np.testing.assert_array_equal(found[:, None] == found, expected[:, None] == expected)


@pytest.mark.parametrize("seed", range(8))
def test_merging_matches_the_literal_algorithm(seed):
    random = np.random.default_rng(seed)
    distances = ((np.indices((31, 37)).reshape(2, -1).T[:, None] - random.uniform(0, 31, (12, 2))) ** 2).sum(2)
    regions = np.unique(distances.argmin(1), return_inverse=True)[1].reshape(31, 37).astype(np.int32)
    bins = random.integers(0, 4, (31, 37, 1)).astype(np.uint8)
    sizes, boxes, pairs = region_layout(regions)
    merges = merge_regions(sizes, boxes, np.unique(pairs, axis=0), region_histograms(regions, bins, 4))
    assert merges.tolist() == literal_merges(regions, bins[:, :, 0])


def test_finds_objects_and_their_parts_in_an_image_that_it_shrinks():
    image = np.random.default_rng(0).integers(100, 130, (600, 900, 3)).astype(np.uint8)
    image[100:200, 150:400], image[200:330, 150:400], image[400:550, 600:700] = (
        (220, 0, 0),
        (200, 60, 0),
        (0, 0, 200),
    )
    boxes = selective_search(image, **SETTINGS)
    objects = np.array([[150, 100, 400, 330], [150, 100, 400, 200], [600, 400, 700, 550]])
    assert boxes[0].tolist() == [0, 0, 900, 600]
    assert pairwise_iou(objects, boxes).max(1).min() > 0.8
    assert np.triu(pairwise_iou(boxes, boxes), 1).max() <= 0.8 + 1e-4
    np.testing.assert_array_equal(selective_search(image, **SETTINGS | dict(max_boxes=3)), boxes[:3])


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (3, 2), (80, 80)])
def test_a_blank_or_tiny_image_gives_the_whole_image(shape):
    assert selective_search(np.zeros((*shape, 3), np.uint8), **SETTINGS).tolist() == [[0, 0, *shape[::-1]]]


def test_the_cache_follows_content_and_settings(tmp_path, empty_cache):
    source, image = SelectiveSearch(), save_image(tmp_path / "a.png")
    boxes = source(image)
    assert source.is_ready(save_image(tmp_path / "copy.png"))
    assert not SelectiveSearch(max_boxes=2).is_ready(image)
    np.testing.assert_array_equal(source(image), boxes)
    assert not source.is_ready(save_image(image, seed=1))
