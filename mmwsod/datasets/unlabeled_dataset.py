"""A data set of images that have no labels of their own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS
from mmengine.dataset import BaseDataset

from mmwsod.datasets.items import image_item, instances_of
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.image_lists import read_image_list


@DATASETS.register_module()
class UnlabeledDataset(BaseDataset):
    """S4OD's pool. Each item is marked ``unlabeled``, and its ``file_name`` is its whole path.

    Args:
        ann_file: A folder of images, a text file that lists them, a VOC split, or a COCO file such as
            ``mmwsod retrieve`` writes. Its labels are not read.
        data_prefix: ``dict(img=folder)``, when the images are not where the format usually has them.
        exclude: Places in that list to leave out. The stages set it to the images of the other data sets.
        boxes_file: Pseudo boxes, with the ambiguous ones as crowds. Only images with a box in it are kept.
        **kwargs: As for mmengine's ``BaseDataset``.
    """

    def __init__(
        self,
        ann_file: str,
        data_prefix: dict[str, str] | None = None,
        exclude: Sequence[int] = (),
        boxes_file: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.exclude = frozenset(exclude)
        self.boxes_file = boxes_file
        super().__init__(ann_file=ann_file, data_prefix=data_prefix or {}, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        paths = enumerate(read_image_list(self.ann_file, self.data_prefix.get("img")))
        items: list[dict[str, Any]] = [
            dict(image_item(index, str(path), path), unlabeled=True, instances=[])
            for index, path in paths
            if index not in self.exclude
        ]
        if self.boxes_file is None:
            return items
        found = {image.name: image for image in read_boxes(Path(self.boxes_file)).images if len(image.boxes)}
        return [
            dict(item, instances=instances_of(found[item["file_name"]]))
            for item in items
            if item["file_name"] in found
        ]
