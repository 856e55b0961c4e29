"""Views: the repeatable ways of showing an image to a backbone, and their cached features."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.torch import load_file, save_file
from torch import Tensor

from mmwsod.errors import UserError
from mmwsod.formats.cache import cache_entry
from mmwsod.formats.images import read_image, resize_image


@dataclass(frozen=True)
class View:
    """An image resized to ``shape`` (height, width) and perhaps mirrored."""

    shape: tuple[int, int]
    flip: bool = False

    def render(self, image: str | Path) -> np.ndarray:
        """The view's pixels in BGR order, as mmdet's pipelines carry them."""
        pixels = resize_image(read_image(image), self.shape)
        return np.ascontiguousarray(pixels[:, :: -1 if self.flip else 1, ::-1])

    def features_path(self, folder: Path, image: str | Path) -> Path:
        height, width = self.shape
        return cache_entry(folder, image, f"-{height}x{width}{'-flip' * self.flip}.safetensors")

    def load_features(self, folder: Path, image: str | Path) -> list[Tensor]:
        """The backbone's levels, each (D, H, W) float16, mapped from the cache."""
        try:
            levels = load_file(self.features_path(folder, image))
        except FileNotFoundError:
            raise UserError(
                f"{folder} has no features for {image}: the image or the cache changed during the run. "
                "Run the same command again."
            ) from None
        return [levels[str(index)] for index in range(len(levels))]


def save_features(path: Path, levels: Sequence[Tensor]) -> None:
    save_file({str(index): level.contiguous() for index, level in enumerate(levels)}, path)
