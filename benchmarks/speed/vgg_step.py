"""A training step of C-MIL on VGG16, with 2,000 proposals, beside its arithmetic at a large product's rate."""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from mmengine import MMLogger, init_default_scope
from mmengine.optim import build_optim_wrapper
from timing import header, row, seconds
from torch.utils.flop_counter import FlopCounterMode

from mmwsod.apis.configs import load_config
from mmwsod.device import current_device
from mmwsod.memory import reuse_freed_memory
from tests.helpers import make_sample

SHAPE, PROPOSALS = (608, 800), 2000


def step(options: argparse.Namespace, folder: Path) -> None:
    from mmdet.registry import MODELS

    from mmwsod.models.roi_heads import scorers

    init_default_scope("mmdet")
    MMLogger.get_instance("step", log_level="ERROR")  # Or the table would hold a line for every parameter.
    reuse_freed_memory()
    random_weights = {"model.backbone.pretrained": False, "model.roi_head.region_features.pretrained": None}
    cfg, device = load_config("cmil_vgg16_voc07", random_weights), current_device()
    model, repeats = MODELS.build(cfg.model).to(device).train(), 1 if device.type == "cpu" else 20
    model.roi_head.continuation_lambda = 0.5
    ends = (torch.rand(PROPOSALS, 2, 2) * (torch.tensor(SHAPE[::-1]) - 32)).sort(1).values
    boxes = ends.flatten(1) + torch.tensor([0, 0, 32, 32])
    image, spent = torch.randint(256, (3, *SHAPE), dtype=torch.uint8), []

    def train(wrapper: Any) -> None:
        model.train_step(
            dict(inputs=[image], data_samples=[make_sample(boxes, [1, 1] + [-1] * 18, SHAPE)]), wrapper
        )

    def timed(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        results = []
        spent.append(seconds(lambda: results.append(call(*arguments, **keywords))))
        return results[0]

    header("Precision", "Step, ms", "Its arithmetic, ms", "Ratio", "Partition and labelling, % of the step")
    for amp in (False, True)[: 1 + (device.type == "cuda")]:
        settings = dict(type="AmpOptimWrapper", loss_scale="dynamic") if amp else {}
        wrapper = build_optim_wrapper(model, cfg.optim_wrapper | settings)
        with FlopCounterMode(display=False) as counter:
            train(wrapper)
        square = torch.randn(4096, 4096, device=device, dtype=torch.half if amp else torch.float)
        arithmetic = counter.get_total_flops() / (2 * 4096**3) * seconds(torch.mm, square, square, repeats=3)
        whole = seconds(train, wrapper, repeats=repeats) if repeats > 1 else None
        with ExitStack() as stack:
            parts = [(scorers, "partition"), (model.roi_head, "miner")]
            for owner, name in parts + [(branch, "loss") for branch in model.roi_head.branches]:
                stack.enter_context(patch.object(owner, name, partial(timed, getattr(owner, name))))
            spent.clear()
            start = time.perf_counter()
            train(wrapper)
            whole = whole or time.perf_counter() - start
        row(
            "`--amp`" if amp else "float32",
            1e3 * whole,
            1e3 * arithmetic,
            whole / arithmetic,
            100 * sum(spent) / whole,
        )
