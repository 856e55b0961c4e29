"""Hierarchical grouping of regions, the core of selective search (Uijlings et al., IJCV 2013)."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def region_layout(regions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each region's pixel count (R,) and box (R, 4), and the touching pairs (P, 2), with repeats."""
    height, width = regions.shape
    count = regions.max() + 1
    sizes = np.zeros(count, np.float32)
    boxes = np.zeros((count, 4), np.int32)
    boxes[:, :2] = max(height, width)
    pairs = np.empty((2 * height * width, 2), np.int32)
    num_pairs = 0
    for y in range(height):
        for x in range(width):
            region = regions[y, x]
            sizes[region] += 1
            boxes[region, 0] = min(boxes[region, 0], x)
            boxes[region, 1] = min(boxes[region, 1], y)
            boxes[region, 2] = max(boxes[region, 2], x + 1)
            boxes[region, 3] = y + 1
            for other in (regions[y, min(x + 1, width - 1)], regions[min(y + 1, height - 1), x]):
                if other != region:
                    pairs[num_pairs, 0] = min(region, other)
                    pairs[num_pairs, 1] = max(region, other)
                    num_pairs += 1
    return sizes, boxes, pairs[:num_pairs]


@numba.njit(cache=True, nogil=True)
def region_histograms(regions: np.ndarray, bins: np.ndarray, num_bins: int) -> np.ndarray:
    """(R, K * num_bins) histograms that sum to 1, of K bin numbers per pixel, (H, W, K)."""
    height, width, kinds = bins.shape
    histograms = np.zeros((regions.max() + 1, kinds * num_bins), np.float32)
    for y in range(height):
        for x in range(width):
            for kind in range(kinds):
                histograms[regions[y, x], kind * num_bins + bins[y, x, kind]] += 1
    for region in range(len(histograms)):
        total = histograms[region].sum()
        for column in range(kinds * num_bins):
            histograms[region, column] /= total
    return histograms


@numba.njit(cache=True, nogil=True, fastmath=True)
def _similarity(a: int, b: int, sizes: np.ndarray, boxes: np.ndarray, looks: np.ndarray, area: float) -> float:
    shared_look = np.float32(0)
    for column in range(looks.shape[1]):
        shared_look += min(looks[a, column], looks[b, column])
    width = max(boxes[a, 2], boxes[b, 2]) - min(boxes[a, 0], boxes[b, 0])
    height = max(boxes[a, 3], boxes[b, 3]) - min(boxes[a, 1], boxes[b, 1])
    size = sizes[a] + sizes[b]
    smallness = 1 - size / area
    fill = 1 - (width * height - size) / area
    return shared_look + smallness + fill


@numba.njit(cache=True, nogil=True)
def merge_regions(sizes: np.ndarray, boxes: np.ndarray, pairs: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """Merge the most similar neighbours until one region is left.

    Similarity is the intersection of the ``looks`` histograms plus the paper's size and fill terms.
    ``pairs`` lists each pair of neighbours once. Returns the boxes of the R - 1 merges, in order.
    """
    sizes, boxes, pairs, looks = sizes.copy(), boxes.copy(), pairs.copy(), looks.copy()
    area = sizes.sum()
    live = len(pairs)
    similarities = np.empty(live, np.float32)
    for pair in range(live):
        similarities[pair] = _similarity(pairs[pair, 0], pairs[pair, 1], sizes, boxes, looks, area)

    merged = np.empty((len(sizes) - 1, 4), np.int32)
    last_linked = np.full(len(sizes), -1, np.int32)
    for step in range(len(merged)):
        best = similarities[:live].argmax()
        kept, gone = pairs[best, 0], pairs[best, 1]
        share = sizes[gone] / (sizes[kept] + sizes[gone])
        for column in range(looks.shape[1]):
            looks[kept, column] += share * (looks[gone, column] - looks[kept, column])
        sizes[kept] += sizes[gone]
        for edge in range(4):
            mine, theirs = boxes[kept, edge], boxes[gone, edge]
            boxes[kept, edge] = merged[step, edge] = min(mine, theirs) if edge < 2 else max(mine, theirs)

        for pair in range(live - 1, -1, -1):
            a, b = pairs[pair, 0], pairs[pair, 1]
            a_merged, b_merged = a in (kept, gone), b in (kept, gone)
            if not (a_merged or b_merged):
                continue
            other = b if a_merged else a
            if (a_merged and b_merged) or last_linked[other] == step:
                live -= 1
                pairs[pair, 0], pairs[pair, 1] = pairs[live, 0], pairs[live, 1]
                similarities[pair] = similarities[live]
            else:
                last_linked[other] = step
                pairs[pair, 0], pairs[pair, 1] = kept, other
                similarities[pair] = _similarity(kept, other, sizes, boxes, looks, area)
    return merged


@numba.njit(cache=True, nogil=True)
def first_distinct(boxes: np.ndarray, max_iou: float, limit: int) -> np.ndarray:
    """Indices of the first ``limit`` boxes whose IoU with every box kept before is at most ``max_iou``."""
    kept = np.empty(min(limit, len(boxes)), np.int64)
    count = 0
    for index in range(len(boxes)):
        if count == len(kept):
            break
        x1, y1, x2, y2 = boxes[index]
        for earlier in range(count):
            other = kept[earlier]
            a1, b1, a2, b2 = boxes[other, 0], boxes[other, 1], boxes[other, 2], boxes[other, 3]
            shared = max(0, min(x2, a2) - max(x1, a1)) * max(0, min(y2, b2) - max(y1, b1))
            if shared > max_iou * ((x2 - x1) * (y2 - y1) + (a2 - a1) * (b2 - b1) - shared):
                break
        else:
            kept[count] = index
            count += 1
    return kept[:count]
