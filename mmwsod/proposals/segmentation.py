"""Graph-based segmentation (Felzenszwalb and Huttenlocher, IJCV 2004) on the 4-connected pixel grid.

Edge ``2p`` joins pixel ``p`` to its right neighbour and edge ``2p + 1`` to the one below.
"""

import numba
import numpy as np

# Colour distances are rounded to 1/8, so that a counting sort can order the edges.
_STEPS_PER_UNIT = 8


@numba.njit(cache=True, nogil=True)
def sorted_edges(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edges of a float (H, W, channels) image and their colour distances, lightest first."""
    height, width, channels = colours.shape
    steps = np.full(2 * height * width, -1, np.int32)
    for y in range(height):
        for x in range(width):
            for down in range(2):
                y2, x2 = y + down, x + 1 - down
                if y2 < height and x2 < width:
                    squares = np.float32(0)
                    for channel in range(channels):
                        difference = colours[y, x, channel] - colours[y2, x2, channel]
                        squares += difference * difference
                    steps[2 * (y * width + x) + down] = int(np.sqrt(squares) * _STEPS_PER_UNIT + 0.5)

    starts = np.zeros(steps.max() + 2, np.int32)
    for step in steps:
        if step >= 0:
            starts[step + 1] += 1
    for step in range(1, len(starts)):
        starts[step] += starts[step - 1]
    edges = np.empty(starts[-1], np.int32)
    weights = np.empty(starts[-1], np.float32)
    for edge, step in enumerate(steps):
        if step >= 0:
            edges[starts[step]] = edge
            weights[starts[step]] = step / _STEPS_PER_UNIT
            starts[step] += 1
    return edges, weights


@numba.njit(cache=True, nogil=True, inline="always")
def _root(parents: np.ndarray, pixel: int) -> int:
    while parents[pixel] != pixel:
        parents[pixel] = parents[parents[pixel]]
        pixel = parents[pixel]
    return pixel


@numba.njit(cache=True, nogil=True)
def segment(
    edges: np.ndarray, weights: np.ndarray, height: int, width: int, scale: float, min_size: int
) -> np.ndarray:
    """(H, W) region numbers, from 0 in reading order. A larger ``scale`` gives larger regions."""
    parents = np.arange(height * width).astype(np.int32)
    sizes = np.ones(height * width, np.int32)
    thresholds = np.full(height * width, scale, np.float32)
    open_edges = np.arange(len(edges)).astype(np.int32)
    num_open = len(edges)
    for absorb_small in (False, True):
        visits, num_open = num_open, 0
        for visit in range(visits):
            index = open_edges[visit]
            pixel = edges[index] >> 1
            a = _root(parents, pixel)
            b = _root(parents, pixel + (width if edges[index] & 1 else 1))
            if a == b:
                continue
            if absorb_small:
                joins = min(sizes[a], sizes[b]) < min_size
            else:
                joins = weights[index] <= min(thresholds[a], thresholds[b])
            if joins:
                if sizes[a] < sizes[b]:
                    a, b = b, a
                parents[b] = a
                sizes[a] += sizes[b]
                thresholds[a] = weights[index] + scale / sizes[a]
            else:
                open_edges[num_open] = index
                num_open += 1

    numbers = np.full(height * width, -1, np.int32)
    regions = np.empty(height * width, np.int32)
    count = 0
    for pixel in range(height * width):
        root = _root(parents, pixel)
        if numbers[root] < 0:
            numbers[root] = count
            count += 1
        regions[pixel] = numbers[root]
    return regions.reshape(height, width)
