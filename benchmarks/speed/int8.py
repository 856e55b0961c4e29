"""The recipes' backbones with and without 8-bit linear layers, an image on each core."""

import argparse
import functools
from pathlib import Path

import numpy as np
import torch
from inputs import recipe, tagged_images
from mmengine import init_default_scope
from timing import header, row, seconds

from mmwsod.apis.configs import load_config
from mmwsod.device import current_device
from mmwsod.engine.stages.features import frozen_backbone
from mmwsod.formats.data import read_tags
from mmwsod.formats.images import read_image, resize_image
from mmwsod.memory import reuse_freed_memory
from mmwsod.parallel import model_map


def backbones(options: argparse.Namespace, folder: Path) -> None:
    init_default_scope("mmdet")
    reuse_freed_memory()
    paths = read_tags(tagged_images(options, folder / "images", 12)).paths
    batches = [[np.ascontiguousarray(resize_image(read_image(path), (336, 448))[..., ::-1])] for path in paths]
    on_every_core = functools.partial(model_map, items=batches, device=current_device())
    header("Recipe", "Seconds an image", "With int8", "Ratio", "Mean cosine of the cells")
    for name in ("default", "large"):
        model, times, maps = load_config(recipe(options, folder, name)).model, [], []
        for int8 in (False, True):
            model.backbone.int8 = int8
            backbone = frozen_backbone(model)
            maps.append(torch.cat([levels[0] for levels in on_every_core(backbone)]))
            times.append(seconds(list, on_every_core(backbone)) / len(batches))
        row(f"`{name}`", *times, times[0] / times[1], f"{torch.cosine_similarity(*maps).mean():.4f}")
