"""True boxes for some of the training images, beside the tags."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.cache import file_digest
from mmwsod.formats.data import read_truth
from mmwsod.formats.image_names import ImageFolder, NameIndex
from mmwsod.formats.images import image_shape
from mmwsod.formats.labels import ABSENT, PRESENT, UNKNOWN, BoxSet, ImageBoxes, TagSet, class_key


@dataclass
class GivenBoxes:
    """``images`` are by name, with every box's score 1. They are complete for the ``covered`` labels alone.

    A class is covered if it has a box anywhere in the file, since a tool may list classes that nobody drew.
    """

    images: dict[str, ImageBoxes]
    covered: np.ndarray

    @classmethod
    def read(cls, path: str | Path, names: list[str], classes: list[str]) -> "GivenBoxes":
        """For those of the images ``names`` that a VOC, COCO or YOLO data set lists."""
        truth, index = read_truth(path)[0], NameIndex(names, "the training images")
        labels = _labels_in(classes, truth)
        images = {}
        for image in truth.images:
            if (place := index.find(image.name, any_folder=True)) is None:
                raise UserError(f"{path} has boxes for {image.name}, which is not a training image.")
            if (labels[image.labels] < 0).any():
                name = truth.classes[image.labels[labels[image.labels].argmin()]]
                raise UserError(f"{path} has boxes of {name!r}, which is not a class of the training images.")
            images[names[place]] = _relabelled(image, names[place], labels, image.shape)
        return cls(images, labels[_drawn_labels(truth)])

    def over(self, found: ImageBoxes) -> ImageBoxes:
        """An image's mined boxes, replaced by the given ones as far as those go."""
        if (given := self.images.get(found.name)) is None:
            return found
        rows = np.vstack([given.rows(), found.rows()[~np.isin(found.labels, self.covered)]])
        return ImageBoxes.from_rows(found.name, rows, found.shape)


def join_boxes(
    tags: TagSet | None, path: str | Path, images: str | Path | None, unlabeled: set[str], min_score: float
) -> tuple[TagSet, BoxSet]:
    """The tags of all labelled images, and the boxes of those in ``path``, by the same names and classes.

    Where boxes and tags disagree the boxes win, being the correction. But an image with no box is taken to be
    one that nobody has reached yet, if it is tagged with a class that they draw or its digest is ``unlabeled``.
    """
    from mmwsod.formats.near_copies import is_same_picture  # numba takes a second to load.

    truth, root = read_truth(path)
    _refuse_raw_detections(truth, path, min_score)
    if not len(drawn := _drawn_labels(truth)):
        raise UserError(f"{path} has no boxes.")
    tags = tags or TagSet([], [], [], np.zeros((0, 0), np.int8))
    new = [label for label in drawn if _labels_in(tags.classes, truth)[label] < 0]
    classes = list(
        {class_key(name): name for name in [*tags.classes, *(truth.classes[at] for at in new)]}.values()
    )
    labels, names, paths = _labels_in(classes, truth), list(tags.names), list(tags.paths)
    marks = list(np.pad(tags.tags, [(0, 0), (0, len(classes) - len(tags.classes))], constant_values=UNKNOWN))

    folders = [ImageFolder(Path(folder)) for folder in (root, images) if folder]
    by_name, by_content = (
        NameIndex(names, "the tagged images"),
        {file_digest(one): at for at, one in enumerate(paths)},
    )
    taken, boxed = set(names), {}
    for image in truth.images:
        # Tools rename the images that they export, or leave them out.
        if file := next(filter(None, (folder.find(image.name) for folder in folders)), None):
            place = by_name.find(image.name, any_folder=True)
            if place is None or not is_same_picture(paths[place], file):
                place = by_content.get(file_digest(file))
        elif (place := by_name.find(image.name, any_folder=True)) is None:
            folders[-1].require(image.name, path)
        if not len(image.boxes) and (
            file_digest(str(file)) in unlabeled
            if place is None
            else (marks[place][labels[drawn]] == PRESENT).any()
        ):
            continue
        if place is None:
            assert file is not None
            place, name = len(names), min((folder.name_of(file) for folder in folders), key=len)
            names.append(str(file) if name in taken else name)
            paths.append(file)
            marks.append(np.full(len(classes), UNKNOWN, np.int8))
        if place in boxed:
            raise UserError(f"{path} lists the image {names[place]} twice.")
        boxed[place] = _checked(_relabelled(image, names[place], labels, image.shape), paths[place], path)
        marks[place][labels[drawn]] = ABSENT
        marks[place] = np.maximum(marks[place], BoxSet(classes, [boxed[place]]).tags()[0])
    return TagSet(classes, names, paths, np.stack(marks), tags.missing), BoxSet(classes, list(boxed.values()))


def _drawn_labels(truth: BoxSet) -> np.ndarray:
    return np.unique(np.concatenate([np.zeros(0, np.int64), *(image.labels for image in truth.images)]))


def _labels_in(classes: list[str], truth: BoxSet) -> np.ndarray:
    """For each of the truth's classes, its place in ``classes`` or -1."""
    places = {class_key(name): label for label, name in enumerate(classes)}
    return np.array([places.get(class_key(name), -1) for name in truth.classes], np.int64)


def _relabelled(image: ImageBoxes, name: str, labels: np.ndarray, shape: tuple[int, int] | None) -> ImageBoxes:
    return ImageBoxes(name, image.boxes, labels[image.labels], np.ones(len(image.boxes)), image.ignored, shape)


def _checked(image: ImageBoxes, file: Path, source: str | Path) -> ImageBoxes:
    """Clipped to the image, and without the empty boxes that a stray click leaves."""
    height, width = image_shape(file)
    if image.shape and all(image.shape) and tuple(image.shape) != (height, width):
        raise UserError(
            f"{source} says that {image.name} is {image.shape[1]}x{image.shape[0]}, but {file} is "
            f"{width}x{height} as displayed. Its boxes were drawn on a resized or unrotated copy."
        )
    rows = image.rows()
    rows[:, :4] = rows[:, :4].clip(0, [width, height] * 2)
    return ImageBoxes.from_rows(image.name, rows[(rows[:, 2:4] > rows[:, :2]).all(1)], (height, width))


def _refuse_raw_detections(truth: BoxSet, path: str | Path, min_score: float) -> None:
    scores = np.concatenate([np.zeros(0), *(image.scores for image in truth.images)])
    if 2 * (faint := int((scores < min_score).sum())) > len(scores):
        raise UserError(
            f"{faint} of the {len(scores)} boxes in {path} have a score under {min_score}, as in a "
            "detector's raw output, and all would be taken as true. Give only boxes that someone has checked."
        )
