"""A classifier that learns from bags of web images, whose tags may be wrong and whose objects may be small."""

import math
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.model import BaseModel
from mmengine.structures import LabelData
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import box_area

from mmwsod.errors import UserError
from mmwsod.ops.memory import area_scores
from mmwsod.ops.negative_mining import mean_features


@MODELS.register_module()
class MemoryClassifier(BaseModel):
    """A backbone, mean pooling, a linear layer and a ``SelfOrganizingMemory``. Prediction sees whole images only.

    Args:
        backbone: Its first level is pooled.
        num_classes: How many there are.
        in_channels: That level's channels.
        stride: Its pixels per cell.
        memory: The config of the memory.
        bag_size: Images per bag. ``BagSampler`` must have the same.
        **kwargs: As for mmengine's ``BaseModel``.
    """

    def __init__(
        self,
        backbone: dict[str, Any],
        num_classes: int,
        in_channels: int,
        stride: int,
        memory: dict[str, Any],
        bag_size: int = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_classes = num_classes
        self.stride = stride
        self.bag_size = bag_size
        self.backbone = MODELS.build(backbone)
        self.memory = MODELS.build(memory, default_args=dict(in_channels=in_channels, num_classes=num_classes))
        self.head = nn.Linear(in_channels, num_classes)

    def forward(self, inputs: Any, data_samples: list[DetDataSample], mode: str = "tensor") -> Any:
        if mode == "loss":
            return self.loss(inputs, data_samples)
        logits = self.classify(self.rois(inputs, data_samples, whole_only=True)[0][:, 0])
        if mode == "tensor":
            return logits
        for sample, scores in zip(data_samples, logits.softmax(1), strict=True):
            sample.pred_tags = LabelData(score=scores, label=scores.argmax()[None])
        return data_samples

    def classify(self, features: Tensor) -> Tensor:
        """Rescaled, since a mean of unlike RoIs is shorter than the one image that prediction sees."""
        return self.head(functional.normalize(features) * math.sqrt(features.shape[1]))

    def rois(
        self, inputs: Any, samples: list[DetDataSample], whole_only: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Unit features (B, N, D), area scores (B, N) and boxes (B, N, 4), padded. The whole image is first."""
        features, boxes = [], []
        for maps, sample in zip(self.backbone(inputs)[0].float(), samples, strict=True):
            boxes.append(maps.new_zeros(1, 4))
            boxes[-1][:, 2], boxes[-1][:, 3] = sample.img_shape[1::-1]
            if "proposals" in sample and not whole_only:
                boxes[-1] = torch.cat([boxes[-1], sample.proposals.bboxes.float()])
            features.append(mean_features(maps, boxes[-1] / self.stride))
        padded = pad_sequence(boxes, batch_first=True)
        areas = area_scores(box_area(padded.flatten(0, 1)).view(padded.shape[:2]))
        return pad_sequence(features, batch_first=True), areas, padded

    def loss(self, inputs: Any, samples: list[DetDataSample]) -> dict[str, Tensor]:
        if self.memory.share is None:
            raise UserError("MemoryClassifier needs dict(type='MemoryHook') in custom_hooks.")
        rois, areas = (values.unflatten(0, (-1, self.bag_size)) for values in self.rois(inputs, samples)[:2])
        labels = torch.cat([sample.gt_tags.label for sample in samples[:: self.bag_size]])
        bags, weights = self.memory(rois, areas, labels)
        return dict(
            loss_cls=functional.cross_entropy(self.classify(bags), labels),
            slots_in_use=(self.memory.counts.sum(0) > 0.5).float().mean(),
            weight_on_proposals=weights[..., 1:].sum() / len(bags),
        )
