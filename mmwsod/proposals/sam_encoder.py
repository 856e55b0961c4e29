"""SAM 2's image encoder, on timm's Hiera, for images of a fraction of its training resolution."""

from collections.abc import Mapping
from typing import Any

import torch
from timm.models.hieradet_sam2 import HieraDet
from torch import Tensor
from torch.nn import functional

from mmwsod.ops.frozen import frozen_pass

# The last two stages' attention windows. The trained 14 and 7 would pad our smaller grids by half.
_WINDOWS = (8, 4)
_TRUNK = "vision_encoder.backbone."
_TIMM_NAMES = {"layer_norm": "norm", "proj_in": "fc1", "proj_out": "fc2", "projection": "proj"}


class ImageEncoder:
    """``weights`` and ``trunk``, the ``backbone_config``, are as in the published files."""

    def __init__(self, weights: Mapping[str, Tensor], trunk: Mapping[str, Any], dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.trunk: Any = HieraDet(
            num_classes=0,
            embed_dim=trunk["hidden_size"],
            num_heads=trunk["num_attention_heads_per_stage"][0],
            stages=tuple(trunk["blocks_per_stage"]),
            global_att_blocks=tuple(trunk["global_attention_blocks"]),
            global_pos_size=tuple(trunk["window_positional_embedding_background_size"]),
            window_spec=(*trunk["window_size_per_stage"][:2], *_WINDOWS),
            weight_init="skip",
        )
        del self.trunk.head
        own = {_timm_name(name): weight.to(dtype) for name, weight in weights.items() if name.startswith(_TRUNK)}
        self.trunk.load_state_dict(own, assign=True)
        self.trunk.eval().requires_grad_(False)
        self.laterals = [(weight.to(dtype), bias.to(dtype)) for weight, bias in _laterals(weights)]
        self._positions: dict[tuple[int, ...], Tensor] = {}

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        """Features at strides 4, 8 and 16, channels last, of normalised images whose sides are multiples of 32."""
        stages: list[Tensor] = []
        with frozen_pass(pixels.device):
            cells = self.trunk.patch_embed(pixels.to(self.dtype))
            cells = cells + self._positions_for(*cells.shape[1:3])
            for index, block in enumerate(self.trunk.blocks):
                cells = block(cells)
                if index in self.trunk.stage_ends:
                    stages.append(functional.linear(cells, *self.laterals[len(stages)]))
        fine, middle, coarse, coarsest = stages
        return [fine, middle, coarse + coarsest.repeat_interleave(2, 1).repeat_interleave(2, 2)]

    def _positions_for(self, height: int, width: int) -> Tensor:
        if (height, width) not in self._positions:
            smooth = functional.interpolate(self.trunk.pos_embed.float(), (height, width), mode="bicubic")
            window = self.trunk.pos_embed_window
            table = smooth + window.tile(height // window.shape[2], width // window.shape[3])
            self._positions[height, width] = table.permute(0, 2, 3, 1).contiguous().to(self.dtype)
        return self._positions[height, width]


def _timm_name(name: str) -> str:
    for published, in_timm in _TIMM_NAMES.items():
        name = name.replace(published, in_timm)
    return name.removeprefix(_TRUNK)


def _laterals(weights: Mapping[str, Tensor]) -> list[tuple[Tensor, Tensor]]:
    """The neck's layer for each stage, finest first, joined with the linear step that follows it."""

    def layer(name: str) -> tuple[Tensor, Tensor]:
        return weights[f"{name}.weight"].flatten(1).float(), weights[f"{name}.bias"].float()

    laterals = [layer(f"vision_encoder.neck.convs.{index}") for index in (3, 2, 1, 0)]
    for stage in (0, 1):
        (first, first_bias), (second, second_bias) = laterals[stage], layer(f"mask_decoder.conv_s{stage}")
        laterals[stage] = second @ first, second @ first_bias + second_bias
    laterals[2] = laterals[2][0], laterals[2][1] + weights["no_memory_embedding"].flatten()
    return laterals
