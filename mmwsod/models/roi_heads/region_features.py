"""Region features: one vector per box, and a second for how the box differs from its surroundings.

Each is called with one image's ``maps`` (D, H, W), its ``boxes`` in pixels, the maps' ``stride`` and
whether the ``contrast`` is wanted. It returns (N, ``out_channels``) features and the contrast or None.
"""

from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torchvision.ops import roi_pool

from mmwsod.errors import UserError
from mmwsod.models.backbones.timm_backbone import create_timm_model
from mmwsod.ops.regions import box_sums, ring_mask, scale_boxes


@MODELS.register_module()
class RoIPoolFeatures(nn.Module):
    """Max RoI pooling, fc6 and fc7. The contrast is the box's frame minus the context ring around it.

    Args:
        in_channels: The feature map's channels.
        out_channels: The width of fc6 and fc7.
        grid: Bins per side.
        ring_ratio: Each ring's outer side over its inner one. Rings are pooled as whole rectangles
            and the bins wholly inside the hole are zeroed, which needs no compiled op.
        dropout: After fc6 and after fc7.
        pretrained: The arguments ``model_name`` and ``pretrained`` of a timm VGG to take fc6 and fc7 from.
    """

    ring: Tensor

    def __init__(
        self,
        in_channels: int,
        out_channels: int = 4096,
        grid: int = 7,
        ring_ratio: float = 1.8,
        dropout: float = 0.5,
        pretrained: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.out_channels = out_channels
        self.grid = grid
        self.ring_ratio = ring_ratio
        self.pretrained = pretrained
        self.fc6 = nn.Linear(in_channels * grid**2, out_channels)
        self.fc7 = nn.Linear(out_channels, out_channels)
        self.dropout = nn.Dropout(dropout)
        self.register_buffer("ring", ring_mask(grid, ring_ratio), persistent=False)

    def init_weights(self) -> None:
        if self.pretrained is None:
            return
        vgg = create_timm_model(self.pretrained["model_name"], self.pretrained.get("pretrained", True))
        for layer, source in ((self.fc6, vgg.pre_logits.fc1), (self.fc7, vgg.pre_logits.fc2)):
            if layer.weight.shape != source.weight.flatten(1).shape:
                raise UserError("region_features.pretrained needs in_channels=512, grid=7 and out_channels=4096.")
            layer.load_state_dict(dict(weight=source.weight.flatten(1), bias=source.bias))

    def forward(self, maps: Tensor, boxes: Tensor, stride: int, contrast: bool) -> tuple[Tensor, Tensor | None]:
        inside = self._pool(maps, boxes, stride)
        if not contrast:
            return self._embed(inside), None
        around = self._pool(maps, scale_boxes(boxes, self.ring_ratio), stride)
        box, frame, context = self._embed(torch.cat([inside, inside * self.ring, around * self.ring])).chunk(3)
        return box, frame - context

    def _pool(self, maps: Tensor, boxes: Tensor, stride: int) -> Tensor:
        inclusive = torch.cat([boxes[:, :2], boxes[:, 2:] - 1], 1)  # RoIPool counts both ends.
        return roi_pool(maps[None].float(), [inclusive], (self.grid, self.grid), 1 / stride)

    def _embed(self, pooled: Tensor) -> Tensor:
        return self.dropout(self.fc7(self.dropout(self.fc6(pooled.flatten(1)).relu())).relu())


@MODELS.register_module()
class MeanPoolFeatures(nn.Module):
    """Means of embedded cells over a box's core, its frame and the ring around it.

    The layers run per cell, not per box, so a step costs milliseconds on a CPU. It suits features
    that already describe objects, such as a frozen DINOv2's.

    Args:
        in_channels: The feature map's channels.
        channels: The width of each cell's embedding.
        ring_ratio: Each ring's outer side over its inner one.
    """

    def __init__(self, in_channels: int, channels: int = 64, ring_ratio: float = 1.4) -> None:
        super().__init__()
        self.out_channels = 2 * channels
        self.ring_ratio = ring_ratio
        self.embed = nn.Linear(in_channels, channels)
        self.mix = nn.Linear(3 * channels, self.out_channels)

    def forward(self, maps: Tensor, boxes: Tensor, stride: int, contrast: bool) -> tuple[Tensor, Tensor | None]:
        cells = self.embed(maps.permute(1, 2, 0)).relu().float().permute(2, 0, 1)
        nested = torch.cat([scale_boxes(boxes, self.ring_ratio**power) for power in (-1, 0, 1)]) / stride
        sums, areas = (values.chunk(3) for values in box_sums(cells, nested))
        core = sums[0] / areas[0].clamp(min=1e-2)
        frame, context = ((sums[i + 1] - sums[i]) / (areas[i + 1] - areas[i]).clamp(min=1e-2) for i in (0, 1))
        features = self.mix(torch.cat([core, frame, context], 1)).relu()
        return features, torch.cat([core - context, frame - context], 1) if contrast else None
