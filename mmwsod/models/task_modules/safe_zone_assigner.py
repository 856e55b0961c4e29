"""An assigner that leaves doubtful regions out of the loss."""

from typing import Any

from mmdet.models.task_modules import AssignResult, BaseAssigner
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData

from mmwsod.errors import UserError
from mmwsod.ops.safe_zone import boxes_in_zone, points_in_zone

_POINT_ASSIGNERS = ("DynamicSoftLabelAssigner", "PointAssigner")  # Their priors are x, y and strides.
_UNHEEDED = ("Hungarian", "SimOTA", "MultiInstance")  # Their heads train on whatever is not positive.


@TASK_UTILS.register_module()
class SafeZoneAssigner(BaseAssigner):
    """Assigns as ``assigner`` does, and then ignores the negatives that lie in the image's ignored boxes.

    Unlike mmdet's ``ignore_iof_thr``, it keeps every positive, and works in an image that has no object.

    Args:
        assigner: Any assigner, or its config.
        threshold: The overlap with an ignored box above which a negative is ignored. A point must lie in it.
        measure: ``iof``, a share of the negative's own area, or ``iou``, with which a large box does not
            shield all the small ones in it.
    """

    def __init__(self, assigner: Any, threshold: float = 0.5, measure: str = "iof") -> None:
        if measure not in ("iof", "iou"):
            raise UserError(f"The safe zone's measure is {measure!r}, but must be 'iof' or 'iou'.")
        if not 0 <= threshold < 1:
            raise UserError(f"The safe zone's threshold is {threshold}, but must be from 0 to below 1.")
        self.assigner = TASK_UTILS.build(assigner) if isinstance(assigner, dict) else assigner
        self.threshold = threshold
        self.measure = measure
        if any(kind in (name := type(self.assigner).__name__) for kind in _UNHEEDED):
            raise UserError(f"SafeZoneAssigner cannot wrap {name}, whose heads cannot ignore a prior.")

    def assign(self, pred_instances: InstanceData, *args: Any, **kwargs: Any) -> AssignResult:
        """With the inner assigner's arguments, in which the ignored instances follow the true ones."""
        ignored = kwargs.pop("gt_instances_ignore", None)
        places = [place for place, argument in enumerate(args) if isinstance(argument, InstanceData)]
        if len(places) > 1:
            ignored, args = args[places[1]], (*args[: places[1]], None, *args[places[1] + 1 :])
        result = self.assigner.assign(pred_instances, *args, **kwargs)
        if ignored is not None and len(ignored):
            priors, zones = get_box_tensor(pred_instances.priors), get_box_tensor(ignored.bboxes)
            if type(self.assigner).__name__ in _POINT_ASSIGNERS:
                shielded = points_in_zone(priors[:, :2], zones)
            else:
                shielded = boxes_in_zone(priors, zones, self.threshold, self.measure)
            result.gt_inds.masked_fill_(shielded & (result.gt_inds == 0), -1)
        return result
