"""Miners: which boxes to take for objects, given scores and the classes present."""

from mmdet.registry import TASK_UTILS
from torch import Tensor

from mmwsod.ops.instances import mine_instances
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


@TASK_UTILS.register_module()
class InstanceMiner:
    """Every instance of each class: going down the scores, each box that is apart from those already taken.

    Scores must not be negative, so in ``CMILRoIHead`` it suits ``WSDDNScorer``.

    Args:
        min_share: Stop at this share of the class's best score.
        max_iou: A box that overlaps a taken one by more than this is passed over.
        max_inside: So is one of which more than this share lies in a taken one, or the other way round.
        max_boxes: How many of each class's best boxes to look at.
    """

    needs_unsigned_scores = True

    def __init__(
        self, min_share: float = 0.15, max_iou: float = 0.3, max_inside: float = 0.7, max_boxes: int = 200
    ) -> None:
        self.settings = min_share, max_iou, max_inside, max_boxes

    def __call__(self, boxes: Tensor, scores: Tensor, present: Tensor) -> Anchors:
        return mine_instances(boxes, scores, present, *self.settings)
