"""A training step's time with each sampler of RoIs, on the same weights and batches, in turns.

    python benchmarks/sampler_speed.py CHECKPOINT [--steps 100]
    python benchmarks/sampler_speed.py --steps 4

The first is the small Faster R-CNN, trained. The second has the sizes of mmdet's own head, and random weights.
"""

import argparse
import copy
import statistics
import time
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine import init_default_scope
from mmengine.runner import Runner

from mmwsod.apis.configs import load_config
from mmwsod.engine import FeatureStage
from mmwsod.engine.stages.base import Run
from mmwsod.models.adapters.watching import wrapped
from mmwsod.models.weights import load_model

CONFIG = "negative-mining_faster-rcnn_dinov2-s_voc07"
SAMPLERS = "RandomSampler", "OHEMSampler", "NegativeMiningSampler"
WARM_UP = 5  # Steps until the bank is in use.
STOCK_SIZES = {
    **dict.fromkeys(("neck.out_channels", "rpn_head.in_channels", "rpn_head.feat_channels"), 256),
    "roi_head.bbox_roi_extractor": dict(roi_layer=dict(output_size=7, sampling_ratio=0), out_channels=256),
    "roi_head.bbox_head": dict(in_channels=256, fc_out_channels=1024, roi_feat_size=7),
    "train_cfg": dict(rpn_proposal=dict(nms_pre=2000, max_per_img=1000), rcnn=dict(sampler=dict(num=512))),
}


def time_step(model: Any, batch: Any) -> tuple[float, float]:
    """Milliseconds of this process: forward and backward, and the part of that in the sampler."""
    sampling = []

    def timed(sample: Any, *args: Any, **kwargs: Any) -> Any:
        start, result = time.process_time(), sample(*args, **kwargs)
        sampling.append(time.process_time() - start)
        return result

    data, start = model.data_preprocessor(copy.deepcopy(batch), True), time.process_time()
    with wrapped(model.roi_head.bbox_sampler, "sample", timed):
        model.parse_losses(model(**data, mode="loss"))[0].backward()
    return 1000 * (time.process_time() - start), 1000 * sum(sampling)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint", nargs="?")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    init_default_scope("mmdet")
    cfg = load_config(
        CONFIG, {} if arguments.checkpoint else {f"model.{key}": value for key, value in STOCK_SIZES.items()}
    )
    FeatureStage().configure(Run(cfg, cfg, Path(), ("train_dataloader",)))  # Training has filled the cache.
    models = {}
    for name in SAMPLERS:
        torch.manual_seed(0)
        models[name] = MODELS.build(load_config(cfg, {"model.train_cfg.rcnn.sampler.type": name}).model).train()
        if arguments.checkpoint:
            models[name].load_state_dict(load_model(arguments.checkpoint)[0])
    batches = zip(
        range(WARM_UP + arguments.steps), Runner.build_dataloader(cfg.train_dataloader, seed=0), strict=False
    )
    times = [[time_step(model, batch) for model in models.values()] for _, batch in batches][WARM_UP:]
    print("| Sampler | Step, ms | Of which sampling |\n|---|---|---|")
    for name, its in zip(SAMPLERS, zip(*times, strict=True), strict=True):
        print(f"| `{name}` | {' | '.join(f'{statistics.median(part):.1f}' for part in zip(*its, strict=True))} |")


if __name__ == "__main__":
    main()
