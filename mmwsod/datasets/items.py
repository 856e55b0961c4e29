"""Between our labels and the items of an mmdet data set."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmwsod.formats.images import image_shape
from mmwsod.formats.labels import ImageBoxes


class Items(Sequence[dict[str, Any]]):
    """A data set's items before its pipeline. Each is unpacked on demand, to save memory."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        self.metainfo: dict[str, Any] = dataset.metainfo

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, place: Any) -> Any:
        return self.dataset.get_data_info(range(len(self))[place])


def image_item(index: int, name: str, path: Path) -> dict[str, Any]:
    height, width = image_shape(path)
    return dict(img_id=index, img_path=str(path), file_name=name, height=height, width=width)


def instances_of(image: ImageBoxes) -> list[dict[str, Any]]:
    columns = (column.tolist() for column in (image.boxes, image.labels, image.scores, image.ignored))
    return [
        dict(bbox=box, bbox_label=label, score=score, ignore_flag=int(ignored))
        for box, label, score, ignored in zip(*columns, strict=True)
    ]


def boxes_of(item: Mapping[str, Any]) -> ImageBoxes:
    """The item of any mmdet data set. True boxes get a score of 1."""
    rows = [
        [*one["bbox"], one["bbox_label"], one.get("score", 1), one.get("ignore_flag", 0)]
        for one in item["instances"]
    ]
    name = item.get("file_name") or Path(item["img_path"]).name
    return ImageBoxes.from_rows(name, rows, (item["height"], item["width"]))
