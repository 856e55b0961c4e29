"""SAM 2.1 at a fraction of its training resolution, where it is several times cheaper."""

from importlib import metadata
from pathlib import Path

import numpy as np
import torch
from mmengine.device import get_device
from torch import Tensor

from mmwsod.errors import UserError
from mmwsod.formats.pretrained import pretrained_file
from mmwsod.ops.precision import fast_precision, fused_attention_pays
from mmwsod.ops.regions import cell_centres

_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
# The last two stages' attention windows. The trained 14 and 7 would pad our smaller grids by half.
_WINDOWS = (8, 4)


def require_transformers() -> None:
    """Without importing it. The install beside an existing MMDetection leaves it out."""
    if not any(int(found.version.split(".")[0]) >= 5 for found in metadata.distributions(name="transformers")):
        raise UserError(
            "Mask proposals need transformers. With torch 2.6 or later: pip install 'transformers>=5'. "
            "With an older torch, use --recipe no-masks."
        )


def model_folder(model_name: str) -> Path:
    """``model_name`` is a folder, or a name on Hugging Face."""
    if Path(model_name).is_dir():
        return Path(model_name)
    return [pretrained_file(model_name, name) for name in ("config.json", "model.safetensors")][-1].parent


class PointSegmenter:
    """Three masks for each point. ``model_name`` is a Hugging Face name or a folder."""

    def __init__(self, model_name: str) -> None:
        require_transformers()
        folder = model_folder(model_name)
        from transformers import Sam2Config, Sam2Model, logging  # Takes seconds, and a warm cache never needs it.

        self.device = torch.device(get_device())
        attention = "sdpa" if fused_attention_pays(self.device) else "eager"
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # The published weights are of the video model, which it remarks on.
        logging.disable_progress_bar()
        try:
            config = Sam2Config.from_pretrained(folder)
            trunk = config.vision_config.backbone_config
            trunk.window_size_per_stage = [*trunk.window_size_per_stage[:2], *_WINDOWS]
            self.model = Sam2Model.from_pretrained(folder, config=config, attn_implementation=attention)
        except (OSError, ImportError) as error:
            raise UserError(f"Cannot load the mask model {model_name}: {' '.join(str(error).split())}") from error
        finally:
            logging.set_verbosity(verbosity)
        self.model.to(self.device).eval().requires_grad_(False)

    def embed(self, image: np.ndarray) -> list[Tensor]:
        """Features at strides 4, 8 and 16 of an RGB image whose sides are multiples of 32."""
        pixels = torch.tensor(image, device=self.device).float()
        pixels = ((pixels - pixels.new_tensor(_MEAN)) / pixels.new_tensor(_STD)).permute(2, 0, 1)
        decoder = self.model.mask_decoder
        with fast_precision(self.device):
            fine, middle, coarse = self.model.vision_encoder(pixels[None]).fpn_hidden_states
            return [
                decoder.conv_s0(fine),
                decoder.conv_s1(middle),
                coarse + self.model.no_memory_embedding.view(1, -1, 1, 1),
            ]

    def __call__(self, image: np.ndarray, points: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (3 P, H / 4, W / 4) and confidences (3 P,) for ``points`` (P, 2), as shares of the sides."""
        *details, coarse = self.embed(image)
        height, width = coarse.shape[2:]
        grid = cell_centres(height, width, self.device) / torch.tensor([width, height], device=self.device)
        positions = self.model.shared_image_embedding(grid).T.reshape(1, -1, height, width)
        pixels = points.to(self.device)[None, :, None] * self.model.prompt_encoder.input_image_size - 0.5
        prompts, no_mask = self.model.prompt_encoder(pixels, torch.ones_like(pixels[..., 0]).int(), None, None)
        with fast_precision(self.device):
            outputs = [
                self.model.mask_decoder(coarse, positions, some, no_mask[..., :1, :1], True, details)[:2]
                # A few at a time stay in a CPU's cache.
                for some in prompts.split(4 if self.device.type == "cpu" else 64, 1)
            ]
        logits, confidence = (torch.cat(parts, 1).flatten(0, 2).float() for parts in zip(*outputs, strict=True))
        return logits, confidence
