"""S4OD's consistency term: a box should have the same feature in a flipped, turned or cropped view."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.model import stack_batch
from torch import Tensor
from torchvision.ops import box_area

from mmwsod.errors import UserError
from mmwsod.models.samples import batch_rows
from mmwsod.ops.box_features import box_features, consistency_loss, feature_spread
from mmwsod.ops.regions import clip_boxes
from mmwsod.ops.view_changes import ViewChange

_MIN_VISIBLE = 0.9


def view_consistency(
    detector: Any,
    strides: Sequence[int],
    inputs: Any,
    samples: Sequence[DetDataSample],
    rows: list[int],
    seen: tuple[Sequence[Tensor], Sequence[DetDataSample]],
) -> tuple[Tensor, Tensor]:
    """The term over the boxes of the batch's images ``rows``, and the spread of those boxes' features.

    ``seen`` is the features and samples that the head trained on, which may be windows of the images.
    """
    if not rows:  # Still one pass, as on the other ranks, whose synchronised norm layers would wait for it.
        zero = detector.extract_feat(batch_rows(inputs, [0]))[0].sum() * 0
        return zero, zero.detach()
    changes, views = _second_views(detector, inputs, samples, rows)
    levels, seen_samples = seen
    first, second, counted = [], [], []
    for row, change in zip(rows, changes, strict=True):
        shape, objects = samples[row].img_shape[:2], seen_samples[row].gt_instances
        whole = change.boxes(samples[row].gt_instances.bboxes, *shape)
        first.append(objects.bboxes)
        second.append(clip_boxes(whole, *change.shape(*shape)))
        visible = box_area(second[-1]) >= _MIN_VISIBLE * box_area(whole)
        counted.append(visible & (objects.get("visible", 1.0) >= _MIN_VISIBLE))
    features = box_features(batch_rows(levels[: len(strides)], rows), strides, first)
    others, mask = box_features(detector.extract_feat(views), strides, second), torch.cat(counted)
    return consistency_loss(features, others, mask), feature_spread(features.detach(), mask)


def _second_views(
    detector: Any, inputs: Any, samples: Sequence[DetDataSample], rows: list[int]
) -> tuple[Sequence[ViewChange], Any]:
    """Each image's change, and the changed images as a batch: of pixels, or of their cached features."""
    if isinstance(inputs, Tensor):
        changes = [ViewChange.drawn(np.random.randint(2**31)) for _ in rows]
        shapes = (samples[row].img_shape[:2] for row in rows)
        images = (inputs[row, :, :height, :width] for row, (height, width) in zip(rows, shapes, strict=True))
        divisor = getattr(detector.data_preprocessor, "pad_size_divisor", 1)
        return changes, stack_batch(list(map(ViewChange.pixels, changes, images)), divisor)
    if not all("second_view" in samples[row] for row in rows):
        raise UserError("With cached features, s4od needs second_view=True in the unlabelled images' LoadView.")
    cached_changes, cached = zip(*(samples[row].second_view for row in rows), strict=True)
    batches = (stack_batch(list(maps)) for maps in zip(*cached, strict=True))
    return cached_changes, tuple(batch.to(inputs[0], non_blocking=True) for batch in batches)
