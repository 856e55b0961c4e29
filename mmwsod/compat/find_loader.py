"""Fault: mmengine and mmcv look for the compiled ops with ``pkgutil.find_loader``, which Python 3.14 removed."""

import pkgutil
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace


def apply(module: ModuleType) -> None:
    """Only that module's own name for ``pkgutil`` changes. Both ask only whether the result is None."""
    if not hasattr(pkgutil, "find_loader") and "pkgutil" in vars(module):
        vars(module)["pkgutil"] = SimpleNamespace(**vars(pkgutil), find_loader=find_spec)
