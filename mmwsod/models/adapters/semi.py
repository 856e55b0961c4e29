"""What S4OD needs to know of a detector, by the family of its head."""

from typing import Any

from mmdet.models.dense_heads import ATSSHead, RetinaHead

from mmwsod.errors import UserError
from mmwsod.models.adapters import dense, roi
from mmwsod.models.adapters.base import main_head
from mmwsod.models.dense_heads.cell_head import CellHead
from mmwsod.models.task_modules.safe_zone_assigner import SafeZoneAssigner

_DENSE_HEADS = (RetinaHead, ATSSHead)


def feature_strides(detector: Any) -> list[int]:
    """The strides of the levels that its head reads. A detector that S4OD cannot train is refused."""
    head = main_head(detector)
    if isinstance(head, CellHead):
        return [head.stride]
    if isinstance(head, _DENSE_HEADS) and dense.adapter_class(head):
        return dense.strides(head)
    if roi.is_supported(head) and getattr(detector, "with_rpn", False) and not head.with_mask:
        return roi.strides(head)
    raise UserError(
        f"S4OD does not support {type(detector).__name__} with {type(head).__name__}. It supports Faster and "
        "Cascade R-CNN without masks, RetinaNet, ATSS and CellDetector."
    )


def add_safe_zone(detector: Any, **settings: Any) -> None:
    """Wrap every assigner: the RPN's too, or it would learn to suppress what the RoI head is spared."""

    def shielded(assigner: Any) -> Any:
        if isinstance(assigner, list):
            return list(map(shielded, assigner))
        return assigner if isinstance(assigner, SafeZoneAssigner) else SafeZoneAssigner(assigner, **settings)

    for head in (getattr(detector, "rpn_head", None), main_head(detector)):
        for name in ("assigner", "bbox_assigner"):
            if getattr(head, name, None):
                setattr(head, name, shielded(getattr(head, name)))
