"""What continuation earns in the CPU recipe: the five schedules, the two switches and plain MIL.

    python benchmarks/continuation.py TAGS TEST_IMAGES TRUTH [--seeds 2]

Prints a Markdown table of CorLoc on the training images and mAP on the test images.
"""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

from mmwsod.apis import runs
from mmwsod.apis.evaluate import evaluate
from mmwsod.apis.fit import fit
from mmwsod.formats.coco import write_boxes
from mmwsod.formats.data import read_tags
from mmwsod.formats.images import image_shape, list_images, short_names
from mmwsod.formats.labels import BoxSet, ImageBoxes

SELECTOR, DETECTOR = "model.roi_head.scorer.continuation", "model.roi_head.branch.continuation"
VARIANTS: dict[str, dict[str, Any]] = {
    **{
        f"Selector, `{schedule}`": {"custom_hooks.0.schedule": schedule}
        for schedule in ("log", "linear", "piecewise", "sigmoid", "exp")
    },
    "Detector, `log`": {SELECTOR: False, DETECTOR: True},
    "Both, `log`": {DETECTOR: True},
    "Neither: plain MIL": {SELECTOR: False},
}


def unlabelled_test_set(images: Path, classes: list[str], listing: Path) -> dict[str, Any]:
    """Options that test on a folder of images, through the feature cache."""
    paths = list_images(images.absolute())
    named = zip(short_names(paths), paths, strict=True)
    write_boxes(
        listing, BoxSet(classes, [ImageBoxes.from_rows(name, [], image_shape(path)) for name, path in named])
    )
    dataset = dict(
        type="CocoDataset",
        ann_file=str(listing),
        data_prefix=dict(img=str(images)),
        metainfo=dict(classes=classes),
    )
    return {"test_dataloader.dataset": dataset}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("tags", "test_images", "truth"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()

    results: dict[str, list[tuple[float, float]]] = {name: [] for name in VARIANTS}
    with tempfile.TemporaryDirectory() as temporary:
        run = Path(temporary)
        test_set = unlabelled_test_set(
            arguments.test_images, read_tags(arguments.tags).classes, run / "images.json"
        )
        for seed in range(arguments.seeds):
            for name, options in VARIANTS.items():  # One folder, so that a seed's prior is trained once.
                fit(
                    arguments.tags,
                    run,
                    "cmil_dinov2-s_voc07",
                    cfg_options=options | {"randomness.seed": seed},
                    overwrite=True,
                )
                runs.test(run / "config.py", run / "model.pth", run, str(run / "test.json"), cfg_options=test_set)
                training, test = (evaluate(run / file, arguments.truth) for file in ("boxes.json", "test.json"))
                results[name].append((100 * training.mean_corloc, 100 * test.mean_ap))

    print("| Continuation | CorLoc | mAP |\n|---|---|---|")
    for name, pairs in results.items():
        cells = (f"{statistics.fmean(it):.1f} ({min(it):.1f} to {max(it):.1f})" for it in zip(*pairs, strict=True))
        print(f"| {' | '.join([name, *cells])} |")


if __name__ == "__main__":
    main()
