"""Telling near-copies of an image by a perceptual hash, which survives resizing, recompression and mirroring."""

from pathlib import Path

import numba
import numpy as np
from PIL import Image
from scipy.fft import dctn

from mmwsod.formats.cache import file_digest
from mmwsod.formats.images import image_shape, read_image

MAX_DIFFERENT_BITS = 6


def perceptual_hashes(path: str | Path) -> np.ndarray:
    """Two uint64: of the image and of its mirror image. A bit says if a low frequency is above their median."""
    grey = Image.fromarray(read_image(path, min_side=64)).convert("L").resize((32, 32), Image.Resampling.LANCZOS)
    low = dctn(np.asarray(grey, np.float64))[:8, :8]
    both = np.stack([low, low * (-1) ** np.arange(8)]).reshape(2, 64)
    return np.packbits(both > np.median(both, 1, keepdims=True)).view(np.uint64)


@numba.njit(cache=True, nogil=True)
def _count_bits(bits: np.uint64) -> np.uint64:  # LLVM knows this pattern, and emits one instruction.
    bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
    bits = (bits & np.uint64(0x3333333333333333)) + ((bits >> np.uint64(2)) & np.uint64(0x3333333333333333))
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (bits * np.uint64(0x0101010101010101)) >> np.uint64(56)


@numba.njit(cache=True, nogil=True)
def first_copies(hashes: np.ndarray, protected: int) -> np.ndarray:
    """For each row of ``hashes`` (N, 2), an earlier row that is kept and of which it is a near-copy, or -1.

    The first ``protected`` rows are all kept.
    """
    originals = np.full(len(hashes), -1)
    kept, rows, count = np.empty(len(hashes), np.uint64), np.empty(len(hashes), np.int64), 0
    for row in range(len(hashes)):
        plain, mirrored = hashes[row]
        for other in range(count if row >= protected else 0):
            if min(_count_bits(kept[other] ^ plain), _count_bits(kept[other] ^ mirrored)) <= MAX_DIFFERENT_BITS:
                originals[row] = rows[other]
                break
        if originals[row] < 0:
            kept[count], rows[count], count = plain, row, count + 1
    return originals


def is_same_picture(first: Path, second: Path) -> bool:
    """Whether boxes on one fit the other: the same file, or one that was only saved again."""
    if file_digest(first) == file_digest(second):
        return True
    different = int(perceptual_hashes(first)[0] ^ perceptual_hashes(second)[0]).bit_count()
    return image_shape(first) == image_shape(second) and different <= MAX_DIFFERENT_BITS
