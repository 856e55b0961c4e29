"""AP50 and AP75 on VOC07 with and without PISA, or with each sampler of RoIs, over several seeds.

    python benchmarks/detector_accuracy.py {pisa,samplers} CONFIG [--seeds 3]

Runs stay in work_dirs, so calling it again trains only what is missing.
"""

import argparse
from pathlib import Path

from sampler_speed import SAMPLERS
from variants import print_table

from mmwsod.apis import runs

COMPARISONS = dict(
    pisa={"Stock": {"model.pisa": dict(isr_p=None, isr_n=None, carl=None)}, "PISA": {"model.pisa": {}}},
    samplers={name: {"model.train_cfg.rcnn.sampler.type": name} for name in SAMPLERS},
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("comparison", choices=COMPARISONS)
    parser.add_argument("config")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    variants = COMPARISONS[arguments.comparison]
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in variants}
    for seed in range(arguments.seeds):
        for name, variant in variants.items():
            folder = Path("work_dirs", Path(arguments.config).stem, f"{name}-{seed}")
            options = variant | {"randomness.seed": seed, "log_level": "WARNING"}
            runs.train(arguments.config, folder, cfg_options=options)
            found = runs.test(folder / "config.py", folder / "model.pth", folder)
            results[name].append((100 * found["pascal_voc/AP50"], 100 * found["pascal_voc/AP75"]))
            print(f"{name}, seed {seed}: {results[name][-1][0]:.1f}, {results[name][-1][1]:.1f}", flush=True)
    print_table((Path(arguments.config).stem, "AP50", "AP75"), results)


if __name__ == "__main__":
    main()
