"""Each command: a call into ``mmwsod.apis``, and what it prints. The docstrings are the help texts."""

import json
import os
from collections import Counter
from statistics import fmean
from typing import TYPE_CHECKING, Any

from mmwsod import shipped_root
from mmwsod.errors import UserError
from mmwsod.memory import heavy_imports

if TYPE_CHECKING:
    from mmwsod.apis.fit import FitResult

_MAX_LISTED = 20


def demo(**arguments: Any) -> None:
    """Generate tagged images, fit on the tags alone, and score the boxes."""
    with heavy_imports():
        from mmwsod.apis import demo as api

    result = api.demo(**arguments)
    _print_fit(result)
    print(f"Pictures of the held-out images: {result.folder / api.PICTURES}")


def inspect(as_json: bool = False, **arguments: Any) -> None:
    """Show how a data set is understood, what is wrong with it, and what fit will need."""
    from mmwsod.apis import inspect as api
    from mmwsod.inspection.estimate import describe_estimate

    found = api.inspect(**arguments)
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        _print_inspection(found)
        print(describe_estimate(found["estimate"]))
    if errors := found["errors"]:
        raise UserError(
            "\n".join(
                [f"{len(errors)} images are missing. --skip-missing leaves them out.", *errors[:_MAX_LISTED]]
            )
        )


def _print_inspection(found: dict[str, Any]) -> None:
    images = found["images"].values()
    counts = Counter(tag for tags in images for tag in tags)
    print(f"{len(images)} images, {sum(not tags for tags in images)} with no tag, {len(found['classes'])} classes")
    _print_table([("class", "images"), *((name, str(counts[name])) for name in found["classes"])])
    for warning in found["warnings"]:
        print(f"Warning: {warning}")


def fit(**arguments: Any) -> None:
    """Train a detector from tags, boxes or both, and find boxes for the training images."""
    with heavy_imports():
        from mmwsod.apis import fit as api

    _print_fit(api.fit(**arguments))


def detect(**arguments: Any) -> None:
    """Find objects in images with a trained model."""
    with heavy_imports():
        from mmwsod.apis import detect as api

    found = api.detect(**arguments)
    if "out" in arguments:
        print(f"Boxes for {len(found.images)} images: {arguments['out']}")
        return
    rows: list[tuple[str, ...]] = [("image", "class", "score", "x1", "y1", "x2", "y2")]
    for image in found.above(found.thresholds).images:
        for box, label, score in zip(image.boxes, image.labels, image.scores, strict=True):
            rows.append((image.name, found.classes[label], f"{score:.2f}", *(f"{edge:.0f}" for edge in box)))
    _print_table(rows)


def evaluate(as_json: bool = False, **arguments: Any) -> None:
    """Score a boxes file: VOC AP, COCO AP and CorLoc."""
    from mmwsod.apis import evaluate as api

    scores = api.evaluate(**arguments)
    if as_json:
        print(json.dumps(vars(scores) | dict(mean_ap=scores.mean_ap, mean_corloc=scores.mean_corloc), indent=1))
        return
    rows = [(name, _percent(ap), _percent(scores.corloc[name])) for name, ap in scores.ap.items()]
    _print_table([("class", "AP", "CorLoc"), *rows])
    print("COCO " + ", ".join(f"{name} {_percent(value)}" for name, value in scores.coco.items()))
    print(f"{scores.num_images} images, mAP {_percent(scores.mean_ap)}, CorLoc {_percent(scores.mean_corloc)}")


def export(**arguments: Any) -> None:
    """Write boxes as a data set for another tool."""
    from mmwsod.apis import export as api

    _print_count(api.export(**arguments), arguments["out"])


def _print_count(found: Any, out: str) -> None:
    print(f"{sum(len(image.boxes) for image in found.images)} boxes in {len(found.images)} images: {out}")


def propose(**arguments: Any) -> None:
    """Make class-blind candidate boxes for images."""
    from mmwsod.apis import propose as api

    proposals = api.propose(**arguments)
    print(f"{len(proposals.boxes)} images, {fmean(map(len, proposals.boxes.values())):.0f} boxes each on average")
    for iou, recall in proposals.recall.items():
        print(f"Recall at IoU {iou}: {recall:.3f}")


def annotate(**arguments: Any) -> None:
    """Find one box for each tag, with no training."""
    with heavy_imports():
        from mmwsod.apis import annotate as api

    _print_count(api.annotate(**arguments), arguments["out"])


def audit(**arguments: Any) -> None:
    """List the tags that are probably wrong or missing, with pictures."""
    with heavy_imports():
        from mmwsod.apis import audit as api

    found = api.audit(**arguments)
    print(f"{len(found.wrong)} tags are probably wrong, and {len(found.missing)} missing: {arguments['out']}")


def retrieve(**arguments: Any) -> None:
    """Find the images of a pool that are most like the queries, without near-copies."""
    with heavy_imports():
        from mmwsod.apis import retrieve as api

    found = api.retrieve(**arguments)
    print(f"{len(found.matches)} images kept, {len(found.dropped)} near-copies or unreadable: {arguments['out']}")


def train(local_rank: int = 0, **arguments: Any) -> None:
    """Train a config, with the flags of mmdet's tools/train.py."""
    with heavy_imports():
        from mmwsod.apis import runs

    os.environ.setdefault("LOCAL_RANK", str(local_rank))
    runs.train(**arguments)


def test(local_rank: int = 0, **arguments: Any) -> None:
    """Test a checkpoint, with the flags of mmdet's tools/test.py."""
    with heavy_imports():
        from mmwsod.apis import runs

    os.environ.setdefault("LOCAL_RANK", str(local_rank))
    runs.test(**arguments)


def zoo() -> None:
    """List the trained models that ship with mmwsod."""
    from mmwsod.apis import zoo as api

    for name, model in api.zoo().items():
        figures = ", ".join(f"{measure} {value}" for measure, value in model.metrics.items())
        print(f"{name}\n    {model.config.stem}, trained on {model.training_data}: {figures}")
    print(f"Try: mmwsod detect voc07 photo.jpg --draw out\nTerms: {shipped_root() / 'weights' / 'README.md'}")


def cache(**arguments: Any) -> None:
    """List, cap or clear the cache of features and proposals."""
    from mmwsod.apis import cache as api

    found = api.cache(**arguments)
    rows = [
        (part.name, str(part.entries), f"{part.gigabytes:.2f}", f"{part.last_used:%Y-%m-%d %H:%M}")
        for part in found.parts
    ]
    _print_table([("kind and settings", "entries", "GB", "last used"), *rows])
    cap = "no cap" if found.max_gb is None else f"a cap of {found.max_gb:g} GB"
    print(f"{sum(part.gigabytes for part in found.parts):.2f} GB in {found.folder}, with {cap}")


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"


def _print_table(rows: list[Any]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        print(
            first.ljust(widths[0]), *(cell.rjust(w) for cell, w in zip(others, widths[1:], strict=True)), sep="  "
        )


def _print_fit(result: "FitResult") -> None:
    for warning in result.warnings:
        print(f"Warning: {warning}")
    if result.training:
        print(f"CorLoc on {result.training.num_images} training images: {_percent(result.training.mean_corloc)}")
    if result.held_out:
        print(f"mAP on {result.held_out.num_images} held-out images: {_percent(result.held_out.mean_ap)}")
    print(f"The detector, and boxes.json for the training images: {result.folder}")
    if result.report:
        print(f"The report: {result.report}")
