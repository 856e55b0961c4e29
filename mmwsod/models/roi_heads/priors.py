"""Priors: a belief, from outside the head, about which boxes are whole objects of which class.

A prior has ``loss(maps, class_token, tags)`` and ``forward(maps, class_token, boxes)``. It gets one
image's ``maps`` (D, H, W) and its boxes in cell units, and returns (N, C) box scores and (C,) image
scores, all in [0, 1].
"""

from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmwsod.ops.class_maps import box_fit, clean_maps, soft_threshold, top_mean
from mmwsod.ops.tag_losses import tag_cross_entropy


@MODELS.register_module()
class ClassMapPrior(BaseModule):
    """Boxes that outline a blob of a class map, from a linear layer on the cells that learns from tags.

    On strong features C-MIL alone settles on the most telling part of an object, such as a cat's face.
    No gradient reaches the backbone from here.

    Args:
        in_channels: The feature map's channels.
        num_classes: Without the background.
        top_cells: An image's score for a class is the mean of this many best cells.
        temperature: Of the smoothing over similar cells.
        threshold: Where a cleaned map, which peaks at 1, turns from background to object.
        softness: The width of that step.
        init_cfg: ``PriorStage`` sets this to the weights that it trained.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        top_cells: int = 8,
        temperature: float = 0.1,
        threshold: float = 0.4,
        softness: float = 0.1,
        init_cfg: Any = None,
    ) -> None:
        super().__init__(init_cfg)
        self.top_cells = top_cells
        self.temperature = temperature
        self.threshold = threshold
        self.softness = softness
        self.classify = nn.Linear(in_channels, num_classes + 1)

    def _raw_maps(self, maps: Tensor) -> Tensor:
        return self.classify(maps.detach().flatten(1).T).softmax(1)[:, :-1]

    def loss(self, maps: Tensor, class_token: Tensor | None, tags: Tensor) -> Tensor:
        return tag_cross_entropy(top_mean(self._raw_maps(maps), self.top_cells), tags)

    @torch.no_grad()
    def forward(self, maps: Tensor, class_token: Tensor | None, boxes: Tensor) -> tuple[Tensor, Tensor]:
        raw = self._raw_maps(maps)
        clean = clean_maps(raw, maps.flatten(1).T.contiguous(), class_token, self.temperature)
        objects = soft_threshold(clean, self.threshold, self.softness).T.unflatten(1, maps.shape[1:])
        return box_fit(objects, boxes), top_mean(raw, self.top_cells)
