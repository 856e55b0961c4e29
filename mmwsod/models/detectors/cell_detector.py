"""A one-stage detector that augments features, because cached features have no pixels left to augment."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.models.detectors import SingleStageDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import box_area

from mmwsod.models.samples import ignored_boxes, to_original
from mmwsod.ops.regions import clip_boxes

_MIN_VISIBLE = 0.25


@MODELS.register_module()
class CellDetector(SingleStageDetector):
    """Trains its neck and ``CellHead`` on random, rescaled windows of the backbone's maps.

    Windows are never mirrored: a transformer's cells know which side of an object they are on.

    Args:
        window: A window's side in cells. 0 trains on whole maps.
        scales: The range of the factor by which the maps are rescaled.
        stretch: Each side's factor then varies by up to this much, in logs.
        zoom: Each step above 1 widens the window by a third. ``ZoomStage`` sets it.
        **kwargs: As for mmdet's ``SingleStageDetector``.
    """

    def __init__(
        self,
        window: int = 24,
        scales: Sequence[float] = (0.75, 1.25),
        stretch: float = 0.15,
        zoom: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.window = window * (zoom + 2) // 3
        self.log_scales = math.log(scales[0]), math.log(scales[1])
        self.stretch = stretch

    def loss(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> dict[str, Tensor]:
        if not self.window:
            return super().loss(batch_inputs, batch_data_samples)
        levels = self.backbone(batch_inputs)[: self.neck.num_maps]
        cut = [self._cut([level[at] for level in levels], sample) for at, sample in enumerate(batch_data_samples)]
        windows, samples = zip(*cut, strict=True)
        levels = [torch.stack(maps).permute(0, 3, 1, 2) for maps in zip(*windows, strict=True)]
        return self.bbox_head.loss(self.neck(levels), list(samples))

    def score_proposals(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]
    ) -> list[tuple[Tensor, Tensor]]:
        """For each image, its cells' boxes (P, 4) in the original's pixels and their scores (P, C), before NMS."""
        scored = self.bbox_head.score_cells(self.extract_feat(batch_inputs), batch_data_samples)
        return [
            (to_original(boxes, sample), scores)
            for (boxes, scores), sample in zip(scored, batch_data_samples, strict=True)
        ]

    def add_detections(
        self, scored: list[tuple[Tensor, Tensor]], samples: list[DetDataSample]
    ) -> list[DetDataSample]:
        found = [self.bbox_head.detections(*pair) for pair in scored]
        for one, sample in zip(found, samples, strict=True):
            one.bboxes = clip_boxes(one.bboxes, *sample.ori_shape)
        return self.add_pred_to_datasample(samples, found)

    def class_maps(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> list[Tensor] | None:
        """For each image, the scores (K, H, W) of its tags' classes."""
        if not all("gt_tags" in sample for sample in batch_data_samples):
            return None
        levels, stride = self.extract_feat(batch_inputs), self.bbox_head.stride
        scores = self.bbox_head(levels)[0].sigmoid().transpose(1, 2).unflatten(2, levels[0].shape[2:])
        return [
            maps[sample.gt_tags.label, : -(-sample.img_shape[0] // stride), : -(-sample.img_shape[1] // stride)]
            for maps, sample in zip(scores, batch_data_samples, strict=True)
        ]

    def _cut(self, maps: list[Tensor], sample: DetDataSample) -> tuple[list[Tensor], DetDataSample]:
        """One image's window (side, side, D) of each map, and a sample with its boxes moved to match."""
        stride, device = self.bbox_head.stride, maps[0].device
        cells = np.ceil(np.array(sample.img_shape) / stride)
        scale = np.exp(np.random.uniform(*self.log_scales) + np.random.uniform(-self.stretch, self.stretch, 2))
        corner = np.round((cells * scale - self.window) * np.random.rand(2))
        rows, columns = (np.arange(self.window) + 0.5 + corner[:, None]) / scale[:, None]
        real = ((rows >= 0) & (rows < cells[0]))[:, None] & (columns >= 0) & (columns < cells[1])
        mask = torch.from_numpy(real).to(device, non_blocking=True)[..., None]
        windows = []
        for one in maps:  # The nearest cell, since a blend of cells is unlike any that prediction meets.
            shrink, (height, width) = one.shape[1] / maps[0].shape[1], one.shape[1:]
            y, x = (
                np.clip(at * shrink, 0, size - 1).astype(int) for at, size in ((rows, height), (columns, width))
            )
            flat = torch.from_numpy(y[:, None] * width + x).to(device, non_blocking=True)
            windows.append(one.flatten(1).T.index_select(0, flat.flatten()).unflatten(0, flat.shape).mul_(mask))

        objects = sample.gt_instances.clone()
        moves = np.tile(np.stack([scale, corner * stride])[:, ::-1], 2)
        factors, shifts = torch.from_numpy(moves).to(objects.bboxes, non_blocking=True)
        whole = objects.bboxes * factors - shifts
        objects.bboxes = clip_boxes(whole, self.window * stride, self.window * stride)
        objects.visible = box_area(objects.bboxes) / box_area(whole).clamp(min=1e-6)
        objects.weights = objects.get("weights", 1.0) * (objects.visible > _MIN_VISIBLE)
        tags = {"gt_tags": sample.gt_tags} if "gt_tags" in sample else {}
        zones = InstanceData(bboxes=ignored_boxes(sample) * factors - shifts)
        marks = {"all_boxed": sample.get("all_boxed", False)}
        return windows, DetDataSample(gt_instances=objects, ignored_instances=zones, metainfo=marks, **tags)
