"""The default recipe, with an empty cache and a full one, beside the bare passes of its frozen models."""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
from inputs import recipe, tagged_images
from mmengine import init_default_scope
from timing import command, header, row, run, seconds

import mmwsod
from mmwsod.apis.configs import load_config
from mmwsod.device import current_device, frozen_batch_size
from mmwsod.memory import reuse_freed_memory
from mmwsod.parallel import model_map

PROMPTS = 12  # About the mean on VOC07.
_WITHOUT_REPEATS = """_base_ = [{base}]
for stage in (*_base_.stages, *_base_.selector.stages):
    stage.update(dict.fromkeys(set(stage) & set(["min_images", "min_images_per_epoch"]), 0))
del stage
"""


def without_repeats(name: str, folder: Path) -> str:
    """A recipe that does not repeat a small data set, so that its stages take the shares of a large one's.

    It inherits, so that --before has its own stages.
    """
    base = repr(name) if Path(name).is_file() else f"__import__('mmwsod').config_path({name!r})"
    (path := folder / "without_repeats.py").write_text(_WITHOUT_REPEATS.format(base=base))
    return str(path)


def bare_passes(name: str) -> float:
    """Seconds an image for both models on all cores, with nothing decoded, mined or saved."""
    from mmwsod.engine.stages.features import frozen_backbone
    from mmwsod.proposals.sam import PointSegmenter

    init_default_scope("mmdet")
    reuse_freed_memory()
    cfg, device = load_config(name), current_device()
    source, size = cfg.selector.train_dataloader.dataset.pipeline[0].source, frozen_batch_size(device)
    backbone, segmenter = frozen_backbone(cfg.model), PointSegmenter(source.model_name, device)

    def both(_: int) -> None:
        backbone([np.zeros((336, 448, 3), np.uint8)] * size)
        segmenter([np.zeros((384, 512, 3), np.uint8)] * size, [torch.rand(PROMPTS, 2)] * size)

    both(0)
    return seconds(list, model_map(both, range(24), device)) / (24 * size)


def fit(options: argparse.Namespace, folder: Path) -> None:
    name = recipe(options, folder, "default")
    bare, tools = bare_passes(name), Path(__file__).parents[2] / "tools"
    if options.no_repeats:
        name = without_repeats(name, folder)
    header("Images", "Work", "Seconds", "Over the bare passes")
    for count in options.images:
        work = folder / str(count)
        table = tagged_images(options, work, count)
        os.environ["MMWSOD_CACHE"] = str(work / "cache")

        def show(what: str, time: float, count: int = count) -> None:
            row(count, what, time, time / (bare * count))

        show("The bare passes", bare * count)
        words = "fit", table, "--recipe", name, "--out"
        if options.before:
            earlier = dict(PYTHONPATH=str(options.before.absolute()), MMWSOD_CACHE=str(work / "other"))
            show("Command of --before, empty cache", command(*words, work / "before", **earlier))
        show("Command, empty cache", command(*words, work / "cold"))
        show("Command, full cache", command(*words, work / "warm"))
        if count == min(options.images):
            show(
                "`tools/train.py`, full cache",
                seconds(run, tools / "train.py", work / "cold/config.py", "--work-dir", work / "tools"),
            )
            show("Python, full cache", seconds(mmwsod.fit, table, work / "python", name))
