"""Hand-made features, as a frozen backbone, for the paper's form of negative mining."""

import cv2
import numpy as np
import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional


@MODELS.register_module()
class DenseSIFT(nn.Module):
    """Two levels, from BGR pixels of 0 to 255: each cell's upright SIFT descriptor, and its share of edge pixels.

    Args:
        stride: Pixels per cell. A descriptor sees three times as many.
        frozen: For ``FeatureStage`` to read. There is nothing to train.
    """

    def __init__(self, stride: int = 8, frozen: bool = True) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        rows, columns = (side // self.stride for side in images.shape[2:])
        grid = np.ndindex(rows, columns)
        points = [
            cv2.KeyPoint((x + 0.5) * self.stride, (y + 0.5) * self.stride, self.stride / 2, 0) for y, x in grid
        ]
        greys = [
            cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
            for image in images.byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
        ]
        descriptors = np.stack([cv2.SIFT.create().compute(grey, points)[1] for grey in greys])
        edges = np.stack([cv2.Canny(grey, 100, 200) for grey in greys])[:, None] / 255
        return (
            torch.from_numpy(descriptors).to(images).transpose(1, 2).unflatten(2, (rows, columns)),
            functional.avg_pool2d(torch.from_numpy(edges).to(images), self.stride),
        )
