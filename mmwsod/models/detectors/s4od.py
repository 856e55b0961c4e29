"""S4OD, wrapped around a detector by two keys of its config."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict, MessageHub, dist
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmwsod.errors import UserError
from mmwsod.models.adapters.base import main_head
from mmwsod.models.adapters.semi import add_safe_zone, feature_strides
from mmwsod.models.adapters.watching import recorded
from mmwsod.models.losses.view_consistency import view_consistency
from mmwsod.models.s4od_settings import S4ODSettings
from mmwsod.models.samples import batch_rows, ignored_boxes
from mmwsod.models.task_modules.teacher import Teacher
from mmwsod.ops.box_groups import AMBIGUOUS, NEGATIVE, POSITIVE

_PATIENCE = 50  # Steps within which a teacher must have given a box.


@MODELS.register_module()
def S4OD(base: Any = None, s4od: Mapping[str, Any] | None = None, **settings: Any) -> nn.Module:
    """Build the detector ``base`` from the other keys, have it train as S4OD's student, and return it.

    Its class, weights and predictions are the stock ones, so its checkpoints load in plain mmdet. A sample is
    unlabelled if it has no boxes field, or ``unlabeled`` among its meta keys. With ``s4od.teacher``, that
    detector labels such samples at every step. Otherwise they must come with their pseudo boxes.

    Args:
        base: The detector's own ``type``.
        s4od: See ``S4ODSettings``.
        **settings: The detector's own. With a ``pisa`` key, it also trains with ``PISA``.
    """
    if base is None:
        raise UserError(
            'model.base is missing. Write model = dict(type="S4OD", base="FasterRCNN"), with its own type.'
        )
    model = dict(type="PISA", base=base, **settings) if "pisa" in settings else dict(type=base, **settings)
    detector = MODELS.build(ConfigDict(copy.deepcopy(model)))
    detector.loss = StudentLoss(detector, model, S4ODSettings.checked(s4od))
    return detector


class StudentLoss:
    """Takes the place of a detector's ``loss``. Every rank makes the same passes, and logs the same keys."""

    def __init__(self, detector: Any, model: Mapping[str, Any], settings: S4ODSettings) -> None:
        self.strides = feature_strides(detector)
        add_safe_zone(detector, **settings.safe_zone)
        below_head = nn.ModuleList([detector.backbone, *([detector.neck] if detector.with_neck else [])])
        if settings.consistent and not any(weight.requires_grad for weight in below_head.parameters()):
            raise UserError("The variant s4od needs a neck or backbone that trains. Add one, or use s2od.")
        self.detector = detector
        self.model = model
        self.settings = settings
        self.teacher: Teacher | None = None  # Built at the first step, so that prediction needs none of its files.
        self.steps, self.images, self.positives, self.best_score = 0, 0, 0, 0.0

    def __call__(self, inputs: Any, samples: list[DetDataSample]) -> dict[str, Any]:
        logged, weight = {}, 1.0
        if self.settings.teacher:
            samples, logged["negative_boxes"] = self._label(inputs, samples)
            # In an image where the teacher found nothing, it has most likely missed something.
            kept = [row for row, one in enumerate(samples) if not _is_unlabeled(one) or _count(one) != (0, 0)]
            if len(kept) < len(samples):
                weight, kept = float(bool(kept)), kept or [0]
                inputs, samples = batch_rows(inputs, kept), [samples[row] for row in kept]
        elif not all("bboxes" in sample.gt_instances for sample in samples):
            raise UserError("An image has no boxes. Set model.s4od.teacher, or give its data set pseudo boxes.")
        rows = [row for row, sample in enumerate(samples) if _is_unlabeled(sample)]
        counts = [_count(samples[row]) for row in rows]
        logged["positive_boxes"], logged["ambiguous_boxes"] = map(sum, zip((0, 0), *counts, strict=True))

        with recorded(main_head(self.detector), "loss", arguments=True) as calls:
            losses = type(self.detector).loss(self.detector, inputs, samples)
        if self.settings.consistent:
            seen = calls[0][0], calls[0][-1]
            term, losses["feature_spread"] = view_consistency(
                self.detector, self.strides, inputs, samples, rows, seen
            )
            losses["loss_consistency"] = self.settings.consistency_weight * term
        if not weight:
            losses = {key: 0 * (sum(one) if isinstance(one, list) else one) for key, one in losses.items()}
        return losses | {key: torch.tensor(float(count)) for key, count in logged.items()}

    def _label(self, inputs: Any, samples: list[DetDataSample]) -> tuple[list[DetDataSample], int]:
        """The samples, of which the unlabelled now have the teacher's boxes, and the count of negative boxes."""
        hub, samples, negatives = MessageHub.get_current_instance(), list(samples), 0
        if self.teacher is None:
            classes = hub.get_info("dataset_meta", {}).get("classes")
            self.teacher = Teacher(self.model, self.settings, classes, self.detector.data_preprocessor.device)
        rows = [row for row, sample in enumerate(samples) if _is_unlabeled(sample)]
        found = self.teacher.grouped(batch_rows(inputs, rows), [samples[row] for row in rows]) if rows else []
        for row, boxes in zip(rows, found, strict=True):
            samples[row] = sample = samples[row].clone()
            sample.set_metainfo(dict(unlabeled=True))
            sample.gt_instances, sample.ignored_instances = (
                _members(boxes, group) for group in (POSITIVE, AMBIGUOUS)
            )
            negatives += len(_members(boxes, NEGATIVE))
        self._stop_if_barren(
            found, [samples[row] for row in rows], min(_PATIENCE, hub.get_info("max_iters", _PATIENCE))
        )
        return samples, negatives

    def _stop_if_barren(self, found: list[InstanceData], samples: list[DetDataSample], patience: int) -> None:
        self.steps += 1
        if self.steps > patience:
            return
        self.images += len(samples)
        self.positives += sum(len(sample.gt_instances) for sample in samples)
        self.best_score = max([self.best_score, *(float(boxes.scores[0]) for boxes in found if len(boxes))])
        if self.steps == patience:
            images, positives, scores = zip(
                *dist.all_gather_object((self.images, self.positives, self.best_score)), strict=True
            )
            if not any(positives):
                raise UserError(self.settings.why_no_boxes(sum(images), max(scores)))


def _is_unlabeled(sample: DetDataSample) -> bool:
    return bool(sample.get("unlabeled")) or "bboxes" not in sample.gt_instances


def _count(sample: DetDataSample) -> tuple[int, int]:
    return len(sample.gt_instances), len(ignored_boxes(sample))


def _members(boxes: InstanceData, group: int) -> InstanceData:
    chosen: Tensor = boxes.groups == group
    return InstanceData(bboxes=boxes.bboxes[chosen].float(), labels=boxes.labels[chosen])
