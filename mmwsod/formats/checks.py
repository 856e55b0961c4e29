"""A run's ``checks.json``: each class's score threshold, and how the detector does on the tags."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mmwsod.formats.cache import file_digest
from mmwsod.formats.files import check_version, read_json, write_json

FILE_NAME = "checks.json"
USUAL_MIN_SCORE = 0.15  # For a model that has no thresholds, and whose config names none.
_VERSION_KEY, _VERSION = "mmwsod_checks", 1


@dataclass
class Checks:
    """What ``CheckStage`` found.

    Attributes:
        thresholds: By class.
        counts: By class, the images that were rightly flagged, wrongly flagged and missed.
        images: How many images those are over.
        held_out: Whether they are a draft's on images that it never saw, or the final detector's on its own.
        class_maps: A few of each class: ``label``, the image's ``name``, and ``rows`` of numbers up to 99.
    """

    thresholds: dict[str, float]
    counts: dict[str, list[int]]
    images: int
    held_out: bool
    class_maps: list[dict[str, Any]]

    def write(self, weights: Path) -> None:
        write_json(
            weights.with_name(FILE_NAME), {_VERSION_KEY: _VERSION, "model": file_digest(weights), **asdict(self)}
        )

    @classmethod
    def read(cls, weights: Path) -> "Checks | None":
        """Those beside the file ``weights``, if they are of that very model."""
        if not ((path := weights.with_name(FILE_NAME)).is_file() and weights.is_file()):
            return None
        content = read_json(path)
        check_version(path, content.pop(_VERSION_KEY), _VERSION)
        return cls(**content) if content.pop("model") == file_digest(weights) else None
