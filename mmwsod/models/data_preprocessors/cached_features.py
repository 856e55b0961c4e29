"""Batching cached features."""

from typing import Any

import torch
from mmdet.models.utils import samplelist_boxtype2tensor
from mmdet.registry import MODELS
from mmengine.model import BaseDataPreprocessor
from torch import Tensor


@MODELS.register_module()
class CachedFeaturePreprocessor(BaseDataPreprocessor):
    """``DetDataPreprocessor`` for cached features: pads each level with zeros and records the same shapes."""

    def __init__(self, pad_size_divisor: int = 1, non_blocking: bool = False) -> None:
        super().__init__(non_blocking)
        self.pad_size_divisor = pad_size_divisor

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        data = self.cast_data(data)
        samples = data["data_samples"]
        padded = [tuple(side + -side % self.pad_size_divisor for side in sample.img_shape) for sample in samples]
        batch_shape = tuple(map(max, zip(*padded, strict=True)))
        for sample, pad_shape in zip(samples, padded, strict=True):
            sample.set_metainfo(dict(batch_input_shape=batch_shape, pad_shape=pad_shape))
        samplelist_boxtype2tensor(samples)
        return dict(inputs=tuple(map(_stack, data["inputs"])), data_samples=samples)


def _stack(maps: list[Tensor]) -> Tensor:
    channels, height, width = map(max, zip(*(one.shape for one in maps), strict=True))
    batch = torch.zeros(len(maps), height, width, channels, device=maps[0].device).permute(0, 3, 1, 2)
    for slot, one in zip(batch, maps, strict=True):
        slot[:, : one.shape[1], : one.shape[2]] = one
    return batch
