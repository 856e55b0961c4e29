"""Fault: mmengine prints "Loads checkpoint by..." whatever the log level, among ``fit``'s progress bars."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt


def _to_the_log(print_log: Callable[..., None], _instance: Any, args: Any, kwargs: Any) -> None:
    print_log(*args, **kwargs | dict(logger="current") if kwargs.get("logger", "") is None else kwargs)


def apply(module: ModuleType) -> None:
    wrapt.wrap_function_wrapper(module, "print_log", _to_the_log)
