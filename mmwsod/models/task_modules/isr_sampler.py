"""PISA's sampler of negatives."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from mmdet.models.roi_heads import CascadeRoIHead
from mmdet.models.task_modules.samplers import RandomSampler, SamplingResult
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import cat_boxes, get_box_tensor
from torch import Tensor, nn
from torch.nn import functional

from mmwsod.errors import UserError
from mmwsod.models.adapters import roi
from mmwsod.models.pisa_settings import Shaping
from mmwsod.ops.prime_samples import isr_weights, score_importance, score_order
from mmwsod.ops.ranks import true_indices

_HOW_TO_USE = """Leave that sampler as it was. In Faster or Mask R-CNN, add to the config:
    model = dict(train_cfg=dict(rcnn=dict(sampler=dict(type="ISRSampler"))))
For all that PISA offers a detector, add instead:
    model = dict(type="PISA", base="FasterRCNN")
with the model's own type as base."""


@TASK_UTILS.register_module()
class ISRSampler(RandomSampler):
    """ISR-N: takes the negatives that rank best by Score-HLR, and weights them by rank. Positives are random.

    The result is an ordinary ``SamplingResult`` that also has ``neg_weights``, one for each of ``neg_inds``.
    Building the sampler makes its box head apply them, so it needs nothing else in the config.

    Args:
        num, pos_fraction, neg_pos_ub, add_gt_as_proposals: As for ``RandomSampler``.
        context: The RoI head, which passes itself.
        k: The power of the importance. 0 selects without weighting.
        bias: The share of the weight that the last rank keeps, before the power.
        score_thr: A negative with a higher score for some class is a false alarm. Others only fill up.
        iou_thr: False alarms that overlap by this much are one cluster.
    """

    def __init__(
        self,
        num: int,
        pos_fraction: float,
        context: Any = None,
        neg_pos_ub: int = -1,
        add_gt_as_proposals: bool = True,
        k: float = 0.5,
        bias: float = 0.0,
        score_thr: float = 0.05,
        iou_thr: float = 0.5,
    ) -> None:
        if not roi.is_supported(context):
            raise UserError(f"ISRSampler cannot sample for {type(context).__name__}. {_HOW_TO_USE}")
        self.stage = (context.current_stage,) if isinstance(context, CascadeRoIHead) else ()
        train_cfg = context.train_cfg[self.stage[0]] if self.stage else context.train_cfg
        if train_cfg and "neg_sampler" in train_cfg["sampler"]:
            raise UserError(f"{train_cfg['sampler']['type']} would drop ISRSampler's weights. {_HOW_TO_USE}")
        if not (0 <= score_thr < 1 and 0 < iou_thr <= 1):
            raise UserError(
                f"isr_n's score_thr and iou_thr are {score_thr} and {iou_thr}, but must lie in 0 to 1."
            )
        super().__init__(num, pos_fraction, neg_pos_ub, add_gt_as_proposals)
        self.context = context
        self.adapter = roi.RoIAdapter.of(roi.box_heads(context)[self.stage[0] if self.stage else 0])
        self.has_norms = bool(_norms(context))
        self.shaping = Shaping.checked("isr_n", k, bias)
        self.score_thr = score_thr
        self.iou_thr = iou_thr

    @torch.no_grad()
    def sample(
        self, assign_result: Any, pred_instances: Any, gt_instances: Any, feats: Sequence[Tensor]
    ) -> SamplingResult:
        """Not the base class's, which would sort the negatives away from their weights, at two syncs."""
        priors, added = pred_instances.priors, len(gt_instances) * self.add_gt_as_proposals
        if added:
            priors = cat_boxes([gt_instances.bboxes, priors])
            assign_result.add_gt_(gt_instances.labels)
        is_added = torch.zeros(len(priors), dtype=torch.uint8, device=priors.device)
        is_added[:added] = 1
        positives = self._sample_pos(assign_result, int(self.num * self.pos_fraction)).flatten()
        negatives = (assign_result.gt_inds == 0).nonzero()[:, 0]
        count = min(self.num - len(positives), len(negatives))
        if self.neg_pos_ub >= 0:
            count = min(count, int(self.neg_pos_ub * max(1, len(positives))))
        rows, weights = self._choose(get_box_tensor(priors).index_select(0, negatives), feats, count)
        result = SamplingResult(
            positives, negatives.take(rows), priors, gt_instances.bboxes, assign_result, is_added
        )
        result.neg_weights = weights
        return result

    def _choose(self, priors: Tensor, feats: Sequence[Tensor], count: int) -> tuple[Tensor, Tensor]:
        """``count`` rows of the negatives ``priors``, best first, and their weights."""
        shuffled = torch.randperm(len(priors), device=priors.device)
        at_random = shuffled[:count], torch.ones(count, device=priors.device)
        if not count:
            return at_random
        logits, deltas = self._predict(priors, feats)
        scores = self.adapter.scores(logits)
        is_alarm = scores.amax(1) > self.score_thr
        if not len(alarms := is_alarm.nonzero()[:, 0]):
            return at_random

        best, labels = scores.index_select(0, alarms).max(1)
        deltas = self.adapter.class_deltas(deltas, alarms, labels).float()
        boxes = self.adapter.decode(priors.index_select(0, alarms).float(), deltas)
        rows = alarms.take(score_order(boxes, best, count, self.iou_thr))
        if len(rows) < count:
            rows = torch.cat([rows, shuffled.take(true_indices(~is_alarm.take(shuffled), count - len(rows)))])
        background = torch.full_like(rows, self.adapter.head.num_classes)
        losses = self.adapter.class_losses(logits.index_select(0, rows), background)
        importance = score_importance(count, len(alarms), rows.device)
        return rows, isr_weights(importance, losses, self.shaping.k, self.shaping.bias)

    def _predict(self, priors: Tensor, feats: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        with _frozen_statistics(self.context) if self.has_norms else nullcontext():
            outputs = self.context._bbox_forward(*self.stage, feats, functional.pad(priors, (1, 0)))
        torch.clear_autocast_cache()  # Or training would reuse weights that were cast with no gradient.
        return outputs["cls_score"].float(), outputs["bbox_pred"]


def _norms(head: nn.Module) -> list[nn.Module]:
    return [part for part in head.modules() if isinstance(part, nn.modules.batchnorm._NormBase)]


@contextmanager
def _frozen_statistics(head: nn.Module) -> Iterator[None]:
    norms = [norm for norm in _norms(head) if norm.training]
    for norm in norms:
        norm.eval()
    try:
        yield
    finally:
        for norm in norms:
            norm.train()
