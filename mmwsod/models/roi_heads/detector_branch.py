"""A detector branch: a classifier of boxes that learns from mined anchors."""

from collections.abc import Sequence

import torch
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mmwsod.ops.pseudo_labels import Anchors, nearest_anchors, sample_mask, split_by_overlap


@MODELS.register_module()
class DetectorBranch(nn.Module):
    """A linear layer with C + 1 outputs, background last. Defaults are C-MIL's ``official`` preset.

    Args:
        in_channels: The width of the region features.
        num_classes: Without the background.
        continuation: Foreground starts at an IoU of 1 - lambda / 2 with an anchor, and background ends at
            lambda / 2. If off, the next two arguments hold.
        foreground_iou: A box is foreground from this IoU.
        background_iou: A box is background from the first value up to, but excluding, the second.
        samples: The most foreground and background boxes to draw per image. None uses all.
        weighted: As in OICR, weight each box by its anchor's score and average over all boxes, not
            over the labelled ones. The scores must lie in [0, 1].
        regress: Also move foreground boxes to their anchor, whatever its class.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        continuation: bool = False,
        foreground_iou: float = 0.6,
        background_iou: Sequence[float] = (0.1, 0.4),
        samples: Sequence[int] | None = (32, 96),
        weighted: bool = False,
        regress: bool = False,
    ) -> None:
        super().__init__()
        self.continuation = continuation
        self.foreground_iou = foreground_iou
        self.background_iou = background_iou
        self.samples = samples
        self.weighted = weighted
        self.classify = nn.Linear(in_channels, num_classes + 1)
        self.regress = nn.Linear(in_channels, 4) if regress else None
        self.coder = DeltaXYWHBBoxCoder(target_stds=(0.1, 0.1, 0.2, 0.2))
        if self.regress is not None:  # Start from the proposals as they are.
            nn.init.zeros_(self.regress.weight)
            nn.init.zeros_(self.regress.bias)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor | None]:
        """Logits (N, C + 1) and, when regressing, deltas (N, 4)."""
        return self.classify(features), None if self.regress is None else self.regress(features)

    def masks(
        self, overlaps: Tensor, continuation_lambda: float, spared: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Which boxes are foreground, and which background: none of the ``spared``."""
        foreground_iou, (low, high) = self.foreground_iou, self.background_iou
        if self.continuation:
            foreground_iou, high = 1 - continuation_lambda / 2, continuation_lambda / 2
        foreground, background = split_by_overlap(overlaps, foreground_iou, (low, high))
        if spared is not None:
            background &= ~spared
        if self.samples is None:
            return foreground, background
        return sample_mask(foreground, self.samples[0]), sample_mask(background, self.samples[1])

    def loss(
        self,
        logits: Tensor,
        deltas: Tensor | None,
        boxes: Tensor,
        anchors: Anchors | None,
        continuation_lambda: float,
        tag_weights: Tensor | None = None,
        spared: Tensor | None = None,
    ) -> dict[str, Tensor]:
        if anchors is None:  # Zero, but attached: distributed training needs a gradient for every weight.
            outputs = dict(cls=logits, bbox=deltas)
            return {name: output.sum() * 0 for name, output in outputs.items() if output is not None}
        overlaps, nearest = nearest_anchors(boxes, anchors)
        foreground, background = self.masks(overlaps, continuation_lambda, spared)
        labelled = (foreground | background).float()
        if self.weighted:
            weights = labelled * anchors.scores[nearest] / len(boxes)
        else:
            weights = labelled / labelled.sum().clamp(min=1)
        if tag_weights is not None:
            weights = weights * tag_weights[anchors.labels[nearest]]
        labels = torch.where(foreground, anchors.labels[nearest], logits.shape[1] - 1)
        losses = dict(cls=(functional.cross_entropy(logits, labels, reduction="none") * weights).sum())
        if deltas is not None:
            targets = self.coder.encode(boxes, boxes[anchors.indices[nearest]])
            errors = functional.smooth_l1_loss(deltas, targets, reduction="none").sum(1)
            losses["bbox"] = (errors * weights * foreground).sum()
        return losses
