"""The adapter of the box heads of Faster, Mask and Cascade R-CNN."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.roi_heads import BBoxHead, CascadeRoIHead, StandardRoIHead
from torch import Tensor

from mmwsod.errors import UserError
from mmwsod.models.adapters.base import HeadAdapter, Positives, trains_like

ROI_HEADS = (StandardRoIHead, CascadeRoIHead)


def is_supported(roi_head: Any) -> bool:
    return any(trains_like(roi_head, stock, ("loss", "bbox_loss")) for stock in ROI_HEADS) and roi_head.with_bbox


def box_heads(roi_head: Any) -> list[Any]:
    """One for each stage."""
    return list(roi_head.bbox_head) if isinstance(roi_head, CascadeRoIHead) else [roi_head.bbox_head]


def strides(roi_head: Any) -> list[int]:
    """Those of the levels that it pools from."""
    extractor = roi_head.bbox_roi_extractor
    return list((extractor[0] if isinstance(roi_head, CascadeRoIHead) else extractor).featmap_strides)


class RoIAdapter(HeadAdapter):
    """Applies the ``neg_weights`` that sampling results carry, ISR-P and CARL, whichever are there."""

    method = "loss_and_target"

    def __init__(self, head: Any) -> None:
        if not trains_like(head, BBoxHead, ("loss_and_target", "get_targets", "_get_targets_single", "loss")):
            raise UserError(f"PISA does not support {type(head).__name__}, which has a loss of its own.")
        if not (head.with_cls and head.with_reg):
            raise UserError(f"PISA needs both with_cls and with_reg in {type(head).__name__}.")
        super().__init__(head)

    def __call__(
        self, cls_score: Tensor, bbox_pred: Tensor, rois: Tensor, sampling_results: list[Any], rcnn_train_cfg: Any
    ) -> dict[str, Any]:
        labels, weights, *box_targets = self.head.get_targets(sampling_results, rcnn_train_cfg)
        weights, positives = self.reweight(cls_score, bbox_pred, labels, weights, sampling_results)
        added = dict(loss_carl=self.carl_loss(positives, self.carl, len(labels))) if self.carl else {}
        losses = self.head.loss(cls_score, bbox_pred, rois, labels, weights, *box_targets)
        return dict(loss_bbox=losses | added, bbox_targets=(labels, weights, *box_targets))

    def reweight(
        self, logits: Tensor, deltas: Tensor, labels: Tensor, weights: Tensor, results: Sequence[Any]
    ) -> tuple[Tensor, Positives]:
        """New label weights for all sampled RoIs, which lie image by image with the positives first."""
        counts = [indices.shape[0] for result in results for indices in (result.pos_inds, result.neg_inds)]
        weights = weights.to(torch.float32, copy=True)
        for span, result in zip(weights.split(counts)[1::2], results, strict=True):
            if hasattr(result, "neg_weights"):
                span *= result.neg_weights
        rows = torch.cat(torch.arange(len(labels), device=labels.device).split(counts)[::2])
        classes = labels.take(rows)
        positives = self.sampled_positives(
            logits.index_select(0, rows),
            self.class_deltas(deltas, rows, classes),
            classes,
            weights.take(rows),
            results,
        )
        if self.isr_p and len(rows):
            losses = self.class_losses(positives.logits.detach(), classes)
            weights.scatter_(0, rows, self.positive_weights(positives, losses, self.isr_p))
        return weights, positives

    def class_deltas(self, deltas: Tensor, rows: Tensor, labels: Tensor) -> Tensor:
        """Those rows' regression for those classes, whether or not the head has one for each class."""
        if self.head.reg_class_agnostic:
            return deltas.index_select(0, rows)
        size = self.head.bbox_coder.encode_size
        return deltas.reshape(-1, size).index_select(0, rows * self.head.num_classes + labels)
