"""Judging a detector by tags alone: an image has a class if its best box of that class reaches a threshold."""

import numpy as np

from mmwsod.formats.labels import ABSENT, PRESENT


def choose_thresholds(scores: np.ndarray, tags: np.ndarray, usual: float) -> np.ndarray:
    """For each class, the threshold with the best F1 over the images, from 0.8 to 3 times the ``usual`` one.

    ``scores`` and ``tags`` are (images, classes). A class that no image has, or that none lacks, gets the usual.
    """
    thresholds = np.full(tags.shape[1], usual)
    for label in np.flatnonzero((tags == PRESENT).any(0) & (tags == ABSENT).any(0)):
        known = tags[:, label] != 0
        order = np.argsort(-scores[known, label], kind="stable")
        values, present = np.append(scores[known, label][order], 0), tags[known, label][order] == PRESENT
        f1 = 2 * present.cumsum() / (np.arange(1, len(present) + 1) + present.sum())
        cut = np.where(values[:-1] > values[1:], f1, 0).argmax()  # No threshold parts equal scores.
        thresholds[label] = np.clip(np.sqrt(values[cut] * values[cut + 1]), 0.8 * usual, 3 * usual)
    return thresholds


def tag_counts(scores: np.ndarray, tags: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """(classes, 3): how many images were rightly flagged, wrongly flagged, and missed."""
    flagged = scores >= thresholds
    outcomes = flagged & (tags == PRESENT), flagged & (tags == ABSENT), ~flagged & (tags == PRESENT)
    return np.stack([images.sum(0) for images in outcomes], 1)
