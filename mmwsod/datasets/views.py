"""Views: the repeatable ways of showing an image to a backbone, and their cached features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from mmwsod.errors import UserError
from mmwsod.formats.cache import cache_entry, file_digest
from mmwsod.formats.files import write_bytes
from mmwsod.formats.images import read_image, resize_image
from mmwsod.ops.view_changes import ViewChange


@dataclass(frozen=True)
class View:
    """An image resized to ``shape`` (height, width), perhaps mirrored, and then perhaps changed."""

    shape: tuple[int, int]
    flip: bool = False
    change: ViewChange | None = None

    @property
    def final_shape(self) -> tuple[int, int]:
        return self.change.shape(*self.shape) if self.change else self.shape

    def second(self, image: str | Path) -> "View":
        """This view with a change that the image's content decides, so that it too can be cached."""
        return replace(self, change=ViewChange.drawn(int(file_digest(image), 16)))

    def render(self, image: str | Path) -> np.ndarray:
        """The view's pixels in BGR order, as mmdet's pipelines carry them."""
        pixels = resize_image(read_image(image, 2 * max(self.shape)), self.shape)
        pixels = np.ascontiguousarray(pixels[:, :: -1 if self.flip else 1, ::-1])
        if self.change:
            changed = self.change.pixels(torch.from_numpy(pixels).permute(2, 0, 1).float())
            return changed.round().byte().permute(1, 2, 0).contiguous().numpy()
        return pixels

    def features_path(self, folder: Path, image: str | Path) -> Path:
        height, width = self.shape
        changes = "-flip" * self.flip + (f"-{self.change.name}" if self.change else "")
        return cache_entry(folder, image, f"-{height}x{width}{changes}.safetensors")

    def load_features(self, folder: Path, image: str | Path) -> list[Tensor]:
        """The backbone's levels, each (D, H, W) float16, mapped from the cache."""
        try:
            levels = load_file(self.features_path(folder, image))
        except FileNotFoundError:
            raise UserError(
                f"{folder} has no features for {image}: the image or the cache changed during the run. "
                "Run the same command again."
            ) from None
        return [levels[str(index)].permute(2, 0, 1) for index in range(len(levels))]


def save_features(path: Path, levels: Sequence[Tensor]) -> None:
    """Channels last, since heads read a cell's channels together."""
    write_bytes(
        path, save({str(index): level.permute(1, 2, 0).contiguous() for index, level in enumerate(levels)})
    )
