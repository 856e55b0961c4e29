"""The files of a run folder, and the format of its ``model.pth``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.runner import CheckpointLoader
from torch import Tensor, nn

from mmwsod.errors import UserError
from mmwsod.formats.files import atomic_path, check_version
from mmwsod.version import __version__

CONFIG, MODEL, BOXES, TAGS, STAGE_RECORDS = "config.py", "model.pth", "boxes.json", "tags.json", "stages.json"
MODEL_VERSION = 1


def config_text(cfg: Config) -> str:
    """The whole config, with no ``_base_``, less what belongs to one launch."""
    settings = cfg.to_dict()
    if settings.pop("resume", False):
        settings["load_from"] = None
    text = Config(
        {key: value for key, value in settings.items() if key not in ("work_dir", "launcher")}
    ).pretty_text
    return text.replace("{{", r"{\x7b")  # mmengine would take this, in a user's path, for a template.


def save_model(path: Path, model: nn.Module, classes: Sequence[str]) -> None:
    """Tensors and plain values only, so the file loads with ``weights_only`` and in stock mmdet."""
    meta = dict(mmwsod_model=MODEL_VERSION, mmwsod_version=__version__, dataset_meta=dict(classes=tuple(classes)))
    weights = {name: weight.cpu() for name, weight in model.state_dict().items()}
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        torch.save(dict(meta=meta, state_dict=weights), file)


def load_model(path: Path) -> tuple[dict[str, Tensor], list[str] | None]:
    """The weights and class names of a ``model.pth`` or of any mmengine checkpoint."""
    try:
        checkpoint: dict[str, Any] = CheckpointLoader.load_checkpoint(str(path), "cpu", logger="silent")
    except Exception as error:  # torch raises many kinds for a file that is damaged or refused.
        raise UserError(f"Cannot load the checkpoint {path}: {str(error).splitlines()[0]}") from error
    meta = checkpoint.get("meta", {})
    check_version(path, meta.get("mmwsod_model", MODEL_VERSION), MODEL_VERSION)
    classes = meta.get("dataset_meta", {}).get("classes")
    return checkpoint.get("state_dict", checkpoint), None if classes is None else list(classes)
