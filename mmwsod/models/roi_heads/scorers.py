"""Image scorers: the part that learns from tags, and whose box scores choose the first anchors.

Each is called with one image's region features and contrast, its boxes, the weighted log prior (N, C)
and lambda. It returns the image's scores (C,), for its own ``loss``, and the boxes' (N, C).
Its attributes say whether it uses ``continuation``, ``needs_contrast`` and has ``signed_scores``.
"""

from typing import Any

from mmdet.registry import MODELS
from torch import Tensor, nn

from mmwsod.errors import UserError
from mmwsod.ops.subsets import only_heads, partition, subset_means
from mmwsod.ops.tag_losses import tag_cross_entropy, tag_hinge


def _check_choice(key: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise UserError(f"roi_head.scorer.{key} is {value!r}, but must be one of {', '.join(choices)}.")


@MODELS.register_module()
class SubsetSelector(nn.Module):
    """C-MIL's instance selector, which scores subsets of overlapping boxes. Defaults are the ``official`` preset.

    Args:
        in_channels: The width of the region features.
        num_classes: Without the background.
        continuation: Merge boxes whose IoU is at least lambda. If off, subsets are single boxes: plain MIL.
        localization: Add a localisation score from the contrast, and weight boxes by its softmax.
        image_score: ``'softmax'`` sums the subsets' means so weighted; ``'max'`` takes the best subset's.
        anchor: Rank each ``'box'`` by its own score, or rank the head of each ``'subset'`` by the subset's.
        per_class: Partition once per class, or once by each box's best class.
        partition: ``join_all``, ``top`` and ``window`` of :func:`mmwsod.ops.subsets.partition`.
    """

    signed_scores = True

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        continuation: bool = True,
        localization: bool = True,
        image_score: str = "softmax",
        anchor: str = "box",
        per_class: bool = False,
        partition: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        _check_choice("image_score", image_score, "softmax", "max")
        _check_choice("anchor", anchor, "box", "subset")
        self.continuation = continuation
        self.needs_contrast = localization
        self.image_score = image_score
        self.anchor = anchor
        self.per_class = per_class
        self.partition: dict[str, Any] = dict(join_all=True, top=200, window=40) | (partition or {})
        self.classify = nn.Linear(in_channels, num_classes)
        self.localize = nn.Linear(in_channels, num_classes, bias=False) if localization else None

    def forward(
        self, features: Tensor, contrast: Tensor | None, boxes: Tensor, log_prior: Tensor, min_iou: float
    ) -> tuple[Tensor, Tensor]:
        logits = self.classify(features)
        attention = log_prior if self.localize is None else log_prior + self.localize(contrast)
        box_scores = self._scores(logits, attention).detach()
        ranking = box_scores if self.per_class else box_scores.amax(1, keepdim=True)
        heads = partition(boxes, ranking, min_iou if self.continuation else 1.0, **self.partition)

        logits, attention = subset_means(logits, heads), only_heads(subset_means(attention, heads), heads)
        subset_scores = only_heads(self._scores(logits, attention).detach(), heads)
        if self.image_score == "softmax":
            image_scores = (logits * attention.softmax(0)).sum(0)
        else:
            image_scores = self._best_subset(logits, attention, subset_scores)
        return image_scores, box_scores if self.anchor == "box" else subset_scores

    def _scores(self, logits: Tensor, attention: Tensor) -> Tensor:
        return logits + attention if self.localize is None else logits * attention.softmax(0)

    def _best_subset(self, logits: Tensor, attention: Tensor, subset_scores: Tensor) -> Tensor:
        # The prior helps to choose the subset, but is no evidence that the class is there.
        values = logits if self.localize is None else self._scores(logits, attention)
        return values.gather(0, subset_scores.argmax(0, keepdim=True))[0]

    def loss(self, image_scores: Tensor, tags: Tensor) -> Tensor:
        return tag_hinge(image_scores, tags)


@MODELS.register_module()
class WSDDNScorer(nn.Module):
    """WSDDN (Bilen and Vedaldi, CVPR 2016): a softmax over classes times a softmax over boxes.

    Its box scores lie in [0, 1], as OICR's and MIST's weights need.
    """

    continuation = False
    needs_contrast = False
    signed_scores = False

    def __init__(self, in_channels: int, num_classes: int) -> None:
        super().__init__()
        if num_classes < 2:
            raise UserError("WSDDNScorer needs roi_head.num_classes of 2 or more. Use SubsetSelector.")
        self.classify = nn.Linear(in_channels, num_classes)
        self.localize = nn.Linear(in_channels, num_classes, bias=False)

    def forward(
        self, features: Tensor, contrast: Tensor | None, boxes: Tensor, log_prior: Tensor, min_iou: float
    ) -> tuple[Tensor, Tensor]:
        scores = self.classify(features).softmax(1) * (self.localize(features) + log_prior).softmax(0)
        return scores.sum(0), scores.detach()

    def loss(self, image_scores: Tensor, tags: Tensor) -> Tensor:
        return tag_cross_entropy(image_scores, tags)
