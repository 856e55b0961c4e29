"""AP50 and AP75 on VOC07 with and without PISA, over several seeds.

    python benchmarks/pisa_accuracy.py CONFIG [--seeds 3]

Runs stay in work_dirs, so calling it again trains only what is missing.
"""

import argparse
from pathlib import Path

from variants import print_table

from mmwsod.apis import runs

VARIANTS = {"Stock": dict(isr_p=None, isr_n=None, carl=None), "PISA": {}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in VARIANTS}
    for seed in range(arguments.seeds):
        for name, pisa in VARIANTS.items():
            folder = Path("work_dirs", Path(arguments.config).stem, f"{name}-{seed}")
            options = {"model.pisa": pisa, "randomness.seed": seed, "log_level": "WARNING"}
            runs.train(arguments.config, folder, cfg_options=options)
            found = runs.test(folder / "config.py", folder / "model.pth", folder)
            results[name].append((100 * found["pascal_voc/AP50"], 100 * found["pascal_voc/AP75"]))
            print(f"{name}, seed {seed}: {results[name][-1][0]:.1f}, {results[name][-1][1]:.1f}", flush=True)
    print_table((Path(arguments.config).stem, "AP50", "AP75"), results)


if __name__ == "__main__":
    main()
