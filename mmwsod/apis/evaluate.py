"""Scoring a boxes file against the truth."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from mmwsod.errors import UserError
from mmwsod.evaluation.coco_ap import coco_ap
from mmwsod.evaluation.scores import align, corloc, voc_ap
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.data import read_truth
from mmwsod.formats.labels import BoxSet


@dataclass
class Scores:
    """Shares from 0 to 1. ``ap`` (VOC07's, 11 points) and ``corloc`` are per class; ``coco`` is COCO's AP."""

    num_images: int
    ap: dict[str, float]
    corloc: dict[str, float]
    coco: dict[str, float]

    @property
    def mean_ap(self) -> float:
        return fmean(self.ap.values())

    @property
    def mean_corloc(self) -> float:
        return fmean(self.corloc.values())


def evaluate(
    boxes: str | Path | BoxSet, truth: str | Path, iou: float = 0.5, eleven_points: bool = True
) -> Scores:
    """Score the images that ``boxes`` lists, on every class of which they hold an object.

    Args:
        boxes: A boxes file, or what ``detect`` returned.
        truth: A VOC, COCO or YOLO data set. Images are matched by name, and so are classes.
        iou: The overlap that is a hit, for VOC AP and CorLoc.
        eleven_points: VOC07's AP. Otherwise the area under the curve, as from VOC2010.
    """
    found = boxes if isinstance(boxes, BoxSet) else read_boxes(Path(boxes))
    found, objects = align(found, read_truth(truth)[0], truth)
    if all(image.ignored.all() for image in objects.images):
        raise UserError(f"{truth} has no objects in the {len(found.images)} images to score.")
    ap = voc_ap(found, objects, iou, eleven_points)
    return Scores(len(found.images), ap, corloc(found, objects, iou), coco_ap(found, objects))
