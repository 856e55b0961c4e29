"""Fitting and scoring variants of a recipe over several seeds."""

import argparse
import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from mmwsod.apis import runs
from mmwsod.apis.evaluate import evaluate
from mmwsod.formats.coco import write_boxes
from mmwsod.formats.data import read_tags
from mmwsod.formats.images import image_shape, list_images, short_names
from mmwsod.formats.labels import BoxSet, ImageBoxes


def parser_for(description: str | None, seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("tags", "test_images", "truth"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seeds", type=int, default=seeds)
    return parser


def compare(
    arguments: argparse.Namespace,
    names: Iterable[str],
    train: Callable[[str, int], Path],
    title: str,
    clear_gap: float = math.inf,
) -> None:
    """Print a Markdown table of CorLoc on the training images and mAP on the test images.

    ``train`` fits the named variant with a seed, and returns the run folder. A variant whose first mAP is
    ``clear_gap`` points from the first variant's gets no more seeds.
    """
    paths, classes = list_images(arguments.test_images.absolute()), read_tags(arguments.tags).classes
    named = zip(short_names(paths), paths, strict=True)
    unlabelled = BoxSet(classes, [ImageBoxes.from_rows(name, [], image_shape(path)) for name, path in named])
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in names}
    baseline = next(iter(results.values()))
    for seed in range(arguments.seeds):
        for name, pairs in results.items():
            if seed and abs(pairs[0][1] - baseline[0][1]) >= clear_gap:
                continue
            run = train(name, seed)
            write_boxes(run / "images.json", unlabelled)
            dataset = dict(  # Tested, and not detected, so that the feature cache is used.
                type="CocoDataset",
                ann_file=str(run / "images.json"),
                data_prefix=dict(img=str(arguments.test_images)),
                metainfo=dict(classes=classes),
            )
            options = {"test_dataloader.dataset": dataset}
            runs.test(run / "config.py", run / "model.pth", run, str(run / "test.json"), cfg_options=options)
            training, test = (evaluate(run / file, arguments.truth) for file in ("boxes.json", "test.json"))
            pairs.append((100 * training.mean_corloc, 100 * test.mean_ap))
            print(f"{name}, seed {seed}: {pairs[-1][0]:.1f}, {pairs[-1][1]:.1f}", flush=True)
    print_table((title, "CorLoc", "mAP"), results)


def print_table(titles: Sequence[str], results: Mapping[str, Sequence[Sequence[float]]]) -> None:
    """Each variant's mean and range over its seeds, in Markdown."""
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for name, pairs in results.items():
        print(f"| {' | '.join([name, *map(_summary, zip(*pairs, strict=True))])} |")


def _summary(values: tuple[float, ...]) -> str:
    spread = f" ({min(values):.1f} to {max(values):.1f})" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.1f}{spread}"
