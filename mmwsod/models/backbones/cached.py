"""What stands in for a frozen backbone while its features come from the cache."""

from mmdet.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class CachedBackbone(nn.Module):
    """Passes on the levels that ``CachedFeaturePreprocessor`` has batched."""

    def forward(self, levels: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return levels
