"""A sampler that asks how unlike the images without a class each box is."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.roi_heads import CascadeRoIHead
from mmdet.models.task_modules.samplers import RandomSampler, SamplingResult
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import get_box_tensor
from mmengine import MessageHub
from torch import Tensor
from torchvision.ops import box_area

from mmwsod.errors import UserError
from mmwsod.models.adapters import roi
from mmwsod.models.task_modules.feature_bank import FeatureBank
from mmwsod.ops.box_features import box_features
from mmwsod.ops.negative_mining import blend_ranks, size_weighted

_SPARED_SHARE = 0.1


@TASK_UTILS.register_module()
class NegativeMiningSampler(RandomSampler):
    """For ``train_cfg.rcnn.sampler`` of Faster, Mask or Cascade R-CNN, or for ``CMILRoIHead``'s ``sampler``.

    With boxes, its hard negatives are the least like any negative image, such as parts and context, and its hard
    positives the most like one. With tags, see :meth:`mine`. Until its bank has filled, it samples at random.

    Args:
        num, pos_fraction, neg_pos_ub, add_gt_as_proposals: As for ``RandomSampler``. ``CMILRoIHead`` has its own.
        context: The RoI head, which passes itself.
        bank_size: How many boxes of recent images are compared with. A step's time grows with it.
        push_per_image: How many of each image's.
        min_bank: A class with fewer negative boxes in the bank is not scored.
        k: How many of the nearest negative images are averaged.
        hard_fraction: The share of the samples that are chosen by score, and not at random.
        start_share: With tags, the share of the training over which its say in the anchors fades out.
        save_bank: Keep the bank in mmengine's checkpoints, for resuming.
    """

    def __init__(
        self,
        num: int = 512,
        pos_fraction: float = 0.25,
        context: Any = None,
        neg_pos_ub: int = -1,
        add_gt_as_proposals: bool = True,
        bank_size: int = 512,
        push_per_image: int = 16,
        min_bank: int = 128,
        k: int = 3,
        hard_fraction: float = 0.5,
        start_share: float = 0.1,
        save_bank: bool = True,
    ) -> None:
        if not (roi.is_supported(context) or getattr(context, "learns_from_tags", False)):
            raise UserError(
                f"NegativeMiningSampler cannot sample for {type(context).__name__}, which passes it no features. "
                "Use it in train_cfg.rcnn of Faster, Mask or Cascade R-CNN, or in CMILRoIHead."
            )
        if not (0 <= hard_fraction <= 1 and 0 < push_per_image <= min_bank <= bank_size):
            raise UserError(
                "The sampler needs 0 <= hard_fraction <= 1, and push_per_image <= min_bank <= bank_size."
            )
        super().__init__(num, pos_fraction, neg_pos_ub, add_gt_as_proposals)
        self.context = context
        self.min_bank = min_bank
        self.k = k
        self.hard_fraction = hard_fraction
        self.start_share = start_share
        self.bank = FeatureBank(bank_size // push_per_image, push_per_image, save_bank)
        context.add_module(
            f"negative_bank{context.current_stage if isinstance(context, CascadeRoIHead) else ''}", self.bank
        )

    def _evidence(self, features: Tensor, tags: Tensor, present: Tensor, key: int | None) -> Tensor | None:
        if len(self.bank) * self.bank.shape[1] < self.min_bank or not len(present) or not len(features):
            return None
        return self.bank.evidence(features, tags, present, self.k, self.min_bank, key)

    @torch.no_grad()
    def mine(
        self, boxes: Tensor, features: Tensor, tags: Tensor, present: Tensor, scores: Tensor, key: int
    ) -> tuple[Tensor, Tensor]:
        """One tagged image's ``scores`` (N, C), re-ranked early in training, and the boxes (N,) to spare.

        Those are the tenth with the most evidence for a tag, which may be further instances, and not background.
        """
        values = self._evidence(features, tags, present, key)
        self.bank.push(features, tags, key)
        if values is None:
            return scores, torch.zeros_like(boxes[:, 0], dtype=torch.bool)
        values, hub = size_weighted(values, _area_shares(boxes)), MessageHub.get_current_instance()
        say = 1 - hub.get_info("iter", 0) / max(1e-9, self.start_share * hub.get_info("max_iters", 1))
        if say > 0:
            scores = scores.index_copy(1, present, blend_ranks(scores.T[present], values.nan_to_num(), say).T)
        lowest = values.topk(max(1, int(_SPARED_SHARE * len(boxes)))).values[:, -1:]
        return scores, (values >= lowest).any(0)

    @torch.no_grad()
    def sample(
        self, assign_result: Any, pred_instances: Any, gt_instances: Any, feats: Sequence[Tensor]
    ) -> SamplingResult:
        boxes, labels = get_box_tensor(pred_instances.priors), gt_instances.labels
        features = box_features(feats, roi.strides(self.context), [boxes], samples_per_side=2)
        tags = features.new_full((roi.box_heads(self.context)[0].num_classes,), -1).index_fill_(0, labels, 1)
        present, rows = labels.unique(return_inverse=True)
        distances = self._evidence(features, tags, present, None)
        self.bank.push(features[assign_result.gt_inds >= 0], tags)
        if distances is None:
            return super().sample(assign_result, pred_instances, gt_instances)
        own = distances.gather(0, rows[(assign_result.gt_inds - 1).clamp(min=0)][None])[0]
        typical = size_weighted(distances, _area_shares(boxes)).nan_to_num(-torch.inf, neginf=-torch.inf).amax(0)
        hardness = torch.where(assign_result.gt_inds > 0, -own.nan_to_num(torch.inf, posinf=torch.inf), typical)
        added = hardness.new_full((len(labels) * self.add_gt_as_proposals,), torch.inf)
        return super().sample(assign_result, pred_instances, gt_instances, hardness=torch.cat([added, hardness]))

    def _sample_pos(
        self, assign_result: Any, num_expected: int, hardness: Tensor | None = None, **_: Any
    ) -> Tensor:
        if hardness is None:
            return super()._sample_pos(assign_result, num_expected)
        return self._hardest_then_random(assign_result.gt_inds > 0, hardness, num_expected)

    def _sample_neg(
        self, assign_result: Any, num_expected: int, hardness: Tensor | None = None, **_: Any
    ) -> Tensor:
        if hardness is None:
            return super()._sample_neg(assign_result, num_expected)
        return self._hardest_then_random(assign_result.gt_inds == 0, hardness, num_expected)

    def _hardest_then_random(self, eligible: Tensor, hardness: Tensor, count: int) -> Tensor:
        """True boxes, whose hardness is infinite, come first. Unscored ones, at minus that, are never hard."""
        if len(rows := eligible.nonzero()[:, 0]) <= count:
            return rows
        hardness, keys = hardness[rows], torch.rand(len(rows), device=rows.device)
        values, hardest = hardness.topk(int(count * self.hard_fraction))
        keys[hardest] += values > -torch.inf
        return rows[(keys + 2 * (hardness == torch.inf)).topk(count).indices]


def _area_shares(boxes: Tensor) -> Tensor:
    return (areas := box_area(boxes.float())) / areas.amax().clamp(min=1e-6)
