"""A training step's time with each sampler of RoIs, on the same weights and batches, in turns.

python benchmarks/sampler_speed.py CONFIG CHECKPOINT [--steps 150]
"""

import argparse
import copy
import statistics
import time
from pathlib import Path

from mmdet.registry import MODELS
from mmengine import init_default_scope
from mmengine.runner import Runner

from mmwsod.apis.configs import load_config
from mmwsod.engine import FeatureStage
from mmwsod.engine.stages.base import Run
from mmwsod.models.weights import load_model

SAMPLERS = "RandomSampler", "OHEMSampler", "NegativeMiningSampler"
WARM_UP = 40  # Until the bank is full.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("checkpoint")
    parser.add_argument("--steps", type=int, default=150)
    arguments = parser.parse_args()
    init_default_scope("mmdet")
    cfg = load_config(arguments.config)
    FeatureStage().configure(Run(cfg, cfg, Path(), ("train_dataloader",)))  # Training has filled the cache.
    models, times = {}, {name: [] for name in SAMPLERS}
    for name in SAMPLERS:
        models[name] = MODELS.build(load_config(cfg, {"model.train_cfg.rcnn.sampler.type": name}).model).train()
        models[name].load_state_dict(load_model(arguments.checkpoint)[0])
    for _, batch in zip(
        range(WARM_UP + arguments.steps), Runner.build_dataloader(cfg.train_dataloader), strict=False
    ):
        for name, model in models.items():
            data, start = model.data_preprocessor(copy.deepcopy(batch), True), time.process_time()
            model.parse_losses(model(**data, mode="loss"))[0].backward()
            times[name].append(1000 * (time.process_time() - start))
    print("| Sampler | Forward and backward, ms | Added |\n|---|---|---|")
    for name, its in times.items():
        added = [mine - plain for mine, plain in zip(its, times[SAMPLERS[0]], strict=True)]
        print(f"| `{name}` | {statistics.median(its[WARM_UP:]):.1f} | {statistics.median(added[WARM_UP:]):.1f} |")


if __name__ == "__main__":
    main()
