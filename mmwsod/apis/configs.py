"""Loading configs and applying the switches of the command line to them."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

import mmwsod
from mmwsod.datasets.pipelines import inner_datasets, type_name, with_mirror
from mmwsod.errors import UserError


def load_config(config: str | Path | Config, options: Mapping[str, Any] | None = None) -> Config:
    """Read a config file, or a shipped config by name, and merge ``options`` such as ``{'a.b': 1}`` into it."""
    if isinstance(config, Config):
        return with_options(copy.deepcopy(config), options)
    path = Path(config)
    if not path.is_file():
        if path.parent != Path():
            raise UserError(f"The config {config} does not exist.")
        path = Path(mmwsod.config_path(str(config)))
    try:
        cfg = Config.fromfile(path)
    except UserError:
        raise
    except Exception as error:  # A config is code, and may raise anything.
        raise UserError(f"Cannot read the config {path}: {type(error).__name__}: {error}") from error
    return with_options(cfg, options)


def with_options(cfg: Config, options: Mapping[str, Any] | None) -> Config:
    try:
        cfg.merge_from_dict(copy.deepcopy(dict(options or {})))  # Merging removes their _delete_ keys.
    except (KeyError, TypeError) as error:
        raise UserError(f"--cfg-options {', '.join(options or ())} does not fit the config: {error}") from error
    # Anew, because dicts that a config put into an inherited list lack attribute access.
    return Config(cfg.to_dict(), cfg_text=cfg.text, filename=cfg.filename)


def use_tta(cfg: Config, asked: bool) -> bool:
    """Test with ``tta_model`` and ``tta_pipeline``, if ``asked`` or ``tta_by_default``. Returns whether so.

    A ``CellDetector`` needs neither key: it reads its test view and the mirror image.
    """
    if not (asked or cfg.get("tta_by_default")):
        return False
    datasets = inner_datasets(cfg.test_dataloader.dataset)
    if type_name(cfg.model) == "CellDetector":
        cfg.tta_model = cfg.get("tta_model") or dict(type="CellTTAModel")
        cfg.tta_pipeline = cfg.get("tta_pipeline") or with_mirror(datasets[0].pipeline)
    for key in ("tta_model", "tta_pipeline"):
        if not cfg.get(key):
            raise UserError(f"{'--tta' if asked else 'tta_by_default=True'} needs {key} in the config.")
    cfg.model = dict(cfg.tta_model, module=cfg.model)
    for dataset in datasets:
        dataset.pipeline = cfg.tta_pipeline
    return True
