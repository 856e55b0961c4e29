"""Images with one tag each, drawn in bags of one class."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import DATA_SAMPLERS, DATASETS
from mmengine import dist
from torch.utils.data import Sampler

from mmwsod.datasets.tag_dataset import TagDataset
from mmwsod.errors import UserError
from mmwsod.formats.labels import ABSENT, PRESENT
from mmwsod.ops.memory import draw_bags


@DATASETS.register_module()
class WebImageDataset(TagDataset):
    """A ``TagDataset``, usually of a folder per class, with an item for each readable image and tag."""

    skips_unreadable = True

    def load_data_list(self) -> list[dict[str, Any]]:
        items, classes = super().load_data_list(), self._metainfo["classes"]
        pairs = [
            dict(item, tags=np.where(np.arange(len(classes)) == label, PRESENT, ABSENT).astype(np.int8))
            for item in items
            for label in np.flatnonzero(item["tags"] == PRESENT)
        ]
        if not self.test_mode:
            seen = {classes[item["tags"].argmax()] for item in pairs}
            empty = [
                folder.name
                for folder in Path(self.ann_file).glob("[!.]*")
                if folder.is_dir() and not any(folder.iterdir())
            ]
            if lacking := sorted({*empty, *classes} - seen):
                raise UserError(f"{self.ann_file} has no image of the class {lacking[0]!r}.")
            if len(classes) < 2:
                raise UserError(f"{self.ann_file} has one class, and a classifier needs two or more.")
        return pairs


@DATA_SAMPLERS.register_module()
class BagSampler(Sampler[int]):
    """Runs of ``bag_size`` images of one class, paired anew each epoch. Each rank gets equally many."""

    def __init__(self, dataset: Any, bag_size: int = 2, seed: int | None = None) -> None:
        self.labels = torch.tensor([dataset.get_cat_ids(index)[0] for index in range(len(dataset))])
        self.bag_size = bag_size
        self.seed = dist.sync_random_seed() if seed is None else seed
        self.rank, self.ranks = dist.get_dist_info()
        self.bags_per_rank = max(1, len(dataset) // (bag_size * self.ranks))
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.bags_per_rank * self.bag_size

    def __iter__(self) -> Iterator[int]:
        generator = torch.Generator().manual_seed(self.seed + self.epoch)
        bags = draw_bags(self.labels, self.bags_per_rank * self.ranks, self.bag_size, generator)
        return iter(bags[self.rank :: self.ranks].flatten().tolist())
