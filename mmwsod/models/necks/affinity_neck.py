"""A small U-Net on a frozen transformer's cells."""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mmwsod.errors import UserError
from mmwsod.ops.affinity import neighbour_cosines
from mmwsod.ops.precision import fast_dtype, fast_precision, full_precision


def _layer(in_channels: int, out_channels: int, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(in_channels, out_channels, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


@MODELS.register_module()
class AffinityNeck(nn.Module):
    """One map at the backbone's stride, from the cells' features and their likeness to their neighbours.

    Most layers run at a half or a quarter of that resolution, where they are cheap and see far. It trains in
    the device's fast precision.

    Args:
        in_channels: The backbone's channels.
        channels: The width of every layer, and of the result.
        distances: How many cells away the neighbours are.
        dropout: The share of the backbone's channels to drop in training.
        zoom: Above 1, the backbone gives two maps, of the tiles and of the whole image. ``ZoomStage`` sets it.
        keep_input: Also return the mean of the backbone's maps, for ``CellHead``. A stock head needs False.
    """

    def __init__(
        self,
        in_channels: int,
        channels: int = 96,
        distances: Sequence[int] = (1, 2, 4),
        dropout: float = 0.2,
        zoom: int = 1,
        keep_input: bool = True,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.distances = tuple(distances)
        self.num_maps = 1 if zoom == 1 else 2
        self.keep_input = keep_input
        self.dropout = nn.Dropout2d(dropout)
        self.enter = _layer(self.num_maps * in_channels + 8 * len(distances), channels, size=1)
        self.down = nn.ModuleList(_layer(channels, channels, stride=2) for _ in range(2))
        self.deepen = nn.ModuleList(_layer(channels, channels) for _ in range(3))
        self.up = nn.ModuleList(_layer(channels, channels) for _ in range(2))
        self.leave = _layer(channels, channels, size=1)

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if (found := levels[0].shape[1]) != self.in_channels:
            raise UserError(f"neck.in_channels is {self.in_channels}, but the features have {found}.")
        maps = [
            levels[0],
            *(functional.interpolate(one, levels[0].shape[2:]) for one in levels[1 : self.num_maps]),
        ]
        joined = torch.cat(maps, 1) if len(maps) > 1 else maps[0]
        dtype = fast_dtype(joined.device) if self.training else torch.float32
        cells = joined.to(dtype, memory_format=torch.channels_last)
        with torch.no_grad(), full_precision(cells.device):
            likeness = (neighbour_cosines(cells, self.distances) - 0.3) * 10  # As large as the features.
        cues = torch.cat([self.dropout(cells), likeness.contiguous(memory_format=torch.channels_last)], 1)
        with (fast_precision if self.training else full_precision)(cells.device):
            merged = self._merge(cues).float()
        if not self.keep_input:
            return (merged,)
        return merged, joined if len(maps) == 1 else joined.unflatten(1, (2, -1)).mean(1)

    def _merge(self, cues: Tensor) -> Tensor:
        fine = self.enter(cues)
        middle = self.down[0](fine)
        middle = middle + self.deepen[0](middle)
        merged = self.down[1](middle)
        for layer in self.deepen[1:]:
            merged = merged + layer(merged)
        for layer, finer in zip(self.up, (middle, fine), strict=True):
            merged = finer + functional.interpolate(merged, finer.shape[2:], mode="bilinear")
            merged = merged + layer(merged)
        return merged + self.leave(merged)
