"""Detecting in a folder, decoding included, beside mmdet's DetInferencer with Faster R-CNN R50-FPN at VOC's size.

The peer's weights are random, which spares it most of its NMS.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from inputs import tagged_images
from timing import command, header, row, run, seconds

import mmwsod
from mmwsod.device import current_device, frozen_batch_size
from mmwsod.formats.data import read_tags


def peer() -> Any:
    import mmdet
    from mmdet.apis import DetInferencer
    from mmengine import Config

    cfg = Config.fromfile(
        Path(mmdet.__file__).parent / ".mim/configs/pascal_voc/faster-rcnn_r50_fpn_1x_voc0712.py"
    )
    cfg.model.backbone.init_cfg = None
    inferencer = DetInferencer(cfg, device=str(current_device()), show_progress=False)
    return lambda paths: inferencer(list(map(str, paths)), frozen_batch_size(current_device()), no_save_vis=True)


def detect(options: argparse.Namespace, folder: Path) -> None:
    settings = {"model.backbone.pretrained": bool(options.data)}
    ours, theirs = mmwsod.Inferencer("voc07", cfg_options=settings), peer()
    header("Interface", "Images", "mmdet, images a second", "mmwsod", "Ratio")
    for count in (1, 24 if current_device().type == "cpu" else 1000):
        paths = read_tags(tagged_images(options, folder / str(count), count)).paths
        for detector in (theirs, ours):
            detector(paths[:1] if current_device().type == "cpu" else paths[:100])
        words = "voc07", *paths, "--cfg-options", *(f"{key}={value}" for key, value in settings.items())
        times = {
            "Python": (seconds(theirs, paths), seconds(ours, paths)),
            "Command": (seconds(run, "-c", _AS_A_COMMAND, *paths), command("detect", *words)),
        }
        for interface, (slow, fast) in times.items():
            row(interface, count, count / slow, count / fast, slow / fast)


_AS_A_COMMAND = f"import sys; sys.path[:0] = {sys.path[:3]}; import detecting; detecting.peer()(sys.argv[1:])"
