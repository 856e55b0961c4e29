"""What the readers return: images with tags, or images with boxes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

PRESENT, UNKNOWN, ABSENT = 1, 0, -1


def class_key(name: str) -> str:
    """The same for spellings that differ only in case or in how accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()


@dataclass
class TagSet:
    """Tagged images. ``tags`` is (images, classes) int8: PRESENT, UNKNOWN or ABSENT."""

    classes: list[str]
    names: list[str]
    paths: list[Path]
    tags: np.ndarray

    def classes_of(self, image: int, state: int = PRESENT) -> list[str]:
        return [self.classes[label] for label in np.flatnonzero(self.tags[image] == state)]


@dataclass
class ImageBoxes:
    """One image's objects.

    Attributes:
        name: The image's file name, perhaps with folders.
        boxes: (N, 4) continuous x1, y1, x2, y2 pixels; NaN where a file names an object but no box.
        labels: (N,) indices into the set's classes.
        scores: (N,) confidences; NaN in ground truth.
        ignored: (N,) true for VOC's difficult objects and COCO's crowds.
        shape: (height, width), where known.
    """

    name: str
    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    ignored: np.ndarray
    shape: tuple[int, int] | None = None

    @classmethod
    def from_rows(
        cls, name: str, rows: Sequence[Sequence[float]] | np.ndarray, shape: tuple[int, int] | None = None
    ) -> "ImageBoxes":
        """From rows of x1, y1, x2, y2, label, score, ignored."""
        table = np.array(rows, np.float64).reshape(-1, 7)
        return cls(name, table[:, :4], table[:, 4].astype(np.int64), table[:, 5], table[:, 6] > 0, shape)

    def rows(self) -> np.ndarray:
        """The inverse of :meth:`from_rows`."""
        return np.column_stack([self.boxes, self.labels, self.scores, self.ignored])

    def area_shares(self) -> np.ndarray:
        """Each box's share of the image, or 0 if its size is not known."""
        return (self.boxes[:, 2:] - self.boxes[:, :2]).prod(1) / np.prod(self.shape or np.inf)

    def shares_of_best(self) -> np.ndarray:
        """Each score over the best score of its class, or 1 if that is 0."""
        best = np.zeros(self.labels.max(initial=0) + 1)
        np.maximum.at(best, self.labels, self.scores)
        return np.divide(
            self.scores, best[self.labels], out=np.ones(len(self.scores)), where=best[self.labels] > 0
        )


@dataclass
class BoxSet:
    """Images with boxes: ground truth or predictions."""

    classes: list[str]
    images: list[ImageBoxes]

    @property
    def names(self) -> list[str]:
        return [image.name for image in self.images]

    def tags(self) -> np.ndarray:
        """Reduce the boxes to tags. A class seen only as ignored objects is unknown."""
        tags = np.full((len(self.images), len(self.classes)), ABSENT, np.int8)
        for row, image in zip(tags, self.images, strict=True):
            row[image.labels] = UNKNOWN
            row[image.labels[~image.ignored]] = PRESENT
        return tags
