"""S4OD's three groups of a teacher's boxes, and what the selective net is told about each box."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from mmwsod.ops.instances import containment
from mmwsod.ops.safe_zone import boxes_in_zone

NEGATIVE, AMBIGUOUS, POSITIVE = range(3)
GROUP_NAMES = ("negative", "ambiguous", "positive")
UNDECIDED = -1
NUM_CUES = 11


def true_groups(
    boxes: Tensor, labels: Tensor, objects: Tensor, object_labels: Tensor, crowds: Tensor, low: float, high: float
) -> Tensor:
    """The group (N,) of one image's ``boxes``, which are best first, by their IoU with objects of their class.

    It is negative up to ``low`` and positive from ``high``. Only an object's first such box is positive, or
    the student would learn two objects there. Any other box that lies mostly in a crowd is ``UNDECIDED``.
    """
    overlaps = box_iou(boxes, objects).nan_to_num() * (labels[:, None] == object_labels)
    best, matches = functional.pad(overlaps, (0, 1)).max(1)
    fits = best >= high
    repeats = ((matches[:, None] == matches) & fits).tril(-1).any(1)
    groups = torch.where(fits & ~repeats, POSITIVE, (best > low).long())
    return groups.masked_fill(boxes_in_zone(boxes, crowds) & (groups != POSITIVE), UNDECIDED)


def box_cues(boxes: Tensor, scores: Tensor, labels: Tensor, size: Tensor, original_size: Tensor) -> Tensor:
    """(N, NUM_CUES) for one image's boxes. Sizes are width and height: that of the view, and the file's.

    The cues are the score's logit; the box as shares of the image; the image's size in thousands of pixels; and
    the best score among the boxes of its class, among better and among worse ones that it holds or lies in,
    and among those of other classes that it overlaps. Overlaps weigh the last three.
    """
    same, better = labels[:, None] == labels, scores[:, None] < scores
    nested, worse = containment(boxes) * same, scores[:, None] > scores
    relations = torch.stack([same, nested * better, nested * worse, box_iou(boxes, boxes).nan_to_num() * ~same], 1)
    neighbours = functional.pad(relations * scores, (0, 1)).amax(2)
    place = torch.cat([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1) / size.repeat(2)
    columns = scores.logit(1e-4)[:, None], place, original_size.expand(len(boxes), 2) / 1000, 3 * neighbours
    return torch.cat(columns, 1)
