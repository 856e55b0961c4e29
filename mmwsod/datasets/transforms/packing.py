"""Packing a sample for the model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.datasets.transforms import PackDetInputs
from mmdet.registry import TRANSFORMS
from mmengine.structures import LabelData

from mmwsod.datasets.transforms.proposals import check_proposals_moved
from mmwsod.errors import UserError
from mmwsod.formats.labels import PRESENT

_META_KEYS = (
    *("img_id", "img_path", "file_name", "ori_shape", "img_shape"),
    *("scale_factor", "flip", "flip_direction", "homography_matrix"),
    *("all_boxed", "unlabeled"),
)


@TRANSFORMS.register_module()
class PackWeakInputs(PackDetInputs):
    """``PackDetInputs`` that also packs tags, and cached features in place of pixels.

    Tags go to ``data_sample.gt_tags``: ``score`` is (C,) of +1, -1 and 0, times any ``tag_weights``, and
    ``label`` lists the classes present, so that a model need not ask the device which they are. The weights of
    pseudo boxes go to ``gt_instances.weights``.
    """

    def __init__(self, meta_keys: Sequence[str] = _META_KEYS) -> None:
        super().__init__(meta_keys)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if "proposals" in results:
            check_proposals_moved(results)
        packed = super().transform(results)
        if "proposals_masks" in results:
            packed["data_samples"].proposals.masks = torch.from_numpy(results["proposals_masks"])
        if "gt_weights" in results and "gt_bboxes" in results:
            if len(results["gt_weights"]) != len(results["gt_bboxes"]):
                raise UserError("The pipeline drops or adds boxes but not their weights. End it in PackDetInputs.")
            heeded = ~results["gt_ignore_flags"].astype(bool)
            packed["data_samples"].gt_instances.weights = torch.tensor(results["gt_weights"][heeded])
        if "features" in results:
            packed["inputs"] = results["features"]
        if "second_view" in results:
            packed["data_samples"].second_view = results["second_view"]
        if "tags" in results:
            weighted = torch.tensor(results["tags"] * results.get("tag_weights", 1)).float()
            present = torch.from_numpy(np.flatnonzero(results["tags"] == PRESENT))
            packed["data_samples"].gt_tags = LabelData(score=weighted, label=present)
        return packed
