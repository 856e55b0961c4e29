"""How much each tag counts in training: ``{image: {class: weight}}``. What is not listed counts in full."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.files import check_version, read_json
from mmwsod.formats.image_names import NameIndex
from mmwsod.formats.labels import class_key

VERSION_KEY, _VERSION = "mmwsod_tag_weights", 1
_LOWEST, _AS_GOOD_AS_1 = 0.02, 0.95


def weights_from_trust(trust: np.ndarray) -> np.ndarray:
    return np.where(trust < _AS_GOOD_AS_1, trust.clip(_LOWEST), 1)


def to_stored_weights(names: Sequence[str], classes: Sequence[str], weights: np.ndarray) -> dict[str, Any]:
    images: dict[str, dict[str, float]] = {}
    for image, label in np.argwhere(weights != 1):
        images.setdefault(names[image], {})[classes[label]] = round(float(weights[image, label]), 3)
    return {"info": {VERSION_KEY: _VERSION}, "images": images}


def read_tag_weights(path: Path, names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """(images, classes) float32. Images and classes that the data no longer has are passed over."""
    content, weights = read_json(path), np.ones((len(names), len(classes)), np.float32)
    index, labels = (
        NameIndex(names, "the training images"),
        {class_key(name): at for at, name in enumerate(classes)},
    )
    try:
        check_version(path, content.get("info", {}).get(VERSION_KEY, _VERSION), _VERSION)
        listed = {name: dict(its) for name, its in content.get("images", content).items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a file of tag weights: {error}") from error
    places = [index.find(name, any_folder=True) for name in listed]
    if places and all(place is None for place in places):
        raise UserError(f"{path} names none of the training images.")
    for place, (name, its) in zip(places, listed.items(), strict=True):
        for tag, weight in its.items():
            if not (isinstance(weight, int | float) and 0 < weight < np.inf):
                raise UserError(f"{path}: the weight of {tag!r} in {name} is {weight!r}, but must be above 0.")
            if place is not None and class_key(tag) in labels:
                weights[place, labels[class_key(tag)]] = weight
    return weights
