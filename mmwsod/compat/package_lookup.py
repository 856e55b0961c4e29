"""Fault: mmengine resolves ``_base_ = 'mmdet::...'`` with ``pkg_resources``, which setuptools 82 removed."""

import os
from importlib.util import find_spec
from types import ModuleType


def is_installed(package: str) -> bool:
    spec = find_spec(package)
    return spec is not None and spec.origin is not None


def get_installed_path(package: str) -> str:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is not installed.")
    return os.path.dirname(spec.origin)


def apply(module: ModuleType) -> None:
    uses_pkg_resources = "pkg_resources" in module.is_installed.__code__.co_names
    if uses_pkg_resources and find_spec("pkg_resources") is None:
        vars(module).update(is_installed=is_installed, get_installed_path=get_installed_path)
