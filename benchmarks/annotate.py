"""CorLoc of each way to annotate, beside that of the largest box, which is the whole image.

    python benchmarks/annotate.py DATA [--variants NAME ...]

DATA is a VOC, COCO or YOLO data set. Its boxes only score the result.
"""

import argparse

import numpy as np
from variants import print_table

import mmwsod
from mmwsod.formats.data import read_tags
from mmwsod.formats.images import image_shape
from mmwsod.formats.labels import PRESENT, BoxSet, ImageBoxes

BOXES, PAPER = "annotate-boxes_dinov2-s_voc07", "annotate-paper_sift_voc07"
VARIANTS = {
    "regions": {},
    "regions-svm": dict(cfg_options={"stages.2.svm_rounds": 5}),
    "boxes-contrast": dict(recipe=BOXES),
    "boxes-negative": dict(recipe=BOXES, cfg_options={"model.score.contrast": False}),
    **{
        f"paper-{name}": dict(recipe=PAPER, cfg_options={"model.score.normalisation": name})
        for name in ("none", "l1", "root")
    },
}


def whole_images(data: str) -> BoxSet:
    tags, images = read_tags(data), []
    for name, shape, row in zip(tags.names, map(image_shape, tags.paths), tags.tags, strict=True):
        rows = [[0, 0, *shape[::-1], label, 1, 0] for label in np.flatnonzero(row == PRESENT)]
        images.append(ImageBoxes.from_rows(name, rows, shape))
    return BoxSet(tags.classes, images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    found = {"largest box": whole_images(arguments.data)}
    found |= {name: mmwsod.annotate(arguments.data, **VARIANTS[name]) for name in arguments.variants}
    scores = {name: [[100 * mmwsod.evaluate(boxes, arguments.data).mean_corloc]] for name, boxes in found.items()}
    print_table(("Score", "CorLoc"), scores)


if __name__ == "__main__":
    main()
