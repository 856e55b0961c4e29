"""Object detectors from image tags, as a plugin for MMDetection 3.x.

Importing this package loads neither torch nor mmdet. It arranges that, once they load, the remedies
in :mod:`mmwsod.compat` apply and mmdet's registries know our parts.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import wrapt

from mmwsod import compat
from mmwsod.errors import UserError
from mmwsod.version import __version__

__all__ = ["UserError", "__version__", "config_path", "selector_from"]

_REGISTRY_PACKAGES = {
    "TASK_UTILS": ("proposals", "models"),
    "DATASETS": ("datasets",),
    "DATA_SAMPLERS": ("datasets",),
    "TRANSFORMS": ("datasets",),
    "MODELS": ("models",),
    "METRICS": ("evaluation.metrics",),
    "HOOKS": ("engine",),
    "OPTIMIZERS": ("engine",),
    "RUNNERS": ("engine",),
}
_EXPORTING_PACKAGES = ("proposals", "datasets", "models", "evaluation.metrics", "engine")
_API = (
    *("Inferencer", "annotate", "audit", "cache", "detect", "evaluate", "export", "fit", "inspect", "propose"),
    *("retrieve", "zoo"),
)
_ALIASES = {
    "default": "cmil-retrain_dinov2-s_voc07",
    "large": "cmil-retrain_dinov2-b_voc07",
    "no-masks": "cmil-no-masks_dinov2-s_voc07",
}


def shipped_root() -> Path:
    """The folder that holds ``configs`` and ``weights``: the installed package, or a checkout."""
    package = Path(__file__).parent
    return package if (package / "configs").is_dir() else package.parent


def config_path(name: str) -> str:
    """The path of a shipped config, from its alias, name or path below ``configs/``; ``.py`` is optional.

    For inheritance: ``_base_ = [__import__('mmwsod').config_path('cmil_r50_voc07')]``.
    """
    root = shipped_root() / "configs"
    file_name = _ALIASES.get(name, name).removesuffix(".py") + ".py"
    recipes = sorted(root.glob("[!_]*/*.py"))
    for path in [root / file_name, *(recipe for recipe in recipes if recipe.name == file_name)]:
        if path.is_file():
            return str(path)
    shipped = ", ".join([*_ALIASES, *(path.stem for path in recipes)])
    raise UserError(f"No config is called {name!r}. Shipped: {shipped}.")


def selector_from(recipe: Any) -> dict[str, Any]:
    """A C-MIL ``Config``, or its shipped name or path, as the ``selector`` of a config that retrains."""
    from mmengine import Config

    if not isinstance(recipe, Config):
        recipe = Config.fromfile(recipe if Path(recipe).is_file() else config_path(recipe))
    cfg = recipe.to_dict()
    keys = ("stages", "model", "custom_hooks", "train_cfg", "param_scheduler", "optim_wrapper")
    selector = {key: cfg[key] for key in (*keys, "train_dataloader", "test_dataloader") if key in cfg}
    for key in ("train_dataloader", "test_dataloader"):  # The images and tags are the outer config's.
        dataset = selector[key]["dataset"]
        while "pipeline" not in dataset:
            dataset = dataset.get("dataset") or dataset["datasets"][0]
        selector[key]["dataset"] = dict(pipeline=dataset["pipeline"])
    return selector


def __getattr__(name: str) -> Any:
    """Resolve ``mmwsod.fit`` and the like, and ``type='mmwsod.X'`` for registered classes."""
    if name in _API:
        return getattr(import_module(f"mmwsod.apis.{name.lower()}"), name)
    if name == "set_device":
        return import_module("mmwsod.device").set_device
    if name[:1].isupper():
        compat.check_stack()
        for package in _EXPORTING_PACKAGES:
            try:
                module = import_module(f"mmwsod.{package}")
            except ImportError as error:  # mmengine would report this as "not in the registry".
                raise RuntimeError(f"mmwsod.{package} cannot be imported: {error}") from error
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module 'mmwsod' has no attribute {name!r}")


def _add_registry_locations(registries: ModuleType) -> None:
    """Have each registry import our parts at its next look-up, as it does mmdet's own."""
    compat.check_stack()
    for name, packages in _REGISTRY_PACKAGES.items():
        registry = getattr(registries, name)
        registry._locations = [*registry._locations, *(f"mmwsod.{package}" for package in packages)]
        registry._imported = False


compat.install()
wrapt.register_post_import_hook(_add_registry_locations, "mmdet.registry")
