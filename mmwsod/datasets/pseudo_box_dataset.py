"""A data set of images with their tags and model-labelled boxes."""

from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS

from mmwsod.datasets.items import instances_of
from mmwsod.datasets.tag_dataset import TagDataset
from mmwsod.errors import UserError
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.given_boxes import GivenBoxes
from mmwsod.formats.labels import PRESENT


@DATASETS.register_module()
class PseudoBoxDataset(TagDataset):
    """A ``TagDataset`` whose items also have ``instances``, so that any mmdet detector can train on it.

    ``gt_weights`` is each box's score over the best score of its class in its image, times its tag's weight.

    Args:
        boxes_file: A boxes file that lists every image, such as a run's ``boxes.json``. ``MineStage`` sets it.
        given_boxes: The data set that some of those boxes are from, which are true. Its images are marked
            ``all_boxed``, so that their background counts in full.
        mostly_given: Keep only those images, and a few others of each class that is too rare among them.
        **kwargs: As for ``TagDataset``.
    """

    def __init__(
        self, boxes_file: str, given_boxes: str | None = None, mostly_given: bool = False, **kwargs: Any
    ) -> None:
        self.boxes_file = Path(boxes_file)
        self.given_boxes = given_boxes
        self.mostly_given = mostly_given
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        items, found = super().load_data_list(), read_boxes(self.boxes_file)
        if found.classes != list(self._metainfo["classes"]):
            raise UserError(f"{self.boxes_file} and {self.ann_file} have other classes, or in another order.")
        images = {image.name: image for image in found.images}
        boxed = GivenBoxes.read(self.given_boxes, found.names, found.classes).images if self.given_boxes else {}
        for item in items:
            if (image := images.get(item["file_name"])) is None:
                raise UserError(f"{self.boxes_file} does not list {item['file_name']}.")
            weights = image.shares_of_best().astype(np.float32)
            if "tag_weights" in item and image.name not in boxed:
                weights *= item["tag_weights"][image.labels]
            item.update(instances=instances_of(image), gt_weights=weights, all_boxed=image.name in boxed)
        return _mostly_given(items) if self.mostly_given else items


def _mostly_given(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Every class keeps at least half of its share of the images, or the detector would unlearn it."""
    present = np.stack([item["tags"] == PRESENT for item in items])
    kept = np.array([item["all_boxed"] for item in items])
    order = np.random.default_rng(0).permutation(len(items))
    for column, wanted in zip(present.T, np.ceil(present.mean(0) * kept.sum() / 2).astype(int), strict=True):
        lacking = max(0, wanted - (column & kept).sum())
        kept[order[(column & ~kept)[order]][:lacking]] = True
    return [item for item, keep in zip(items, kept, strict=True) if keep]
