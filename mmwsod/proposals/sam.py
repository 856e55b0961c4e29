"""Masks for single points, from SAM 2.1."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from mmwsod.errors import UserError
from mmwsod.formats.files import read_json
from mmwsod.formats.pretrained import pretrained_file
from mmwsod.ops.precision import fast_dtype, full_precision
from mmwsod.proposals.sam_decoder import MaskDecoder

_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_POINTS_ON_A_CPU, _POINTS_ON_A_GPU = 12, 256


def model_folder(model_name: str) -> Path:
    """``model_name`` is a folder, or a name on Hugging Face."""
    if Path(model_name).is_dir():
        return Path(model_name)
    return [pretrained_file(model_name, name) for name in (_CONFIG, _WEIGHTS)][-1].parent


class PointSegmenter:
    """Three masks for each point. ``model_name`` is a Hugging Face name or a folder."""

    def __init__(self, model_name: str, device: torch.device) -> None:
        from mmwsod.proposals.sam_encoder import ImageEncoder  # timm takes seconds, and a warm cache needs none.

        folder, dtype = model_folder(model_name), fast_dtype(device)
        self.device = device
        self.mean, self.std = torch.tensor([_MEAN, _STD], device=device)
        try:
            config, weights = read_json(folder / _CONFIG), load_file(folder / _WEIGHTS, str(device))
            self.encoder = ImageEncoder(weights, config["vision_config"]["backbone_config"], dtype)
            sizes = config["mask_decoder_config"]
            self.decoder = MaskDecoder(weights, sizes["num_attention_heads"], sizes["num_hidden_layers"], dtype)
        except (OSError, KeyError, RuntimeError, SafetensorError) as error:
            reason = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            raise UserError(f"Cannot load the mask model {model_name}: {reason}") from error

    @torch.no_grad()
    def __call__(self, images: Sequence[np.ndarray], points: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Each image's logits (3 P, H / 4, W / 4) and confidences (3 P,).

        The images are RGB and of one shape, whose sides are multiples of 32. Each has ``points`` (P, 2), as
        shares of its sides.
        """
        pixels = (torch.from_numpy(np.stack(images)).to(self.device) - self.mean) / self.std
        levels = self.encoder(pixels.permute(0, 3, 1, 2))
        counts = torch.tensor([len(its_points) for its_points in points])
        step = _POINTS_ON_A_CPU if self.device.type == "cpu" else _POINTS_ON_A_GPU
        prompts = torch.cat(list(points)), torch.repeat_interleave(counts)
        with full_precision(self.device):
            outputs = [
                self.decoder([level if len(images) == 1 else level[owners] for level in levels], some)
                for some, owners in zip(*(part.to(self.device).split(step) for part in prompts), strict=True)
            ]
        logits, confidence = (
            torch.cat(parts).flatten(0, 1).split((3 * counts).tolist()) for parts in zip(*outputs, strict=True)
        )
        return list(zip(logits, confidence, strict=True))
