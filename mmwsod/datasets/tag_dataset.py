"""A data set of images and tags. It has no boxes, whatever file it was read from."""

from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.dataset import BaseDataset

from mmwsod.datasets.items import image_item
from mmwsod.errors import UserError
from mmwsod.formats.data import read_tags
from mmwsod.formats.images import skip_unreadable
from mmwsod.formats.labels import PRESENT
from mmwsod.formats.tag_weights import read_tag_weights


@DATASETS.register_module()
class TagDataset(BaseDataset):
    """Tags from a table, a folder per class, or a VOC, COCO or YOLO data set.

    Each item has ``tags``: per class, +1 (present), -1 (absent) or 0 (unknown). Images with no tag are kept.

    Args:
        ann_file: The file or folder, in any format of docs/data.md.
        data_prefix: ``dict(img=folder)``, when the images are not where the format usually has them.
        metainfo: ``dict(classes=...)`` picks and orders classes. By default all are used.
        tag_weights: A file such as ``mmwsod audit`` writes. Each item then also has ``tag_weights``.
        **kwargs: As for mmengine's ``BaseDataset``.
    """

    skips_unreadable = False

    def __init__(
        self,
        ann_file: str,
        data_prefix: dict[str, str] | None = None,
        tag_weights: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.tag_weights = tag_weights
        super().__init__(ann_file=ann_file, data_prefix=data_prefix or {}, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        found = read_tags(self.ann_file, self.data_prefix.get("img"))
        if self.skips_unreadable:
            found = found.without(skip_unreadable(found.paths))
        classes = self._metainfo.setdefault("classes", tuple(found.classes))
        if missing := [name for name in classes if name not in found.classes]:
            raise UserError(f"metainfo.classes names {missing[0]!r}, which {self.ann_file} does not have.")
        tags = found.tags[:, [found.classes.index(name) for name in classes]]
        named = enumerate(zip(found.names, found.paths, strict=True))
        items = [dict(image_item(index, name, path), tags=tags[index]) for index, (name, path) in named]
        if self.tag_weights:
            for item, weights in zip(
                items, read_tag_weights(Path(self.tag_weights), found.names, classes), strict=True
            ):
                item["tag_weights"] = weights
        return items

    def get_cat_ids(self, idx: int) -> list[int]:
        """The classes present, for ``ClassBalancedDataset``."""
        return np.flatnonzero(self.get_data_info(idx)["tags"] == PRESENT).tolist()
