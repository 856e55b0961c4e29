"""A prior for ``CMILRoIHead`` that has nothing to learn."""

from mmdet.registry import MODELS
from torch import Tensor, nn
from torchvision.ops import box_iou


@MODELS.register_module()
class CentrePrior(nn.Module):
    """Scores each box by its IoU with the image less a ``margin``, a share of each side."""

    def __init__(self, in_channels: int, num_classes: int, margin: float = 0.15) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.margin = margin

    def forward(self, maps: Tensor, class_token: Tensor | None, boxes: Tensor) -> tuple[Tensor, Tensor]:
        height, width = maps.shape[1:]
        near, far = self.margin, 1 - self.margin
        centre = boxes.new_tensor([[near * width, near * height, far * width, far * height]])
        return box_iou(boxes, centre).expand(-1, self.num_classes), boxes.new_ones(self.num_classes)
