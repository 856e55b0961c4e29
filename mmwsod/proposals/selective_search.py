"""Selective search (Uijlings et al., IJCV 2013): boxes from hierarchies of merged regions.

Two departures from the paper save time: the image is shrunk to a fixed number of pixels, and texture
is one joint histogram of gradient direction and strength per channel. The time goes into many
hierarchies, and boxes that nearly repeat a better-ranked one are dropped to make room for theirs.
"""

import itertools
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from mmwsod.formats.images import resize_image
from mmwsod.proposals.grouping import first_distinct, merge_regions, region_histograms, region_layout
from mmwsod.proposals.segmentation import segment, sorted_edges

_COLOUR_SPACES = (cv2.COLOR_RGB2HSV, cv2.COLOR_RGB2Lab)
_COLOUR_BINS = 25
_DIRECTIONS = 8
_STRENGTH_STEPS = (4, 12, 32, 80)
_BLUR_SIGMAS = (0.3, 0.8)
_MIN_REGION_PIXELS = 70
_MIN_SIDE = 10


def selective_search(
    image: np.ndarray, max_boxes: int, max_pixels: int, scales: Sequence[float], max_iou: float
) -> np.ndarray:
    """Propose boxes for an RGB uint8 image. The same image always gives the same boxes.

    Args:
        image: (H, W, 3) pixels.
        max_boxes: The most boxes to return.
        max_pixels: Larger images are shrunk to this many pixels. Raise it for small objects.
        scales: The segmentations' scale parameters, each used in two colour spaces and at two blurs.
        max_iou: A box that overlaps a better-ranked one by more than this is dropped.

    Returns:
        (N, 4) float32 boxes in the image's pixels, best first. The first is the whole image.
    """
    height, width = image.shape[:2]
    shrink = min(1.0, (max_pixels / (height * width)) ** 0.5)
    rows, columns = max(1, round(height * shrink)), max(1, round(width * shrink))
    hierarchies = list(_hierarchies(resize_image(image, (rows, columns)), scales))

    # As in the paper: the depth in the hierarchy times a random number, so late merges tend to lead.
    depths = np.concatenate([np.arange(len(boxes))[::-1] for boxes in hierarchies])
    ranks = depths * np.random.default_rng(0).random(len(depths))
    boxes = np.concatenate(hierarchies)[np.argsort(ranks, kind="stable")]
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2] >= np.minimum(_MIN_SIDE, [columns, rows])).all(1)]
    boxes = boxes[first_distinct(boxes, max_iou, max_boxes)]
    return (boxes * np.tile([width / columns, height / rows], 2)).astype(np.float32)


def _hierarchies(image: np.ndarray, scales: Sequence[float]) -> Iterator[np.ndarray]:
    """For each colour space, blur, scale and similarity: the regions' boxes, then those of their merges."""
    for conversion, sigma in itertools.product(_COLOUR_SPACES, _BLUR_SIGMAS):
        colours = cv2.cvtColor(image, conversion)
        smooth = cv2.GaussianBlur(colours.astype(np.float32), (0, 0), sigma)
        edges, weights = sorted_edges(smooth)
        colour_bins = (colours.astype(np.uint16) * _COLOUR_BINS >> 8).astype(np.uint8)
        texture_bins = _texture_bins(smooth)
        for scale in scales:
            regions = segment(edges, weights, *image.shape[:2], float(scale), _MIN_REGION_PIXELS)
            sizes, boxes, touching = region_layout(regions)
            pairs = np.unique(touching.view(np.int64)).view(np.int32).reshape(-1, 2)
            colour = region_histograms(regions, colour_bins, _COLOUR_BINS)
            texture = region_histograms(regions, texture_bins, _DIRECTIONS * (len(_STRENGTH_STEPS) + 1))
            for looks in (np.hstack([colour, texture]), texture, colour, np.zeros((len(sizes), 0), np.float32)):
                yield np.concatenate([boxes, merge_regions(sizes, boxes, pairs, looks)])


def _texture_bins(colours: np.ndarray) -> np.ndarray:
    strength, angle = cv2.cartToPolar(cv2.Sobel(colours, -1, 1, 0), cv2.Sobel(colours, -1, 0, 1))
    bins = (angle * np.float32(_DIRECTIONS / (2 * np.pi))).astype(np.uint8) % _DIRECTIONS
    for step in _STRENGTH_STEPS:
        bins += (strength > step) * np.uint8(_DIRECTIONS)
    return bins
