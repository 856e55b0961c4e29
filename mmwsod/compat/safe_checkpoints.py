"""Fault: torch 2.6+ loads only weights, but mmengine's checkpoints hold log history and NumPy values.

Those few types are allowed while mmengine loads a checkpoint. Everything else is still refused.
"""

import pickle
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch
import wrapt
from mmengine.logging import HistoryBuffer
from mmengine.utils import digit_version


def _history_statistic(owner: Any, name: str) -> Any:
    """Stands for ``getattr`` in the pickle. The real one could reach any attribute of an allowed object."""
    if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
        raise pickle.UnpicklingError(f"The checkpoint asks for the attribute {name!r}, which is not allowed.")
    return getattr(owner, name)


def _allowed() -> list[Any]:
    numeric = "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]
    builders = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.float64().__reduce__()[0]}
    return [
        HistoryBuffer,
        (_history_statistic, "builtins.getattr"),
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in numeric},
        # NumPy 1 and 2 write different module names.
        *((f, f"numpy.{core}.multiarray.{name}") for name, f in builders.items() for core in ("core", "_core")),
    ]


def _with_allow_list(load: Callable[..., Any], _instance: Any, args: Any, kwargs: Any) -> Any:
    # Leaving the context forgets its entries, so those that the user has allowed must not be among them.
    already = torch.serialization.get_safe_globals()
    with torch.serialization.safe_globals([entry for entry in _allowed() if entry not in already]):
        return load(*args, **kwargs)


def apply(module: ModuleType) -> None:
    if digit_version(torch.__version__)[:2] >= (2, 6):
        wrapt.wrap_function_wrapper(module, "CheckpointLoader.load_checkpoint", _with_allow_list)
