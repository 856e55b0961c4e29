"""Miners: which boxes to take for objects, given scores and the classes present."""

from mmdet.registry import TASK_UTILS
from torch import Tensor

from mmwsod.ops.pseudo_labels import Anchors, best_boxes, mist_boxes


@TASK_UTILS.register_module()
class BestBoxMiner:
    """One box per class present, as in C-MIL and OICR."""

    def __call__(self, boxes: Tensor, scores: Tensor, present: Tensor) -> Anchors:
        return best_boxes(scores, present)


@TASK_UTILS.register_module()
class MISTMiner:
    """Several boxes per class: of its best ``share`` of boxes, those under ``max_iou`` with all better ones."""

    def __init__(self, share: float = 0.15, max_iou: float = 0.2) -> None:
        self.share = share
        self.max_iou = max_iou

    def __call__(self, boxes: Tensor, scores: Tensor, present: Tensor) -> Anchors:
        return mist_boxes(boxes, scores, present, self.share, self.max_iou)
