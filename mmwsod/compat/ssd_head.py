"""Fault: mmdet 3.3's ``SSDHead`` has no ``loss_cls``, which its base class reads at prediction."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt


def _then_default_loss(construct: Callable[..., None], head: Any, args: Any, kwargs: Any) -> None:
    construct(*args, **kwargs)
    if not hasattr(head, "loss_cls"):
        head.loss_cls = None


def apply(module: ModuleType) -> None:
    wrapt.wrap_function_wrapper(module, "SSDHead.__init__", _then_default_loss)
