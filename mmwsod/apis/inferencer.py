"""Detecting from Python, in files, arrays and PIL images."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from mmwsod.apis.detect import Detector
from mmwsod.errors import UserError
from mmwsod.formats.images import as_displayed

AnyImage = str | Path | np.ndarray | Image.Image


@dataclass
class Detections:
    """One image's, best first: ``boxes`` (N, 4) of x1, y1, x2, y2 as it is displayed, scores, and class names."""

    boxes: np.ndarray
    scores: np.ndarray
    classes: list[str]


class Inferencer:
    """``Inferencer("run")(image)``. It takes the arguments of ``Detector``, and loads the model once."""

    def __init__(self, model: str | Path, **arguments: Any) -> None:
        self.detector = Detector(model, **arguments)

    def __call__(self, images: AnyImage | Iterable[AnyImage], min_score: float | None = None) -> Any:
        """The ``Detections`` of one image, or a list of them for several.

        An array is uint8, and RGB or grey. Without ``min_score``, each class has the run's own threshold.
        """
        if isinstance(images, str | Path | Image.Image) or (isinstance(images, np.ndarray) and images.ndim < 4):
            return self([images], min_score)[0]
        with TemporaryDirectory(prefix="mmwsod-") as folder:  # Pipelines and proposal sources read files.
            paths = [_as_file(image, Path(folder, f"{index}.bmp")) for index, image in enumerate(images)]
            found = self.detector(paths, list(map(str, paths)), progress=False)
        found = found.above(found.thresholds if min_score is None else dict.fromkeys(found.classes, min_score))
        return [
            Detections(one.boxes, one.scores, [found.classes[label] for label in one.labels])
            for one in found.images
        ]


def _as_file(image: AnyImage, spare: Path) -> Path:
    if isinstance(image, str | Path):
        return Path(image)
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,), (4,)):
            raise UserError(
                f"An image array must be uint8 of shape (height, width, 3), not {image.dtype} of {image.shape}."
            )
        image = Image.fromarray(image)
    as_displayed(image).save(spare)
    return spare
