"""The file of points at which each image is to be segmented."""

from pathlib import Path

import numpy as np

from mmwsod.formats.files import check_version, read_json, write_json

_VERSION_KEY, _VERSION = "mmwsod_prompts", 1


def write_prompts(path: Path, points: dict[str, list[list[float]]]) -> None:
    """``points`` maps an image's content digest to x, y pairs, as shares of its sides."""
    write_json(path, {_VERSION_KEY: _VERSION, "points": points})


def read_prompts(path: Path) -> dict[str, np.ndarray]:
    content = read_json(path)
    check_version(path, content[_VERSION_KEY], _VERSION)
    return {digest: np.array(points) for digest, points in content["points"].items()}
