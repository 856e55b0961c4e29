"""A data set of images with their tags and model-labelled boxes."""

from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS

from mmwsod.datasets.tag_dataset import TagDataset
from mmwsod.errors import UserError
from mmwsod.formats.coco import read_boxes


@DATASETS.register_module()
class PseudoBoxDataset(TagDataset):
    """A ``TagDataset`` whose items also have ``instances``, so that any mmdet detector can train on it.

    ``gt_weights`` is each box's score over the best score of its class in its image.

    Args:
        boxes_file: A boxes file that lists every image, such as a run's ``boxes.json``. ``MineStage`` sets it.
        **kwargs: As for ``TagDataset``.
    """

    def __init__(self, boxes_file: str, **kwargs: Any) -> None:
        self.boxes_file = Path(boxes_file)
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        items, found = super().load_data_list(), read_boxes(self.boxes_file)
        if found.classes != list(self._metainfo["classes"]):
            raise UserError(f"{self.boxes_file} and {self.ann_file} have other classes, or in another order.")
        images = {image.name: image for image in found.images}
        for item in items:
            if (image := images.get(item["file_name"])) is None:
                raise UserError(f"{self.boxes_file} does not list {item['file_name']}.")
            item["instances"] = [
                dict(bbox=box, bbox_label=label, ignore_flag=0)
                for box, label in zip(image.boxes.tolist(), image.labels.tolist(), strict=True)
            ]
            item["gt_weights"] = image.shares_of_best().astype(np.float32)
        return items
