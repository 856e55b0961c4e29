"""The C-MIL head (Wan et al., CVPR 2019), composed of registered parts."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from zlib import crc32

import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import DetDataSample
from mmengine.model import BaseModule
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmwsod.errors import UserError, refuse_unknown_keys
from mmwsod.models.samples import stop_unless_finite
from mmwsod.ops.detections import proposal_votes, rescored, select_detections
from mmwsod.ops.masks import cell_shares
from mmwsod.ops.negative_mining import mean_features
from mmwsod.ops.precision import full_precision
from mmwsod.ops.regions import clip_boxes, mean_boxes

_TEST_CFG = dict(
    score_thr=0.005,
    iou_threshold=0.3,
    max_per_img=100,
    tagged_score_thr=0.2,
    branches=None,
    vote_iou=None,
    rescore=False,
)
_MIN_PRIOR = 1e-6


class _Image(NamedTuple):
    sample: DetDataSample
    maps: Tensor
    class_token: Tensor | None
    boxes: Tensor


@MODELS.register_module()
class CMILRoIHead(BaseModule):
    """Learns to score proposals from tags alone.

    The scorer learns from the tags. The miner takes anchors from its box scores, and they label the
    boxes for the first branch, whose scores label those of the next. Prediction uses the branches,
    or the scorer if there are none, times the prior. Presets and baselines are choices of parts.

    Args:
        num_classes: Without the background.
        in_channels: The channels of the first feature level. A second level, of size 1x1, is taken
            for a class token.
        stride: Pixels per cell of the first level.
        region_features: Such as ``RoIPoolFeatures``. None leaves only the prior.
        scorer: Such as ``SubsetSelector``.
        miner: Such as ``BestBoxMiner``, the default.
        branch: Such as ``DetectorBranch``.
        branch_weights: One loss weight for each branch to build.
        prior: Such as ``ClassMapPrior``, or None.
        prior_weight: The power of the prior when anchors are chosen.
        train_prior: Train the prior along with the rest. ``PriorStage`` turns this off where the
            features never change, because more training makes class maps peakier and boxes worse.
        sampler: ``NegativeMiningSampler``, or None.
        test_cfg: ``score_thr``, ``iou_threshold`` and ``max_per_img`` for NMS; ``tagged_score_thr``, which
            replaces the first for an image with tags; the indices of the ``branches`` to average;
            ``vote_iou``, above which the proposals around a detection are averaged into its box; and ``rescore``,
            which then lowers the scores of probable parts, groups and strays.
    """

    learns_from_tags = True

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        stride: int,
        region_features: dict[str, Any] | None = None,
        scorer: dict[str, Any] | None = None,
        miner: dict[str, Any] | None = None,
        branch: dict[str, Any] | None = None,
        branch_weights: Sequence[float] = (),
        prior: dict[str, Any] | None = None,
        prior_weight: float = 2.0,
        train_prior: bool = True,
        test_cfg: dict[str, Any] | None = None,
        init_cfg: Any = None,
        sampler: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        if not ((region_features and scorer) or (prior and not (region_features or scorer or branch_weights))):
            raise UserError("roi_head needs both region_features and scorer, or else a prior alone.")
        if branch_weights and not branch:
            raise UserError("roi_head.branch_weights is set, but roi_head.branch is not.")
        refuse_unknown_keys("model.test_cfg", test_cfg, _TEST_CFG)
        self.num_classes = num_classes
        self.in_channels = in_channels
        self.stride = stride
        self.branch_weights = tuple(branch_weights)
        self.prior_weight = prior_weight
        self.test_cfg: dict[str, Any] = _TEST_CFG | (test_cfg or {})
        if self.test_cfg["rescore"] and self.test_cfg["vote_iou"] is None:
            raise UserError("model.test_cfg.rescore needs model.test_cfg.vote_iou.")
        self.continuation_lambda: float | None = None  # ContinuationHook sets it before every step.

        self.prior = _build(prior, in_channels=in_channels, num_classes=num_classes)
        self.train_prior = train_prior and self.prior is not None
        if self.prior is not None:
            self.prior.requires_grad_(train_prior)
        self.region_features = _build(region_features, in_channels=in_channels)
        sizes = dict(in_channels=getattr(self.region_features, "out_channels", 0), num_classes=num_classes)
        self.scorer = _build(scorer, **sizes)
        self.miner = TASK_UTILS.build(miner or dict(type="BestBoxMiner"))
        self.branches: Any = nn.ModuleList(_build(branch, **sizes) for _ in branch_weights)
        self.sampler = TASK_UTILS.build(sampler, default_args=dict(context=self)) if sampler else None
        if any(getattr(built, "weighted", False) for built in self.branches) and self.scorer.signed_scores:
            raise UserError("roi_head.branch.weighted needs box scores in [0, 1], such as WSDDNScorer's.")
        if getattr(self.miner, "needs_unsigned_scores", False) and self.branches and self.scorer.signed_scores:
            raise UserError("roi_head.miner needs box scores in [0, 1], such as WSDDNScorer's.")

    def loss(self, levels: Sequence[Tensor], samples: list[DetDataSample]) -> dict[str, Tensor]:
        """Means over the images. Of each sample only ``gt_tags`` and ``proposals`` are read."""
        continuation_lambda = self._lambda()
        per_image = [self._image_losses(image, continuation_lambda) for image in self._images(levels, samples)]
        losses = {name: torch.stack([image[name] for image in per_image]) for name in per_image[0]}
        stop_unless_finite(torch.stack(list(losses.values())).sum(0), samples)
        return {name: values.mean() for name, values in losses.items()}

    def _lambda(self) -> float:
        if self.continuation_lambda is not None:
            return self.continuation_lambda
        trained_prior = self.prior if self.train_prior else None
        if any(getattr(part, "continuation", False) for part in (self.scorer, trained_prior, *self.branches)):
            raise UserError(
                "CMILRoIHead has continuation on, but nothing sets lambda. Add dict(type='ContinuationHook') "
                "to custom_hooks; a config's own custom_hooks replaces the list that it inherits."
            )
        return 1.0

    def _images(self, levels: Sequence[Tensor], samples: list[DetDataSample]) -> Iterator[_Image]:
        """Split the batch, leaving out its padding."""
        channels, width = levels[0].shape[1], levels[0].shape[3]
        if channels != self.in_channels:
            raise UserError(f"roi_head.in_channels is {self.in_channels}, but the features have {channels}.")
        if abs((pixels := samples[0].batch_input_shape[1]) / self.stride - width) > 1:
            raise UserError(f"roi_head.stride is {self.stride}, but {pixels} pixels gave {width} cells.")
        has_token = len(levels) > 1 and levels[-1].shape[2:] == (1, 1)
        for index, sample in enumerate(samples):
            rows, columns = (math.ceil(side / self.stride) for side in sample.img_shape)
            maps = levels[0][index, :, :rows, :columns].float()
            if "proposals" not in sample and self.scorer is not None:
                raise UserError("CMILRoIHead needs proposals. Start the pipeline with LoadRegionProposals.")
            if "proposals" in sample and len(sample.proposals):
                boxes = sample.proposals.bboxes.float()
            else:
                boxes = maps.new_zeros(1, 4)
                boxes[:, 2], boxes[:, 3] = sample.img_shape[::-1]
            yield _Image(sample, maps, levels[-1][index].flatten().float() if has_token else None, boxes)

    def _prior(self, image: _Image) -> tuple[Tensor, Tensor]:
        if self.prior is None:
            return image.boxes.new_ones(len(image.boxes), self.num_classes), image.boxes.new_ones(self.num_classes)
        with full_precision(image.maps.device):
            return self.prior(image.maps, image.class_token, image.boxes / self.stride, *self._masks(image))

    def _masks(self, image: _Image) -> tuple[Tensor, ...]:
        if not getattr(self.prior, "needs_masks", False):
            return ()
        if "masks" not in (proposals := image.sample.get("proposals", ())):
            raise UserError("roi_head.prior needs masks. Give LoadRegionProposals the source MaskProposals.")
        return cell_shares(proposals.masks / 255, *image.maps.shape[1:]), proposals.scores

    def class_maps(self, levels: Sequence[Tensor], samples: list[DetDataSample]) -> list[Tensor]:
        """For each image, the prior's maps (K, H, W) of the classes that its tags say are present."""
        return [
            self.prior.class_maps(image.maps, image.class_token)[0][self._tags(image.sample)[1]]
            for image in self._images(levels, samples)
        ]

    def _features(self, image: _Image, for_scorer: bool) -> tuple[Tensor, Tensor | None]:
        wanted = for_scorer and self.scorer.needs_contrast
        features, contrast = self.region_features(image.maps, image.boxes, self.stride, wanted)
        return features.float(), None if contrast is None else contrast.float()

    def _image_losses(self, image: _Image, continuation_lambda: float) -> dict[str, Tensor]:
        tags, present = self._tags(image.sample)
        losses = {}
        if self.train_prior:
            schedule = [continuation_lambda] if getattr(self.prior, "continuation", False) else []
            with full_precision(image.maps.device):
                losses["loss_prior"] = self.prior.loss(image.maps, image.class_token, tags, *schedule)
        if self.scorer is None:
            return losses
        features, contrast = self._features(image, for_scorer=True)
        log_prior = self._prior(image)[0].clamp(min=_MIN_PRIOR).log() * self.prior_weight
        with full_precision(image.maps.device):
            image_scores, scores = self.scorer(features, contrast, image.boxes, log_prior, continuation_lambda)
            losses["loss_tags"] = self.scorer.loss(image_scores, tags)
            spared = None
            if self.sampler is not None:
                pooled, key = (
                    mean_features(image.maps.detach(), image.boxes / self.stride),
                    crc32(os.fsencode(image.sample.img_path)),
                )
                scores, spared = self.sampler.mine(image.boxes, pooled, tags, present, scores, key)
            for index, (branch, weight) in enumerate(zip(self.branches, self.branch_weights, strict=True)):
                anchors = self.miner(image.boxes, scores, present) if len(present) else None
                logits, deltas = branch(features)
                terms = branch.loss(logits, deltas, image.boxes, anchors, continuation_lambda, tags, spared)
                for name, loss in terms.items():
                    losses[f"loss_{name}{index}"] = weight * loss
                scores = logits.detach().softmax(1)[:, :-1] * log_prior.exp()
        return losses

    def _tags(self, sample: DetDataSample) -> tuple[Tensor, Tensor]:
        if "gt_tags" not in sample:
            raise UserError(
                "CMILRoIHead learns from tags. Use a TagDataset whose pipeline ends in PackWeakInputs."
            )
        if len(sample.gt_tags.score) != self.num_classes:
            raise UserError(
                f"model.roi_head.num_classes is {self.num_classes}, but the data has "
                f"{len(sample.gt_tags.score)} classes."
            )
        return sample.gt_tags.score, sample.gt_tags.label

    def score_proposals(
        self, levels: Sequence[Tensor], samples: list[DetDataSample]
    ) -> list[tuple[Tensor, Tensor]]:
        """For each image, boxes (N, 4) in the input's pixels and their scores (N, C), in the proposals' order."""
        return [self._score(image) for image in self._images(levels, samples)]

    def _score(self, image: _Image) -> tuple[Tensor, Tensor]:
        box_prior, image_prior = self._prior(image)
        boxes, prior = image.boxes, box_prior * image_prior
        if self.scorer is None:
            return boxes, prior
        features, contrast = self._features(image, for_scorer=not self.branches)
        with full_precision(image.maps.device):
            if not self.branches:
                return boxes, self.scorer(features, contrast, boxes, torch.zeros_like(prior), 1.0)[1] * prior
            chosen = [self.branches[index] for index in self.test_cfg["branches"] or range(len(self.branches))]
            logits, deltas = zip(*(branch(features) for branch in chosen), strict=True)
            if deltas[0] is not None:
                boxes = chosen[0].coder.decode(boxes, torch.stack(deltas).mean(0))
            return boxes, torch.stack(logits).softmax(2).mean(0)[:, :-1] * prior

    def detections(self, boxes: Tensor, scores: Tensor, sample: DetDataSample) -> InstanceData:
        """NMS, in the original's pixels. A sample with tags gets only its classes, and at least a box for each."""
        stop_unless_finite(scores.amax()[None], [sample])
        present = self._tags(sample)[1] if "gt_tags" in sample else None
        threshold = self.test_cfg["score_thr" if present is None else "tagged_score_thr"]
        limits = self.test_cfg["iou_threshold"], self.test_cfg["max_per_img"]
        boxes = clip_boxes(boxes, *sample.ori_shape)
        found, values, labels = select_detections(boxes, scores, threshold, *limits, present)
        if self.test_cfg["vote_iou"] is None or not len(found):
            return InstanceData(bboxes=found, scores=values, labels=labels)
        with full_precision(boxes.device):
            votes = proposal_votes(found, values, boxes, scores.T[labels], self.test_cfg["vote_iou"])
            found = mean_boxes(votes, boxes, found)
        found = clip_boxes(found, *sample.ori_shape)  # A mean may round past the edge.
        if self.test_cfg["rescore"]:
            values = rescored(found, values, labels, scores.amax(0)[labels], votes)
            values, order = values.sort(descending=True, stable=True)
            found, labels = found[order], labels[order]
        return InstanceData(bboxes=found, scores=values, labels=labels)


def _build(config: dict[str, Any] | None, **sizes: int) -> Any:
    return MODELS.build(config, default_args=sizes) if config else None
