"""Loading proposals and keeping them on their image. No stock transform moves ``proposals``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform, Compose
from mmdet.registry import TASK_UTILS, TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes

from mmwsod.errors import UserError
from mmwsod.formats.images import image_shape

_KEYS = dict(boxes="proposals", masks="proposals_masks", quality="proposals_scores")


def _geometry(results: dict[str, Any]) -> tuple[Any, ...]:
    """What transforms have recorded about the image's frame. Loading alone changes none of it."""
    resized = results.get("img_shape") != results.get("ori_shape")
    homography = results.get("homography_matrix")
    moved = homography is not None and not np.array_equal(homography, np.eye(3))
    return resized and tuple(results["img_shape"]), moved and np.asarray(homography).tolist()


def mark_proposals_moved(results: dict[str, Any]) -> None:
    results["proposals_geometry"] = _geometry(results)


def check_proposals_moved(results: dict[str, Any]) -> None:
    if results.get("proposals_geometry", _geometry({})) != _geometry(results):
        raise UserError(
            "The pipeline moves the image but not its proposals. Put LoadRegionProposals first, "
            "and stock geometric transforms inside dict(type='MoveProposals', transforms=[...])."
        )


@TRANSFORMS.register_module()
class LoadRegionProposals(BaseTransform):
    """Set ``proposals`` and ``proposals_scores``, in the original image's pixels.

    A source of masks also sets ``proposals_masks``, and scores them by quality. Other scores only
    encode the rank. An image that is left with no proposal gets the whole-image box.

    Args:
        source: Where they come from, such as ``dict(type='SelectiveSearch')`` or
            ``dict(type='ProposalFile', path=...)``.
        min_size: Drop boxes with a shorter side, in pixels.
        max_boxes: Keep this many of the best.
        whole_image: Make the whole-image box the first proposal.
    """

    def __init__(
        self, source: dict[str, Any], min_size: float = 0, max_boxes: int | None = None, whole_image: bool = False
    ) -> None:
        self.source = TASK_UTILS.build(source)
        self.min_size = min_size
        self.max_boxes = max_boxes
        self.whole_image = whole_image

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        image = Path(results["img_path"])
        regions = self.source.regions(image, results.get("sample_idx"))
        boxes = regions["boxes"]
        kept = (boxes[:, 2:] - boxes[:, :2] >= self.min_size).all(1)
        first: dict[str, Any] = {}
        if self.whole_image or not kept.any():
            first = dict(boxes=[0, 0, *image_shape(image)[::-1]], masks=255, quality=1)
            kept &= (boxes != first["boxes"]).any(1)
        for name, values in regions.items():
            rows = np.insert(values[kept], 0, first[name], axis=0) if first else values[kept]
            results[_KEYS[name]] = rows[: self.max_boxes]
        if "quality" not in regions:
            results["proposals_scores"] = np.linspace(1, 0, len(results["proposals"]), dtype=np.float32)
        return results


@TRANSFORMS.register_module()
class MoveProposals(BaseTransform):
    """Run stock geometric transforms once, with the proposals travelling among ``gt_bboxes``.

    A proposal that a crop drops loses its score too. A crop may also cut out a tagged object, and
    transforms that mix images know nothing of tags.
    """

    def __init__(self, transforms: Sequence[Any]) -> None:
        self.transforms = Compose(transforms)

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:
        check_proposals_moved(results)
        if "gt_masks" in results:
            raise UserError("MoveProposals cannot move masks. Use mmdet's ProposalBroadcaster.")
        if "proposals_masks" in results:
            raise UserError("MoveProposals cannot move mask proposals. Load the image with LoadView.")
        proposals, scores = results.pop("proposals"), results.pop("proposals_scores")
        had_boxes = "gt_bboxes" in results
        own = results.get("gt_bboxes", proposals[:0])
        own = np.asarray(getattr(own, "tensor", own))
        labels = results.get("gt_bboxes_labels", np.zeros(len(own), np.int64))
        ignored = results.get("gt_ignore_flags", np.zeros(len(own), bool))
        # Transforms filter the labels with the boxes, so row numbers in their place show what survived.
        results["gt_bboxes"] = HorizontalBoxes(np.vstack([proposals, own]))
        results["gt_bboxes_labels"] = np.arange(len(proposals) + len(own))
        results["gt_ignore_flags"] = np.zeros(len(proposals) + len(own), bool)

        moved = self.transforms(results)
        if moved is None:
            return None
        boxes, rows = moved.pop("gt_bboxes").numpy(), moved.pop("gt_bboxes_labels")
        del moved["gt_ignore_flags"]
        proposed = (rows < len(proposals)) & (boxes[:, 2:] > boxes[:, :2]).all(1)
        moved.update(proposals=boxes[proposed], proposals_scores=scores[rows[proposed]])
        if had_boxes:
            real = rows >= len(proposals)
            kept = rows[real] - len(proposals)
            moved.update(
                gt_bboxes=HorizontalBoxes(boxes[real]),
                gt_bboxes_labels=labels[kept],
                gt_ignore_flags=ignored[kept],
            )
        mark_proposals_moved(moved)
        return moved
