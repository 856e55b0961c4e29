"""What the readers return: images with tags, or images with boxes."""

import unicodedata
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mmwsod.errors import UserError

PRESENT, UNKNOWN, ABSENT = 1, 0, -1


def class_key(name: str) -> str:
    """The same for spellings that differ only in case, in width or in how accents are encoded."""
    return unicodedata.normalize("NFKC", name).casefold()


@dataclass
class TagSet:
    """Tagged images. ``tags`` is (images, classes) int8: PRESENT, UNKNOWN or ABSENT.

    ``missing`` has a sentence for each image that was listed, is not there, and was left out.
    """

    classes: list[str]
    names: list[str]
    paths: list[Path]
    tags: np.ndarray
    missing: list[str] = field(default_factory=list)

    def without(self, paths: Container[Path]) -> "TagSet":
        rows = [row for row, path in enumerate(self.paths) if path not in paths]
        return replace(
            self,
            names=[self.names[row] for row in rows],
            paths=[self.paths[row] for row in rows],
            tags=self.tags[rows],
        )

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

    def size(self) -> tuple[int, int]:
        if self.shape is None:
            raise UserError(f"The size of {self.name} is not known. Give its folder with --images.")
        return int(self.shape[0]), int(self.shape[1])

    def where(self, kept: np.ndarray) -> "ImageBoxes":
        return self.from_rows(self.name, self.rows()[kept], self.shape)

    def areas(self) -> np.ndarray:
        return (self.boxes[:, 2:] - self.boxes[:, :2]).prod(1)

    def area_shares(self) -> np.ndarray:
        """Each box's share of the image, or 0 if its size is not known."""
        return self.areas() / np.prod(self.shape or np.inf)

    def shares_of_best(self) -> np.ndarray:
        """Each score over the best score of its class, or 1 if that is 0."""
        best = np.zeros(self.labels.max(initial=0) + 1)
        np.maximum.at(best, self.labels, self.scores)
        return np.divide(
            self.scores, best[self.labels], out=np.ones(len(self.scores)), where=best[self.labels] > 0
        )


@dataclass
class BoxSet:
    """Images with boxes: ground truth or predictions.

    A detector's also have each class's lowest score worth showing, and the folder that their names are below.
    """

    classes: list[str]
    images: list[ImageBoxes]
    thresholds: dict[str, float] = field(default_factory=dict)
    image_folder: Path | None = None

    def above(self, thresholds: Mapping[str, float], keep_best: bool = False) -> "BoxSet":
        """The boxes that reach their class's threshold and, with ``keep_best``, its best in each image."""
        by_key = {class_key(name): value for name, value in thresholds.items()}
        lowest = np.array([thresholds.get(name, by_key.get(class_key(name), -np.inf)) for name in self.classes])
        images = [
            image.where((image.scores >= lowest[image.labels]) | (keep_best and image.shares_of_best() == 1))
            for image in self.images
        ]
        return replace(self, images=images)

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


def named_boxes(
    objects: Mapping[str, Sequence[tuple[str, Sequence[float], int]]],
    shapes: Mapping[str, tuple[int, int]] | None = None,
) -> BoxSet:
    """From each image's objects: a class's name, a box, and whether it is ignored. Classes are sorted by name."""
    classes = sorted({name for rows in objects.values() for name, _, _ in rows})
    labels = {name: label for label, name in enumerate(classes)}
    images = [
        ImageBoxes.from_rows(
            image,
            [[*box, labels[name], np.nan, ignored] for name, box, ignored in rows],
            (shapes or {}).get(image),
        )
        for image, rows in objects.items()
    ]
    return BoxSet(classes, images)


def turned_hull(box: np.ndarray, degrees: float, pivot: np.ndarray) -> list[float]:
    """The upright box around one that a labelling tool has turned clockwise about ``pivot``."""
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    corners = (box[[[0, 1], [2, 1], [0, 3], [2, 3]]] - pivot) @ [[cosine, sine], [-sine, cosine]] + pivot
    return [*corners.min(0), *corners.max(0)]
