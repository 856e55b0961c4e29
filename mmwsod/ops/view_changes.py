"""Exact flips, quarter turns and crops of an image, and of the boxes on it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_CROP_SHARE = 0.8
_CROP_PLACES = 5  # Along each side.


@dataclass(frozen=True)
class ViewChange:
    """One of: a mirror, ``turns`` anticlockwise quarter turns, or a crop that is enlarged to the image's size.

    ``crop`` is the window's place down and across the image, each from 0 to 4.
    """

    flip: bool = False
    turns: int = 0
    crop: tuple[int, int] | None = None

    @classmethod
    def drawn(cls, seed: int) -> "ViewChange":
        """The three kinds are equally likely."""
        kind, turns, down, across = np.random.default_rng(seed).integers([3, 3, *[_CROP_PLACES] * 2]).tolist()
        return (cls(flip=True), cls(turns=turns + 1), cls(crop=(down, across)))[kind]

    @property
    def name(self) -> str:
        return "flip" if self.flip else "crop{}{}".format(*self.crop) if self.crop else f"turn{self.turns}"

    def shape(self, height: int, width: int) -> tuple[int, int]:
        return (width, height) if self.turns % 2 else (height, width)

    def pixels(self, image: Tensor) -> Tensor:
        """``image`` is (D, H, W), of floats."""
        if self.flip:
            return image.flip(2)
        if not self.crop:
            return image.rot90(self.turns, (1, 2))
        (top, rows), (left, columns) = map(_window, image.shape[1:], self.crop)
        window = image[None, :, top : top + rows, left : left + columns]
        return functional.interpolate(window, image.shape[1:], mode="bilinear")[0]

    def boxes(self, boxes: Tensor, height: int, width: int) -> Tensor:
        """Boxes (N, 4) on an image of that size, in float32. A crop's are not clipped."""
        x1, y1, x2, y2 = boxes.float().unbind(1)
        if self.flip:
            x1, x2 = width - x2, width - x1
        elif self.crop:
            (top, rows), (left, columns) = map(_window, (height, width), self.crop)
            x1, x2 = ((x - left) * (width / columns) for x in (x1, x2))
            y1, y2 = ((y - top) * (height / rows) for y in (y1, y2))
        for _ in range(self.turns):
            x1, y1, x2, y2, height, width = y1, width - x2, y2, width - x1, width, height
        return torch.stack([x1, y1, x2, y2], 1)


def _window(side: int, place: int) -> tuple[int, int]:
    """A crop's first pixel and its length."""
    length = round(side * _CROP_SHARE)
    return (side - length) * place // (_CROP_PLACES - 1), length
