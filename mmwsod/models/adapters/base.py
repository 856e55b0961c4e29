"""What the adapters of all families have in common."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmdet.models.losses import GHMC, GHMR, EQLV2Loss
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor

from mmwsod.errors import UserError
from mmwsod.models.losses.carl_loss import CARLLoss
from mmwsod.models.pisa_settings import Shaping
from mmwsod.ops.prime_samples import iou_importance, isr_weights


class Positives(NamedTuple):
    """A batch's P positive samples. ``logits``, ``deltas`` and ``boxes`` are float32, and carry gradients."""

    logits: Tensor
    labels: Tensor
    label_weights: Tensor
    objects: Tensor
    priors: Tensor
    deltas: Tensor
    boxes: Tensor
    targets: Tensor


def trains_like(part: Any, stock: type, methods: Sequence[str]) -> bool:
    """Whether it is that stock class, or a subclass that leaves these methods alone."""
    return isinstance(part, stock) and all(getattr(type(part), name) is getattr(stock, name) for name in methods)


def main_head(detector: Any) -> Any:
    """The head that gives a detector's boxes, or the detector if it has none by the usual names."""
    return getattr(detector, "roi_head", None) or getattr(detector, "bbox_head", None) or detector


class HeadAdapter:
    """Takes the place of one loss method on one head, which keeps its class and its state dict.

    An object and not a closure, so that a copied or pickled model gets an adapter of its own head.
    """

    method: str

    def __init__(self, head: Any) -> None:
        for name in ("loss_cls", "loss_bbox"):
            if isinstance(loss := getattr(head, name, None), GHMC | GHMR | EQLV2Loss):
                raise UserError(
                    f"PISA does not support {type(loss).__name__} as {type(head).__name__}'s {name}: "
                    "that loss weights the samples itself."
                )
        self.head = head
        self.isr_p: Shaping | None = None
        self.carl: CARLLoss | None = None

    @classmethod
    def of(cls, head: Any) -> Any:
        """The head's adapter, attached at the first call."""
        if not isinstance(getattr(head, cls.method), cls):
            setattr(head, cls.method, cls(head))
        return getattr(head, cls.method)

    def scores(self, logits: Tensor) -> Tensor:
        """(N, C) without the background, by the activation that the head trains with."""
        loss: Any = getattr(self.head, "loss_cls", None)
        if getattr(loss, "custom_activation", False):
            scores = loss.get_activation(logits)
        else:
            scores = logits.sigmoid() if getattr(loss, "use_sigmoid", False) else logits.softmax(1)
        return scores[:, : self.head.num_classes]

    def class_losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        """(N,) by the head's own loss."""
        loss = self.head.loss_cls
        if any(True for _ in loss.buffers()):  # Seesaw counts the samples that it sees.
            loss = copy.deepcopy(loss)
        losses = loss(logits, labels, reduction_override="none")
        if isinstance(losses, dict):
            losses = sum(losses.values())
        return losses.sum(1) if losses.ndim > 1 else losses

    def box_losses(self, positives: Positives) -> Tensor:
        """(P,) or (P, 4) by the head's own loss."""
        return self.head.loss_bbox(*self.regression_pair(positives), reduction_override="none")

    def regression_pair(self, positives: Positives) -> tuple[Tensor, Tensor]:
        if self.head.reg_decoded_bbox:
            return positives.boxes, positives.targets
        return positives.deltas, self.head.bbox_coder.encode(positives.priors, positives.targets)

    def decode(self, priors: Tensor, deltas: Tensor) -> Tensor:
        return get_box_tensor(self.head.bbox_coder.decode(priors, deltas))

    def sampled_positives(
        self, logits: Tensor, deltas: Tensor, labels: Tensor, label_weights: Tensor, results: Sequence[Any]
    ) -> Positives:
        """The tensors hold the positives of the images' sampling results, in order."""
        firsts = itertools.accumulate((result.num_gts for result in results), initial=0)
        objects = torch.cat(
            [one.pos_assigned_gt_inds + first for one, first in zip(results, firsts, strict=False)]
        )
        priors = torch.cat([get_box_tensor(result.pos_priors) for result in results]).float()
        targets = torch.cat([get_box_tensor(result.pos_gt_bboxes) for result in results]).float()
        logits, deltas = logits.float(), deltas.float()
        return Positives(
            logits, labels, label_weights.float(), objects, priors, deltas, self.decode(priors, deltas), targets
        )

    def positive_weights(self, positives: Positives, losses: Tensor, shaping: Shaping) -> Tensor:
        """ISR-P's label weights (P,), from the positives' class losses."""
        importance = iou_importance(
            positives.boxes.detach(), positives.targets, positives.objects, positives.labels
        )
        return isr_weights(importance, losses, shaping.k, shaping.bias, positives.label_weights)

    def carl_loss(
        self, positives: Positives, carl: CARLLoss, avg_factor: Tensor | float, box_weights: Tensor | None = None
    ) -> Tensor:
        if not len(positives.labels):  # Every rank must log the same keys.
            return positives.logits.sum()
        scores = self.scores(positives.logits).gather(1, positives.labels[:, None])[:, 0]
        losses = self.box_losses(positives).reshape(len(scores), -1)
        return carl(scores, losses if box_weights is None else losses * box_weights[:, None], avg_factor)
