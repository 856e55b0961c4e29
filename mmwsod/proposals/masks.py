"""Mask proposals: regions that a promptable segmenter outlines."""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import TASK_UTILS
from mmengine.device import get_device
from torch.nn import functional
from torchvision.ops import nms

from mmwsod.errors import UserError
from mmwsod.formats.cache import cache_entry, cache_folder, file_digest, settings_digest, with_file_digests
from mmwsod.formats.files import atomic_path
from mmwsod.formats.images import image_shape, nearest_shape, read_image, resize_image
from mmwsod.formats.prompts import read_prompts
from mmwsod.ops.masks import cut_masks, figure_boxes, mask_boxes, mask_quality
from mmwsod.ops.precision import fast_dtype
from mmwsod.ops.regions import cell_centres
from mmwsod.proposals.sam import PointSegmenter
from mmwsod.proposals.sources import ProposalSource

_SHAPES = ((384, 512), (512, 384), (448, 448))
_CELL = 16
_MIN_MASK_PIXELS = 3
_LOADING = threading.Lock()  # transformers patches torch while it loads a model.


@TASK_UTILS.register_module()
class MaskProposals(ProposalSource):
    """Masks from SAM 2.1 for single points, made on demand and cached by image content and points.

    Args:
        model_name: A SAM 2 model's name on Hugging Face, or its folder.
        prompts: A file of each image's points, which ``PromptStage`` writes and sets.
        grid: Without that file, the points are a class-blind grid with this many per side.
        scale: The model sees 384x512 pixels times this. It must be a multiple of 0.5.
        zoom: Each step above 1 adds 0.5 to ``scale``, and masks are kept on a grid this many times as fine.
        levels: Every mask is cut at each of these logits. On few pixels the model is unsure of whole
            objects, and at 0 alone most of them fall apart.
        max_iou: A mask whose box overlaps a better one's by more than this is dropped.
    """

    runs_a_model = True
    # Part of the cache key: raise it when the same arguments come to give other masks.
    revision = 2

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
        if scale <= 0 or scale % 0.5:
            raise UserError(f"MaskProposals' scale is {scale}, but must be a multiple of 0.5.")
        self.model_name = model_name
        self.prompts = prompts
        self.grid = grid
        self.scale = scale + (zoom - 1) / 2
        self.zoom = zoom
        self.levels = list(levels)
        self.max_iou = max_iou
        model = with_file_digests(sorted(Path(model_name).glob("*"))) or model_name
        precision = fast_dtype(torch.device(get_device()))
        settings = [model, self.scale, zoom, self.levels, max_iou, precision]
        self.folder = cache_folder("masks", dict(settings=settings, revision=self.revision))

    @cached_property
    def _segmenter(self) -> PointSegmenter:
        return PointSegmenter(self.model_name)

    @cached_property
    def _prompts(self) -> dict[str, Any]:
        return read_prompts(Path(str(self.prompts)))

    def _points(self, image: Path) -> list[list[float]]:
        """An image that the file does not list gets the grid."""
        if self.prompts is not None and file_digest(image) in self._prompts:
            return self._prompts[file_digest(image)]
        return (cell_centres(self.grid, self.grid) / self.grid).tolist()

    def _entry(self, image: Path) -> Path:
        return cache_entry(self.folder, image, f"-{settings_digest(self._points(image))}.npz")

    def is_ready(self, image: Path) -> bool:
        return self._entry(image).is_file()

    def __call__(self, image: Path, position: int | None = None) -> np.ndarray:
        return self.regions(image, position)["boxes"]

    def regions(self, image: Path, position: int | None = None) -> dict[str, np.ndarray]:
        """``boxes``; ``masks``, the share of each cell of a grid that is covered, from 0 to 255; ``quality``."""
        if not (entry := self._entry(image)).is_file():
            with atomic_path(entry) as temporary:
                np.savez_compressed(temporary, **self._segment(image))
        with np.load(entry) as stored:
            regions = dict(stored)
        sides = torch.tensor(image_shape(image)[::-1] * 2)
        boxes = figure_boxes(torch.from_numpy(regions["masks"]) / 255, torch.from_numpy(regions["boxes"]) / sides)
        return regions | dict(boxes=(boxes * sides).numpy())

    def _segment(self, image: Path) -> dict[str, Any]:
        height, width = image_shape(image)
        rows, columns = nearest_shape(_SHAPES, height, width)
        cells = rows // _CELL * self.zoom, columns // _CELL * self.zoom
        boxes, masks, quality = torch.zeros(0, 4), torch.zeros(0, *cells), torch.zeros(0)
        if points := self._points(image):
            shape = round(rows * self.scale), round(columns * self.scale)
            pixels = resize_image(read_image(image, 2 * max(shape)), shape)
            with _LOADING:
                segmenter = self._segmenter
            logits, confidence = segmenter(pixels, torch.tensor(points))
            cut, stability = map(torch.cat, zip(*(cut_masks(logits, level) for level in self.levels), strict=True))
            if (kept := cut.sum((1, 2)) >= _MIN_MASK_PIXELS).any():
                cut, confidence = cut[kept], confidence.repeat(len(self.levels))[kept]
                boxes = mask_boxes(cut)
                quality = mask_quality(cut, boxes, stability[kept], confidence)
                best = nms(boxes, quality, self.max_iou)
                boxes, quality = boxes[best], quality[best]
                masks = functional.adaptive_avg_pool2d(cut[best], cells)
        return dict(
            boxes=boxes.cpu().numpy() * np.array([width, height, width, height], np.float32),
            masks=(masks * 255).round().byte().cpu().numpy(),
            quality=quality.cpu().numpy(),
        )
