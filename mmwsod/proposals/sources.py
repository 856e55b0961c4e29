"""Registered sources of proposals, for ``LoadRegionProposals``."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import TASK_UTILS

from mmwsod.errors import UserError
from mmwsod.formats.cache import cache_entry, cache_folder, is_cached
from mmwsod.formats.files import atomic_path
from mmwsod.formats.image_names import NameIndex
from mmwsod.formats.images import image_shape, read_image
from mmwsod.formats.proposal_files import StoredProposals, image_number, read_proposals
from mmwsod.parallel import ordered_map


class ProposalSource(ABC):
    bytes_per_image = 0  # In the cache.

    @abstractmethod
    def __call__(self, image: Path, position: int | None = None) -> np.ndarray:
        """(N, 4) distinct boxes inside the image, best first. ``position`` is its place in the data set."""

    def regions(self, image: Path, position: int | None = None) -> dict[str, np.ndarray]:
        """The ``boxes``, and whatever else this source knows of each."""
        return dict(boxes=self(image, position))

    def is_ready(self, image: Path) -> bool:
        """Whether calling ahead of training would neither save time nor find a fault."""
        return False

    def prepare(self, images: Sequence[tuple[Path, int]]) -> Iterator[Any]:
        """Make or check the proposals of images, each with its position, on all cores. Yields once for each."""
        return ordered_map(lambda job: self(*job), images)

    def check_length(self, num_images: int) -> None:  # noqa: B027
        """Raise if this source cannot be for a data set of this length."""


@TASK_UTILS.register_module()
class SelectiveSearch(ProposalSource):
    """Our selective search, run on demand and cached by image content.

    For the arguments see :func:`mmwsod.proposals.selective_search.selective_search`. ``zoom``, which
    ``ZoomStage`` sets, multiplies the sides that ``max_pixels`` allows.
    """

    # Part of the cache key: raise it when the same arguments come to give other boxes.
    revision = 2

    def __init__(
        self,
        max_boxes: int = 1500,
        max_pixels: int = 120_000,
        scales: Sequence[float] = (200, 400),
        max_iou: float = 0.8,
        zoom: int = 1,
    ) -> None:
        self.settings: dict[str, Any] = dict(
            max_boxes=max_boxes, max_pixels=max_pixels * zoom**2, scales=list(scales), max_iou=max_iou
        )
        self.bytes_per_image = 16 * max_boxes
        self.folder = cache_folder("selective-search", dict(self.settings, revision=self.revision))

    def is_ready(self, image: Path) -> bool:
        return is_cached(cache_entry(self.folder, image, ".npy"))

    def __call__(self, image: Path, position: int | None = None) -> np.ndarray:
        entry = cache_entry(self.folder, image, ".npy")
        if entry.is_file():
            return np.load(entry)
        from mmwsod.proposals.selective_search import selective_search  # A warm cache needs no numba.

        boxes = selective_search(read_image(image), **self.settings)
        with atomic_path(entry) as temporary:
            np.save(temporary, boxes)
        return boxes


@TASK_UTILS.register_module()
class ProposalFile(ProposalSource):
    """Proposals from a file, or a folder with a file per image, in any format of docs/proposals.md.

    Args:
        path: The file or folder.
        max_outside: The share of an image's boxes that may leave it before the file is taken to be
            for other images.
    """

    def __init__(self, path: str, max_outside: float = 0.1) -> None:
        self.path = Path(path)
        self.max_outside = max_outside

    @cached_property
    def _stored(self) -> StoredProposals:
        return read_proposals(self.path)

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(map(str, self._stored.ids or ()), self.path)

    def check_length(self, num_images: int) -> None:
        if self._stored.ids is None and len(self._stored.entries) != num_images:
            raise UserError(
                f"{self.path} lists proposals for {len(self._stored.entries)} images by position alone, "
                f"but the data set has {num_images}."
            )

    def __call__(self, image: Path, position: int | None = None) -> np.ndarray:
        index = position if self._stored.ids is None else self._find(image)
        if index is None or index >= len(self._stored.entries):
            raise UserError(f"{self.path} has no proposals for {image}.")
        height, width = image_shape(image)
        if self._stored.shapes is not None and tuple(self._stored.shapes[index]) != (height, width):
            its_height, its_width = self._stored.shapes[index]
            raise UserError(
                f"{self.path} is for a {its_width}x{its_height} image, but {image} is {width}x{height}."
            )
        boxes = self._stored.boxes(index)
        inside = boxes.clip(0, np.array([width, height, width, height], np.float32))
        # Two pixels of slack cover the files' differing conventions. NaN counts as outside.
        outside = int((~(abs(boxes - inside) <= 2)).any(1).sum())
        if outside > self.max_outside * len(boxes):
            raise UserError(
                f"{self.path} does not match {image}: {outside} of its {len(boxes)} boxes leave the "
                f"{width}x{height} image. Are x and y swapped, or is the file for other images?"
            )
        inside = inside[(inside[:, 2:] > inside[:, :2]).all(1)]
        return inside[np.sort(np.unique(inside, axis=0, return_index=True)[1])]

    def _find(self, image: Path) -> int | None:
        index = self._index.find(image.absolute().as_posix())
        number = image_number(image.stem)
        return self._index.find(str(number)) if index is None and number is not None else index
