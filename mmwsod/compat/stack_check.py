"""Faults that only the user can repair. Each is reported in one line, with the command that does it."""

import re
from importlib import import_module, metadata
from importlib.util import find_spec

from mmwsod.compat.missing_extension import EXTENSION

_COMPILED_DISTRIBUTIONS = ("mmcv", "mmcv-full", "onedl-mmcv")
_OPENCV_LIBRARIES = {
    "libGL": "libgl1 libglib2.0-0",
    "libglib": "libglib2.0-0",
    "libgthread": "libglib2.0-0",
    "libxcb": "libxcb1 libgl1 libglib2.0-0",
}


class BrokenStackError(RuntimeError):
    """The installed OpenCV or mmcv cannot work."""


def check_stack() -> None:
    """Raise :class:`BrokenStackError` if OpenCV or mmcv is unusable."""
    _check_opencv()
    _check_mmcv()


def _check_opencv() -> None:
    try:
        import_module("cv2")
    except ImportError as error:
        missing = re.match(r"((lib[\w+]+?)[-.]\S*): cannot open shared object file", str(error))
        if missing is None:
            raise
        packages = _OPENCV_LIBRARIES.get(missing[2])
        remedy = f"On Debian or Ubuntu: sudo apt-get install {packages}" if packages else "Please install it."
        raise BrokenStackError(f"OpenCV needs the system library {missing[1]}. {remedy}") from None


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _check_mmcv() -> None:
    lite = _version("mmcv-lite")
    for name in _COMPILED_DISTRIBUTIONS:
        if (version := _version(name)) is None:
            continue
        reinstall = (
            f"pip install --force-reinstall --no-deps --no-build-isolation --no-cache-dir {name}=={version}"
        )
        if lite not in (None, version):
            raise BrokenStackError(
                f"mmcv-lite {lite} and {name} {version} have overwritten each other's files. "
                f"To repair: pip uninstall -y mmcv-lite && {reinstall}"
            )
        try:
            spec = find_spec(EXTENSION)
            if spec is None or spec.origin is None:
                raise ImportError("its compiled extension is missing")
            import_module("torch")  # The extension links against it.
            import_module(EXTENSION)
        except ImportError as error:
            raise BrokenStackError(f"{name} {version} cannot load ({error}). To repair: {reinstall}") from None
