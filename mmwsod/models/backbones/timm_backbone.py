"""Any timm model as an mmdet backbone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mmwsod.errors import UserError
from mmwsod.formats.pretrained import pretrained_file
from mmwsod.ops.frozen import frozen_pass, store_fast
from mmwsod.ops.tiles import join_tiles, split_tiles, tile_count

_MAX_TILE_CELLS = 16


def create_timm_model(name: str, pretrained: bool | str, **arguments: Any) -> Any:
    """``timm.create_model``, where ``pretrained`` may also be the path of a weights file."""
    import timm  # Takes seconds, and training from cached features never needs it.

    if not timm.is_model(name):
        raise UserError(f"model_name={name!r} is not a timm model.")
    if (
        pretrained is True
        and (source := timm.get_pretrained_cfg(name))
        and (source.hf_hub_id or "").startswith("timm/")
    ):
        pretrained = str(pretrained_file(str(source.hf_hub_id), "model.safetensors"))
    if isinstance(pretrained, str):
        if not Path(pretrained).is_file():
            raise UserError(f"The weights file {pretrained} does not exist.")
        arguments["pretrained_cfg_overlay"] = {"file": pretrained}
    return timm.create_model(name, pretrained=bool(pretrained), **arguments)


@MODELS.register_module()
class TimmBackbone(nn.Module):
    """Feature maps from a timm CNN or vision transformer. Batch norm statistics never change.

    Args:
        model_name: timm's name for the model, with its weights' tag.
        pretrained: True downloads the weights; a path reads them from that file.
        out_indices: The stages or blocks to return.
        frozen: Train nothing. The weights then stay out of checkpoints, the model runs in the
            device's fast precision, and its features may be cached.
        frozen_modules: Submodules to leave untrained when the rest trains, such as ``layer1``.
        class_token: Append a transformer's class token as a last level, of size 1x1.
        zoom: Above 1, a transformer reads the image in small tiles, and once whole, shrunk by this factor.
            The tiles' maps come first. They resolve small objects, and cannot see the scene around them.
        int8: On an x86 CPU that has no bfloat16, a frozen model's linear layers compute in 8 bits. It pays for
            wide transformers.
        **timm_arguments: Passed to ``timm.create_model``.
    """

    def __init__(
        self,
        model_name: str,
        pretrained: bool | str = True,
        out_indices: Sequence[int] = (-1,),
        frozen: bool = False,
        frozen_modules: Sequence[str] = (),
        class_token: bool = False,
        zoom: int = 1,
        int8: bool = False,
        **timm_arguments: Any,
    ) -> None:
        super().__init__()
        self.out_indices = list(out_indices)
        self.frozen = frozen
        self.class_token = class_token
        self.zoom = zoom
        self.int8 = int8
        self._stored_for: torch.device | None = None
        with torch.random.fork_rng(devices=[], enabled=frozen):
            if frozen:  # Nothing is saved, so even random weights must come out the same each time.
                torch.default_generator.manual_seed(0)
            self.model: Any = create_timm_model(model_name, pretrained, num_classes=0, **timm_arguments)
        if class_token and getattr(self.model, "cls_token", None) is None:
            raise UserError(f"backbone.class_token is set, but {model_name} has no class token.")
        if zoom > 1 and not hasattr(self.model, "patch_embed"):
            raise UserError(f"backbone.zoom is set, but {model_name} is not a transformer.")
        self.model.prune_intermediate_layers(self.out_indices, prune_head=True)
        for name in [""] if frozen else frozen_modules:
            self.model.get_submodule(name).requires_grad_(False)
        if frozen:
            self._register_state_dict_hook(_drop_own_weights)
            self._register_load_state_dict_pre_hook(self._supply_own_weights)

    def _supply_own_weights(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        for name, weight in self.model.state_dict(prefix=f"{prefix}model.").items():
            state.setdefault(name, weight)

    def train(self, mode: bool = True) -> "TimmBackbone":
        super().train(mode and not self.frozen)
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        if not self.frozen:
            return self._levels(images)
        if images.device != self._stored_for:
            store_fast(self.model, images.device)
            self._stored_for = images.device
        with frozen_pass(images.device, self.int8):
            return tuple(level.float() for level in self._levels(images))

    def _levels(self, images: Tensor) -> tuple[Tensor, ...]:
        if self.zoom == 1:
            return self._read(images)
        cells = (side // self.model.patch_embed.patch_size[0] for side in images.shape[2:])
        rows, columns = (tile_count(side, _MAX_TILE_CELLS) for side in cells)
        tiles = self._read(split_tiles(images, rows, columns))[: len(self.out_indices)]
        whole = self._read(functional.avg_pool2d(images, self.zoom))
        return (*(join_tiles(level, rows, columns) for level in tiles), *whole)

    def _read(self, images: Tensor) -> tuple[Tensor, ...]:
        options = {"return_prefix_tokens": True} if self.class_token else {}
        levels = self.model.forward_intermediates(
            images, indices=self.out_indices, norm=True, intermediates_only=True, **options
        )
        if not self.class_token:
            return tuple(levels)
        maps, tokens = zip(*levels, strict=True)
        return (*maps, tokens[-1][:, 0, :, None, None])


def _drop_own_weights(_module: nn.Module, state: dict[str, Tensor], prefix: str, _metadata: Any) -> None:
    for name in [name for name in state if name.startswith(f"{prefix}model.")]:
        del state[name]
