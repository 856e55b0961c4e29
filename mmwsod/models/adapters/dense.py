"""The adapters of RetinaNet, SSD, ATSS and FCOS. The head's own loss runs as ever, and terms are added to it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from mmdet.models.dense_heads import ATSSHead, FCOSHead, RetinaHead, SSDHead
from mmdet.models.losses import smooth_l1_loss
from mmdet.utils import reduce_mean
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional

from mmwsod.models.adapters.base import HeadAdapter, Positives, trains_like
from mmwsod.models.adapters.watching import recorded, wrapped
from mmwsod.ops.ranks import true_indices


class Normalisers(NamedTuple):
    """What the head divides its class and box losses by, and its own weight on each positive's box loss."""

    classes: Tensor | float
    boxes: Tensor | float
    box_weights: Tensor | None = None


class DenseAdapter(HeadAdapter, ABC):
    method = "loss_by_feat"

    @abstractmethod
    def watch(self, stock_loss: Callable[[], Any], logits: Any, deltas: Any) -> tuple[Any, Positives, Normalisers]:
        """Call the head's loss, and return its result with the positives that it chose."""

    def __call__(self, cls_scores: Any, bbox_preds: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        stock = functools.partial(type(self.head).loss_by_feat, self.head, cls_scores, bbox_preds, *args, **kwargs)
        losses, positives, normalisers = self.watch(stock, cls_scores, bbox_preds)
        if self.isr_p and len(positives.labels):
            own = self.class_losses(positives.logits, positives.labels)
            # Worth 0, with the gradient that turns the head's weights into ISR-P's.
            change = self.positive_weights(positives, own, self.isr_p) - positives.label_weights
            term, before = (change * own).sum() / normalisers.classes, losses["loss_cls"]
            losses["loss_cls"] = [before[0] + term, *before[1:]] if isinstance(before, list) else before + term
        if self.carl:
            losses["loss_carl"] = self.carl_loss(positives, self.carl, *normalisers[1:])
        return losses


class AnchorAdapter(DenseAdapter):
    def watch(self, stock_loss: Callable[[], Any], logits: Any, deltas: Any) -> tuple[Any, Positives, Normalisers]:
        with recorded(self.head, "_get_targets_single") as images:
            losses = stock_loss()
        labels, weights, *_, results = zip(*(image[-7:] for image in images), strict=True)
        # The results' own indices count only the anchors inside the image.
        every_label = torch.cat(labels)
        rows = true_indices(every_label < self.head.num_classes, sum(len(one.pos_inds) for one in results))
        logits, deltas = (
            torch.cat(_by_prior(levels, width), 1).flatten(0, 1)[rows]
            for levels, width in ((logits, self.head.cls_out_channels), (deltas, self.head.bbox_coder.encode_size))
        )
        positives = self.sampled_positives(logits, deltas, every_label[rows], torch.cat(weights)[rows], results)
        return losses, positives, self.normalisers(positives, sum(result.avg_factor for result in results))

    def normalisers(self, positives: Positives, count: int) -> Normalisers:
        return Normalisers(count, count)


class SSDAdapter(AnchorAdapter):
    """``SSDHead`` has no loss modules."""

    def class_losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits, labels, reduction="none")

    def box_losses(self, positives: Positives) -> Tensor:
        beta = self.head.train_cfg["smoothl1_beta"]
        return smooth_l1_loss(*self.regression_pair(positives), beta=beta, reduction="none")


class ATSSAdapter(AnchorAdapter):
    def normalisers(self, positives: Positives, count: int) -> Normalisers:
        centerness = self.head.centerness_target(positives.priors, positives.targets)
        return _shared_normalisers(count, centerness, min_total=1)


class FCOSAdapter(DenseAdapter):
    def watch(self, stock_loss: Callable[[], Any], logits: Any, deltas: Any) -> tuple[Any, Positives, Normalisers]:
        assigned: list[Tensor] = []
        with (
            wrapped(self.head, "get_targets", functools.partial(self._targets_with_objects, assigned)),
            recorded(self.head, "centerness_target") as centerness,
        ):
            losses = stock_loss()
        rows = true_indices(assigned[0] < self.head.num_classes, len(centerness[0]))
        labels, objects, points, distances = (values[rows] for values in assigned)
        logits, deltas = (
            torch.cat([level.flatten(0, 1) for level in _by_prior(levels, width)])[rows].float()
            for levels, width in ((logits, self.head.cls_out_channels), (deltas, 4))
        )
        boxes, targets = self.decode(points, deltas), self.decode(points, distances)
        positives = Positives(logits, labels, logits.new_ones(len(rows)), objects, points, deltas, boxes, targets)
        return losses, positives, _shared_normalisers(len(rows), centerness[0], min_total=1e-6)

    def _targets_with_objects(
        self, assigned: list[Tensor], get_targets: Any, points: list[Tensor], truths: list[InstanceData]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """FCOS forgets which object a point is for, but only copies labels. So each object gets its own."""
        background, classes = self.head.num_classes, torch.cat([truth.labels for truth in truths])
        ids = torch.arange(len(classes), device=classes.device) + background + 1
        numbered = [
            InstanceData(bboxes=truth.bboxes, labels=its_ids)
            for truth, its_ids in zip(truths, ids.split([len(truth) for truth in truths]), strict=True)
        ]
        objects, distances = get_targets(points, numbered)
        label_of = functional.pad(classes, (background + 1, 0), value=background)
        labels = [label_of[level] for level in objects]
        every_point = [level.repeat(len(truths), 1) for level in points]
        assigned += map(torch.cat, (labels, objects, every_point, distances))
        return labels, distances

    def regression_pair(self, positives: Positives) -> tuple[Tensor, Tensor]:
        return positives.boxes, positives.targets


_TARGETS = ("loss", "loss_by_feat", "get_targets", "_get_targets_single")
DENSE_HEADS: dict[type, type[DenseAdapter]] = {
    RetinaHead: AnchorAdapter,
    SSDHead: SSDAdapter,
    ATSSHead: ATSSAdapter,
    FCOSHead: FCOSAdapter,
}


def adapter_class(head: Any) -> type[DenseAdapter] | None:
    for stock, adapter in DENSE_HEADS.items():
        if trains_like(head, stock, _TARGETS + ("loss_by_feat_single",) * (stock is not FCOSHead)):
            return adapter
    return None


def strides(head: Any) -> list[int]:
    return [across for across, _ in head.prior_generator.strides]


def _by_prior(levels: Sequence[Tensor], width: int) -> list[Tensor]:
    """Each level's maps as (B, priors, width)."""
    return [level.permute(0, 2, 3, 1).reshape(len(level), -1, width) for level in levels]


def _shared_normalisers(count: int, centerness: Tensor, min_total: float) -> Normalisers:
    """Means over the ranks, as the head's own are. A rank with no positives must take part too."""
    count_and_total = reduce_mean(functional.pad(centerness.sum()[None].float(), (1, 0), value=count))
    return Normalisers(count_and_total[0].clamp(min=1), count_and_total[1].clamp(min=min_total), centerness)
