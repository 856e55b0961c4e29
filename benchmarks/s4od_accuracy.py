"""Labels only, sod, s2od and s4od on VOC07 with boxes for a tenth of trainval, at equal training length.

    python benchmarks/s4od_accuracy.py [--seeds 0 1 2]

Each seed has its own tenth. Results stay in work_dirs, so calling it again runs only what is missing.
"""

import argparse
from pathlib import Path

from variants import print_table

from mmwsod.apis import runs
from mmwsod.evaluation.scores import align, precision_and_recall
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.data import read_truth
from mmwsod.formats.files import read_json, write_json

CONFIG = "s4od_cell_dinov2-s_voc07"
TRAINVAL = "data/VOCdevkit/VOC2007/ImageSets/Main/trainval.txt"
VARIANTS = {
    "Labels only": {"s4od.variant": "sod", "stages.4.labeled_share": 1},
    **{variant: {"s4od.variant": variant} for variant in ("sod", "s2od", "s4od")},
}


def measure(name: str, seed: int) -> list[float]:
    """AP50 and AP75 on the test split, and the precision and recall of the positive group on the pool."""
    folder = Path("work_dirs", CONFIG, f"seed{seed}")  # One for all variants, which share the teacher.
    if not (result := folder / f"{name}.json").is_file():
        options = {"randomness.seed": seed, "train_dataloader.dataset.indices": list(range(seed, 5010, 10))}
        runs.train(CONFIG, folder, cfg_options=options | VARIANTS[name] | {"log_level": "WARNING"})
        found = runs.test(folder / "config.py", folder / "model.pth", folder)
        pool = align(read_boxes(folder / "pseudo" / "boxes.json"), read_truth(TRAINVAL)[0], TRAINVAL)
        write_json(result, [found["pascal_voc/AP50"], found["pascal_voc/AP75"], *precision_and_recall(*pool)])
    return [100 * share for share in read_json(result)][: 2 if name == "Labels only" else None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    results = {name: [measure(name, seed) for seed in arguments.seeds] for name in arguments.variants}
    print_table(("Variant", "AP50", "AP75", "Precision", "Recall"), results)


if __name__ == "__main__":
    main()
