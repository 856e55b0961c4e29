"""Fault: mmcv-lite has no ``mmcv._ext``, without which mmdet cannot even be imported."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

EXTENSION = "mmcv._ext"


class StandInFinder:
    """Supplies the extension. It is last on ``sys.meta_path``, so a compiled one always wins."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == EXTENSION else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


class _StandIn(ModuleType):
    """Answers to every op's name, since mmcv's wrappers check the names on import."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        ops = import_module("mmwsod.compat.stand_in_ops")
        if name in ops.__all__:
            return getattr(ops, name)

        def unavailable(*args: Any, **kwargs: Any) -> None:
            raise NotImplementedError(needs_compiled_mmcv(name))

        return unavailable


def standing_in() -> bool:
    return isinstance(sys.modules.get(EXTENSION), _StandIn)


def needs_compiled_mmcv(op: str) -> str:
    return (
        f"The op {op} needs a compiled mmcv, and mmcv-lite is installed. To get one: "
        "pip uninstall -y mmcv-lite && pip install --no-build-isolation mmcv==2.1.0"
    )
