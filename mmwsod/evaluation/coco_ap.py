"""COCO's AP, from pycocotools."""

import contextlib
import io

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmwsod.formats.coco import to_coco
from mmwsod.formats.labels import BoxSet


def coco_ap(found: BoxSet, truth: BoxSet) -> dict[str, float]:
    """AP over IoU 0.5 to 0.95, AP50 and AP75, on aligned sets. Ignored objects count as crowds."""
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_indexed(truth), _indexed(found), "bbox")
        # The figures by object size would need the truth's mask areas, and take four times as long.
        evaluation.params.areaRng, evaluation.params.areaRngLbl = evaluation.params.areaRng[:1], ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return dict(zip(("AP", "AP50", "AP75"), map(float, evaluation.stats), strict=False))


def _indexed(boxes: BoxSet) -> COCO:
    coco = COCO()
    coco.dataset = to_coco(boxes)
    coco.createIndex()
    return coco
