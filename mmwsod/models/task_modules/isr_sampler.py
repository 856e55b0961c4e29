"""PISA's sampler of negatives."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.models.roi_heads import CascadeRoIHead
from mmdet.models.task_modules.samplers import RandomSampler, SamplingResult
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor, nn
from torch.nn import functional

from mmwsod.errors import UserError
from mmwsod.models.adapters import roi
from mmwsod.models.pisa_settings import Shaping
from mmwsod.ops.precision import full_precision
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
        self.shaping = Shaping.checked("isr_n", k, bias)
        self.score_thr = score_thr
        self.iou_thr = iou_thr

    def sample(self, assign_result: Any, pred_instances: Any, gt_instances: Any, **kwargs: Any) -> SamplingResult:
        # By proposal, since the base class sorts what _sample_neg returns. The boxes may be added as proposals.
        weights = torch.ones(assign_result.num_preds + assign_result.num_gts, device=assign_result.gt_inds.device)
        result = super().sample(assign_result, pred_instances, gt_instances, weights=weights, **kwargs)
        result.neg_weights = weights[result.neg_inds]
        return result

    @torch.no_grad()
    def _sample_neg(
        self, assign_result: Any, num_expected: int, bboxes: Any, feats: Sequence[Tensor], weights: Tensor
    ) -> Tensor:
        negatives = (assign_result.gt_inds == 0).nonzero()[:, 0]
        if (count := min(num_expected, len(negatives))) <= 0:
            return negatives[:0]
        priors = get_box_tensor(bboxes).index_select(0, negatives)
        with _frozen_statistics(self.context):
            outputs = self.context._bbox_forward(*self.stage, feats, functional.pad(priors, (1, 0)))
        torch.clear_autocast_cache()  # Or training would reuse weights that were cast with no gradient.
        with full_precision(priors.device), torch.inference_mode():
            logits = outputs["cls_score"].float()
            scores = self.adapter.scores(logits)
            is_alarm = scores.amax(1) > self.score_thr
            alarms = is_alarm.nonzero()[:, 0]
            shuffled = torch.randperm(len(negatives), device=negatives.device)
            if not len(alarms):
                return negatives[shuffled[:count]]
            chosen = self._ranked(alarms, scores, priors.float(), outputs["bbox_pred"], count)
            if len(alarms) < count:
                chosen = torch.cat([chosen, shuffled[true_indices(~is_alarm[shuffled], count - len(alarms))]])
            background = torch.full_like(chosen, self.adapter.head.num_classes)
            losses = self.adapter.class_losses(logits.index_select(0, chosen), background)
            importance = score_importance(count, len(alarms), chosen.device)
            chosen = negatives[chosen]
            weights[chosen] = isr_weights(importance, losses, self.shaping.k, self.shaping.bias)
        return chosen

    def _ranked(self, alarms: Tensor, scores: Tensor, priors: Tensor, deltas: Tensor, count: int) -> Tensor:
        """Up to ``count`` of the rows ``alarms``, best first."""
        best, labels = scores.index_select(0, alarms).max(1)
        boxes = self.adapter.decode(priors[alarms], self.adapter.class_deltas(deltas, alarms, labels).float())
        return alarms[score_order(boxes, best, count, self.iou_thr)]


@contextmanager
def _frozen_statistics(head: nn.Module) -> Iterator[None]:
    norms = [one for one in head.modules() if one.training and isinstance(one, nn.modules.batchnorm._NormBase)]
    for norm in norms:
        norm.eval()
    try:
        yield
    finally:
        for norm in norms:
            norm.train()
