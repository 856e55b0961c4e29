"""Exact L1 distances on a CPU, where ``torch.cdist`` is not vectorised."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True, fastmath=True)
def l1_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    distances = np.empty((len(first), len(second)), np.float32)
    for row in range(len(first)):
        for column in range(len(second)):
            total = np.float32(0)
            for axis in range(first.shape[1]):
                total += abs(first[row, axis] - second[column, axis])
            distances[row, column] = total
    return distances
