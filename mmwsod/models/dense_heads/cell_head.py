"""A dense head that learns in few steps, from boxes that may be wrong or missing."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from mmwsod.errors import refuse_unknown_keys
from mmwsod.models.samples import ignored_boxes, stop_unless_finite, to_original
from mmwsod.ops.dense_targets import assign_cells
from mmwsod.ops.detections import NESTED_PENALTY, vote_detections
from mmwsod.ops.precision import full_precision
from mmwsod.ops.regions import cell_centres, clip_boxes
from mmwsod.ops.safe_zone import points_in_zone

_TEST_CFG = dict(score_thr=0.005, iou_threshold=0.5, max_per_img=100, vote_iou=None, nested_penalty=NESTED_PENALTY)


@MODELS.register_module()
class CellHead(nn.Module):
    """Each cell of one map predicts a box and, per class, that box's quality. Losses: quality focal and GIoU.

    A sample's ``ignored_instances`` are a safe zone: cells in them learn nothing, unless they are an object's.

    Args:
        num_classes: Without the background.
        in_channels: The channels of the first level.
        skip_channels: Those of the second, the backbone's own features, which add to the class scores.
        stride: Pixels per cell.
        tagged_background: The weight of background cells for a class that the image is tagged with, since
            some of them are objects that mining missed. For a class whose tag is unknown it is 0.
        train_cfg: Unused. mmdet's detectors pass it.
        test_cfg: ``score_thr``, ``iou_threshold`` and ``max_per_img`` for NMS; ``vote_iou``, above which the
            boxes around a detection are averaged into it, where None means ``iou_threshold``; and
            ``nested_penalty``, the share of its score that a box loses inside or around a better one.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        skip_channels: int,
        stride: int,
        tagged_background: float = 0.6,
        train_cfg: Any = None,
        test_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        refuse_unknown_keys("model.test_cfg", test_cfg, _TEST_CFG)
        self.num_classes = num_classes
        self.stride = stride
        self.tagged_background = tagged_background
        self.test_cfg: dict[str, Any] = _TEST_CFG | (test_cfg or {})
        self.classify = nn.Linear(in_channels, num_classes)
        self.skip = nn.Linear(skip_channels, num_classes, bias=False)
        self.regress = nn.Linear(in_channels, 4)
        nn.init.constant_(self.classify.bias, -5)
        nn.init.zeros_(self.skip.weight)
        nn.init.normal_(self.regress.weight, std=0.006)
        nn.init.constant_(self.regress.bias, 1.2)

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Logits (B, P, C) and boxes (B, P, 4) in cell units, row by row."""
        cells, raw = (level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels)
        logits = (self.classify(cells) + 0.2 * self.skip(raw)).float()
        with full_precision(cells.device):
            reach = self.regress(cells.float()).clamp(max=5).exp()
        centres = cell_centres(levels[0].shape[2], levels[0].shape[3], cells.device)
        return logits, torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2)

    def loss(self, levels: Sequence[Tensor], samples: list[DetDataSample]) -> dict[str, Tensor]:
        logits, predicted = self(levels)
        boxes, labels, weights = _padded_objects(samples)
        boxes = boxes / self.stride
        centres = cell_centres(levels[0].shape[2], levels[0].shape[3], logits.device)
        targets = assign_cells(centres, predicted.detach(), boxes, weights)

        owned = labels.gather(1, targets.owners)[..., None] == torch.arange(self.num_classes, device=labels.device)
        owned &= targets.class_weights[..., None] > 0
        wanted = owned * targets.quality[..., None]
        background = torch.stack([self._background_weights(sample, logits) for sample in samples])
        class_weights = torch.where(owned, targets.class_weights[..., None], background[:, None])
        zones = _padded([ignored_boxes(sample) for sample in samples]) / self.stride
        class_weights *= (~points_in_zone(centres, zones) | (targets.class_weights > 0))[..., None]
        errors = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        class_loss = errors * (logits.sigmoid() - wanted).square() * class_weights

        wanted_boxes = boxes.gather(1, targets.owners[..., None].expand(-1, -1, 4))
        box_loss = (1 - bbox_overlaps(predicted, wanted_boxes, "giou", is_aligned=True)) * targets.box_weights
        total = targets.box_weights.sum().clamp(min=1)
        return dict(loss_cls=0.5 * class_loss.sum() / total, loss_bbox=2 * box_loss.sum() / total)

    def _background_weights(self, sample: DetDataSample, logits: Tensor) -> Tensor:
        if "gt_tags" not in sample or sample.get("all_boxed"):
            return logits.new_ones(self.num_classes)
        return torch.where(sample.gt_tags.score > 0, self.tagged_background, -sample.gt_tags.score)

    def score_cells(self, levels: Sequence[Tensor], samples: list[DetDataSample]) -> list[tuple[Tensor, Tensor]]:
        """For each image, its cells' boxes (P, 4) in the input's pixels and their scores (P, C), before NMS.

        A sample with tags gets only its classes.
        """
        logits, predicted = self(levels)
        stop_unless_finite(logits.amax((1, 2)), samples)
        scored = []
        for scores, boxes, sample in zip(logits.sigmoid(), predicted, samples, strict=True):
            rows, columns = (-(-side // self.stride) for side in sample.img_shape)
            scores, boxes = (
                values.unflatten(0, levels[0].shape[2:])[:rows, :columns].flatten(0, 1)
                for values in (scores, boxes)
            )
            if "gt_tags" in sample:
                scores = scores.masked_fill(sample.gt_tags.score <= 0, -1)
            scored.append((clip_boxes(boxes * self.stride, *sample.img_shape), scores))
        return scored

    def detections(self, boxes: Tensor, scores: Tensor) -> InstanceData:
        with full_precision(boxes.device):
            boxes, scores, labels = vote_detections(boxes, scores, **self.test_cfg)
        return InstanceData(bboxes=boxes, scores=scores, labels=labels)

    def predict(
        self, levels: Sequence[Tensor], samples: list[DetDataSample], rescale: bool = True
    ) -> list[InstanceData]:
        found = [self.detections(*pair) for pair in self.score_cells(levels, samples)]
        if rescale:
            for one, sample in zip(found, samples, strict=True):
                one.bboxes = clip_boxes(to_original(one.bboxes, sample), *sample.ori_shape)
        return found


def _padded_objects(samples: list[DetDataSample]) -> tuple[Tensor, Tensor, Tensor]:
    """Boxes (B, G, 4), labels and weights (B, G), with G at least 1."""
    objects = [sample.gt_instances for sample in samples]
    columns = (
        [one.bboxes for one in objects],
        [one.labels for one in objects],
        [one.get("weights", one.bboxes.new_ones(len(one))) for one in objects],
    )
    boxes, labels, weights = map(_padded, columns)
    return boxes, labels, weights


def _padded(rows: list[Tensor]) -> Tensor:
    return pad_sequence([*rows, rows[0].new_zeros(1, *rows[0].shape[1:])], batch_first=True)[:-1]
