"""The format of ``model.pth``."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.runner import CheckpointLoader
from torch import Tensor, nn

from mmwsod.errors import UserError
from mmwsod.formats.files import check_version, write_bytes
from mmwsod.version import __version__

MODEL_VERSION = 1


def save_model(path: Path, model: nn.Module, classes: Sequence[str]) -> None:
    """Tensors and plain values only, so the file loads with ``weights_only`` and in stock mmdet.

    A sampler's bank, which only resuming needs, is left out.
    """
    meta = dict(mmwsod_model=MODEL_VERSION, mmwsod_version=__version__, dataset_meta=dict(classes=tuple(classes)))
    weights = {name: weight.cpu() for name, weight in model.state_dict().items() if ".negative_bank" not in name}
    torch.save(dict(meta=meta, state_dict=weights), content := io.BytesIO())  # torch would hide a full disk.
    write_bytes(path, content.getvalue())


def load_model(path: str | Path) -> tuple[dict[str, Tensor], list[str] | None]:
    """The weights and class names of a ``model.pth`` or of any mmengine checkpoint."""
    try:
        checkpoint: dict[str, Any] = CheckpointLoader.load_checkpoint(str(path), "cpu", logger="silent")
    except Exception as error:  # torch raises many kinds for a file that is damaged or refused.
        raise UserError(f"Cannot load the checkpoint {path}: {str(error).splitlines()[0]}") from error
    meta = checkpoint.get("meta", {})
    check_version(Path(path), meta.get("mmwsod_model", MODEL_VERSION), MODEL_VERSION)
    classes = meta.get("dataset_meta", {}).get("classes")
    return checkpoint.get("state_dict", checkpoint), None if classes is None else list(classes)


def load_weights(model: nn.Module, weights: dict[str, Tensor], path: str | Path, wanted: str | Path) -> None:
    """Load all of them or stop, where mmengine would warn and go on. ``wanted`` names the model."""
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise UserError(f"{path} does not fit {wanted}: {' '.join(str(error).split())[:300]}") from error
