"""A fixed detector that finds and groups the boxes of unlabelled images."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.structures import InstanceData

from mmwsod.errors import UserError
from mmwsod.models.adapters.semi import feature_strides
from mmwsod.models.adapters.watching import recorded
from mmwsod.models.s4od_settings import S4ODSettings
from mmwsod.models.task_modules.selective_net import SelectiveNet
from mmwsod.models.weights import load_model, load_weights
from mmwsod.ops.box_features import box_features
from mmwsod.ops.box_groups import POSITIVE, box_cues
from mmwsod.ops.precision import full_precision

_MAX_BOXES = 100


class Teacher:
    """Not a module, so no optimiser, checkpoint, ``train()`` or distributed wrapper ever reaches it.

    Args:
        model: The detector's config.
        settings: They name its checkpoint and, unless it is still to be trained, its selective net.
        classes: Those of the data, if known.
        device: Where it runs.
    """

    def __init__(
        self, model: Mapping[str, Any], settings: S4ODSettings, classes: Sequence[str] | None, device: Any
    ) -> None:
        self.settings = settings
        weights, its_classes = load_model(str(settings.teacher))
        if classes and its_classes and list(classes) != its_classes:
            raise UserError(
                f"The teacher {settings.teacher} has other classes than the data, or in another order."
            )
        with torch.random.fork_rng(devices=[]):  # The student's draws do not depend on when it is built.
            self.detector = revert_sync_batchnorm(MODELS.build(ConfigDict(copy.deepcopy(model))))
            self.net = (
                SelectiveNet.from_file(settings.selective_net).to(device) if settings.selective_net else None
            )
        load_weights(self.detector, weights, f"The teacher {settings.teacher}", "the config's model")
        self.detector.to(device).eval().requires_grad_(False)
        self.strides = feature_strides(self.detector)

    @torch.no_grad()
    def candidates(self, inputs: Any, samples: list[DetDataSample]) -> list[InstanceData]:
        """Each image's boxes in the input's pixels, best first, with ``features`` and ``cues`` for the net.

        Its ``scale_factor`` is the sample's.
        """
        blank = [DetDataSample(metainfo=sample.metainfo) for sample in samples]
        with (
            recorded(self.detector, "extract_feat") as levels,
            full_precision(self.detector.data_preprocessor.device),
        ):
            found = [sample.pred_instances for sample in self.detector.predict(inputs, blank, rescale=False)]
            for index, (boxes, sample) in enumerate(zip(found, samples, strict=True)):
                order = boxes.scores.argsort(descending=True, stable=True)[:_MAX_BOXES]
                found[index] = boxes = boxes[order[boxes.scores[order] > self.settings.min_score]]
                sizes = boxes.bboxes.new_tensor([sample.img_shape[1::-1], sample.ori_shape[1::-1]])
                boxes.cues = box_cues(boxes.bboxes, boxes.scores, boxes.labels, *sizes)
                boxes.set_metainfo(dict(scale_factor=sample.get("scale_factor", (1.0, 1.0))))
        features = box_features(levels[0], self.strides, [boxes.bboxes for boxes in found])
        for boxes, its_features in zip(found, features.split(list(map(len, found))), strict=True):
            boxes.features = its_features
        return found

    @torch.no_grad()
    def grouped(self, inputs: Any, samples: list[DetDataSample]) -> list[InstanceData]:
        """As :meth:`candidates`, with each box's group in ``groups``."""
        found = self.candidates(inputs, samples)
        for boxes in found:
            if not self.settings.selective:
                boxes.groups = (boxes.scores > self.settings.score_thr) * POSITIVE
            elif self.net is None:
                raise UserError(
                    f"The variant {self.settings.variant} needs s4od.selective_net beside the teacher."
                )
            else:
                with full_precision(boxes.scores.device):
                    boxes.groups = self.net(boxes.features, boxes.cues, boxes.labels).argmax(1)
        return found
