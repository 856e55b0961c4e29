"""Mask proposals: regions that a promptable segmenter outlines."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import TASK_UTILS
from torch import Tensor
from torchvision.ops import nms

from mmwsod.device import current_device, frozen_batch_size
from mmwsod.errors import UserError
from mmwsod.formats.cache import (
    cache_entry,
    cache_folder,
    file_digest,
    is_cached,
    settings_digest,
    with_file_digests,
)
from mmwsod.formats.files import atomic_path
from mmwsod.formats.images import image_shape, nearest_shape, read_image, resize_image
from mmwsod.formats.prompts import read_prompts
from mmwsod.ops.masks import cell_shares, cut_masks, figure_boxes, mask_boxes, mask_quality
from mmwsod.ops.precision import fast_dtype
from mmwsod.ops.regions import cell_centres
from mmwsod.parallel import alike_batches, model_map
from mmwsod.proposals.sam import PointSegmenter
from mmwsod.proposals.sources import ProposalSource

_SHAPES = ((384, 512), (512, 384), (448, 448))
_CELL = 16
_MIN_MASK_PIXELS = 3
_LOADING = threading.Lock()  # Or every thread would load a model of its own.


@TASK_UTILS.register_module()
class MaskProposals(ProposalSource):
    """Masks from SAM 2.1 for single points, made on demand and cached by image content and points.

    Args:
        model_name: A SAM 2 model's name on Hugging Face, or its folder.
        prompts: A file of each image's points, which ``PromptStage`` writes and sets.
        grid: Without that file, the points are a class-blind grid with this many per side.
        scale: The model sees 384x512 pixels times this, rounded to multiples of 32.
        zoom: Each step above 1 adds 0.5 to ``scale``, and masks are kept on a grid this many times as fine.
        levels: Every mask is cut at each of these logits. On few pixels the model is unsure of whole
            objects, and at 0 alone most of them fall apart.
        max_iou: A mask whose box overlaps a better one's by more than this is dropped.
    """

    # Part of the cache key: raise it when the same arguments come to give other masks.
    revision = 3

    def __init__(
        self,
        model_name: str = "facebook/sam2.1-hiera-tiny",
        prompts: str | None = None,
        grid: int = 8,
        scale: float = 1.0,
        zoom: int = 1,
        levels: Sequence[float] = (0, -1, -2),
        max_iou: float = 0.95,
    ) -> None:
        if scale < 0.25:
            raise UserError(f"MaskProposals' scale is {scale}, but must be at least 0.25.")
        self.model_name = model_name
        self.prompts = prompts
        self.grid = grid
        self.scale = scale + (zoom - 1) / 2
        self.zoom = zoom
        self.levels = list(levels)
        self.max_iou = max_iou
        model = with_file_digests(sorted(Path(model_name).glob("*"))) or model_name
        self.bytes_per_image = 8000 * zoom**2
        self.device = current_device()
        settings = [model, self.scale, zoom, self.levels, max_iou, fast_dtype(self.device)]
        self.folder = cache_folder("masks", dict(settings=settings, revision=self.revision))

    @cached_property
    def _segmenter(self) -> PointSegmenter:
        return PointSegmenter(self.model_name, self.device)

    @cached_property
    def _prompts(self) -> dict[str, Any]:
        return read_prompts(Path(str(self.prompts)))

    def _points(self, image: Path) -> list[list[float]]:
        """An image that the file does not list gets the grid."""
        if self.prompts is not None and file_digest(image) in self._prompts:
            return self._prompts[file_digest(image)].tolist()
        return (cell_centres(self.grid, self.grid) / self.grid).tolist()

    def _entry(self, image: Path) -> Path:
        return cache_entry(self.folder, image, f"-{settings_digest(self._points(image))}.npz")

    def is_ready(self, image: Path) -> bool:
        return is_cached(self._entry(image))

    def prepare(self, images: Sequence[tuple[Path, int]]) -> Iterator[Any]:
        batches = alike_batches((image for image, _ in images), _nearest_shape, frozen_batch_size(self.device))
        return itertools.chain.from_iterable(model_map(self._fill, batches, self.device))

    def __call__(self, image: Path, position: int | None = None) -> np.ndarray:
        return self.regions(image, position)["boxes"]

    def regions(self, image: Path, position: int | None = None) -> dict[str, np.ndarray]:
        """``boxes``; ``masks``, the share of each cell of a grid that is covered, from 0 to 255; ``quality``."""
        if not (entry := self._entry(image)).is_file():
            self._fill([image])
        with np.load(entry) as stored:
            regions = dict(stored)
        sides = torch.tensor(image_shape(image)[::-1] * 2)
        boxes = figure_boxes(torch.from_numpy(regions["masks"]) / 255, torch.from_numpy(regions["boxes"]) / sides)
        return regions | dict(boxes=(boxes * sides).numpy())

    def _fill(self, images: list[Path]) -> list[Path]:
        """Cache the masks of images that have one nearest shape."""
        rows, columns = _nearest_shape(images[0])
        shape = 32 * round(rows * self.scale / 32), 32 * round(columns * self.scale / 32)
        cells = rows // _CELL * self.zoom, columns // _CELL * self.zoom
        points = {image: torch.tensor(found) for image in images if (found := self._points(image))}
        outputs = {}
        if points:
            pixels = [resize_image(read_image(image, 2 * max(shape)), shape) for image in points]
            with _LOADING:
                segmenter = self._segmenter
            outputs = dict(zip(points, segmenter(pixels, list(points.values())), strict=True))
        for image in images:
            boxes, masks, quality = (self._best(*outputs[image], cells) if image in outputs else None) or (
                torch.zeros(0, 4),
                torch.zeros(0, *cells),
                torch.zeros(0),
            )
            with atomic_path(self._entry(image)) as temporary:
                np.savez_compressed(
                    temporary,
                    boxes=boxes.cpu().numpy() * np.array(image_shape(image)[::-1] * 2, np.float32),
                    masks=(masks * 255).round().byte().cpu().numpy(),
                    quality=quality.cpu().numpy(),
                )
        return images

    def _best(self, logits: Tensor, confidence: Tensor, cells: tuple[int, int]) -> tuple[Tensor, ...]:
        """Boxes as shares of the sides, masks on the grid of ``cells``, and quality; or nothing."""
        cut, stability = cut_masks(logits, self.levels)
        if not len(kept := (cut.sum((1, 2)) >= _MIN_MASK_PIXELS).nonzero()[:, 0]):
            return ()
        cut, confidence = cut[kept], confidence.repeat(len(self.levels))[kept]
        boxes = mask_boxes(cut)
        quality = mask_quality(cut, boxes, stability[kept], confidence)
        best = nms(boxes, quality, self.max_iou)
        return boxes[best], cell_shares(cut[best], *cells), quality[best]


def _nearest_shape(image: Path) -> tuple[int, int]:
    return nearest_shape(_SHAPES, *image_shape(image))
