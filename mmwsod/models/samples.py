"""What every head does with a data sample's records."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_project
from mmengine import MessageHub
from torch import Tensor

from mmwsod.errors import UserError
from mmwsod.ops.precision import full_precision


def to_original(boxes: Tensor, sample: DetDataSample) -> Tensor:
    """From the input's pixels to the original image's."""
    if (homography := sample.get("homography_matrix")) is None:
        return boxes
    with full_precision(boxes.device):
        return bbox_project(boxes, np.linalg.inv(homography).astype(np.float32))


def ignored_boxes(sample: DetDataSample) -> Tensor:
    """(N, 4), also for a training sample that has none."""
    found = sample.get("ignored_instances", {}).get("bboxes")
    return sample.gt_instances.bboxes[:0] if found is None else found


def stop_unless_finite(per_image: Tensor, samples: list[DetDataSample]) -> None:
    for finite, sample in zip(per_image.isfinite().tolist(), samples, strict=True):
        if not finite:
            step = MessageHub.get_current_instance().get_info("iter")
            raise UserError(
                f"The model gave NaN or infinity on {sample.get('img_path')}"
                f"{'' if step is None else f' at step {step + 1}'}. If training diverged, lower "
                "optim_wrapper.optimizer.lr or set optim_wrapper.clip_grad."
            )


def batch_rows(batch: Tensor | Sequence[Tensor], rows: list[int]) -> Any:
    """Those images of a batch of pixels, or of each of its levels of features."""
    if isinstance(batch, Tensor):
        return torch.stack([batch[row] for row in rows])  # A list as an index would be copied to the device.
    return tuple(batch_rows(level, rows) for level in batch)
