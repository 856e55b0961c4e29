"""The images of VOC07 that have one class, as the features that the memory and ``audit`` read."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmdet.registry import MODELS
from mmengine import init_default_scope
from torch import Tensor
from torch.nn import functional

from mmwsod.apis.configs import load_config
from mmwsod.engine import FeatureStage, ProposalStage
from mmwsod.engine.stages.base import Run
from mmwsod.engine.stages.reading import read_images
from mmwsod.formats.data import read_tags
from mmwsod.formats.labels import ABSENT
from mmwsod.ops.cell_regions import cell_regions

FOREIGN = "person", "chair", "sofa", "diningtable"


class Images(NamedTuple):
    """A foreign image's label is -1. ``rois`` and ``areas`` are the memory's, and the other two ``audit``'s."""

    labels: Tensor
    rois: Tensor
    areas: Tensor
    features: Tensor
    regions: Tensor

    def where(self, kept: Tensor) -> "Images":
        return Images(*(part[kept] for part in self))


def read_split(split: str) -> tuple[Images, list[str]]:
    init_default_scope("mmdet")
    tags = read_tags(listing := f"data/VOCdevkit/VOC2007/ImageSets/Main/{split}.txt")
    places = np.flatnonzero((tags.tags != ABSENT).sum(1) == 1)
    classes = [name for name in tags.classes if name not in FOREIGN]
    names = (tags.classes[label] for label in tags.tags[places].argmax(1))
    labels = torch.tensor([classes.index(name) if name in classes else -1 for name in names])

    cfg = load_config("memory_dinov2-s_web", {"train_dataloader.batch_size": 1})
    cfg.train_dataloader.dataset.update(type="TagDataset", ann_file=listing, indices=places.tolist())
    cfg.train_dataloader.sampler = dict(type="DefaultSampler", shuffle=False)
    run = Run(cfg, cfg, Path(), ("train_dataloader",))
    for stage in (ProposalStage(), FeatureStage()):
        if jobs := stage.missing(run):
            list(stage.work(run, jobs))
        stage.configure(run)
    model = MODELS.build(cfg.model)

    def read(levels: Any, samples: Any) -> Any:
        rois, areas, _ = model.rois(levels, samples)
        features = torch.cat([functional.normalize(level.mean((2, 3))) for level in levels], 1)
        lacking = 21 - rois.shape[1]
        padded = functional.pad(rois[0], (0, 0, 0, lacking)), functional.pad(areas[0], (0, lacking))
        yield *padded, features[0], cell_regions(levels[0][0], 16).features

    found = read_images(split, cfg.train_dataloader, model, read)
    columns = zip(*(found[str(tags.paths[place])] for place in places), strict=True)
    return Images(labels, *map(torch.stack, columns)), classes
