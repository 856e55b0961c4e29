"""A run's ``report.html``: one page that needs no other file."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmwsod.apis.supervision import Supervision
from mmwsod.engine import run_folder
from mmwsod.evaluation.mistakes import KINDS, count_mistakes
from mmwsod.evaluation.scores import outcomes, voc_ap
from mmwsod.formats.checks import Checks
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.files import read_json, write_text
from mmwsod.formats.labels import BoxSet, ImageBoxes
from mmwsod.parallel import ordered_map
from mmwsod.visualization.page import Chart, Photo, chart, photo, render

_MAX_CLASSES, _PER_ROW, _TO_CORRECT = 60, 6, 24


def write_report(
    folder: Path, labels: Supervision, warnings: list[str], scored: tuple[BoxSet, BoxSet, bool] | None
) -> Path:
    """``scored`` is boxes and their truth, aligned, and whether those images were held out."""
    found, checks = read_boxes(folder / run_folder.BOXES), Checks.read(folder / run_folder.MODEL)
    paths, given = (
        dict(zip(labels.tags.names, labels.tags.paths, strict=True)),
        set(labels.boxes.names if labels.boxes else ()),
    )
    ranked: list[list[tuple[float, ImageBoxes]]] = [[] for _ in found.classes]
    for image in found.images:
        for label in np.unique(image.labels).tolist():
            ranked[label].append((image.scores[image.labels == label].max(), image))
    for pairs in ranked:  # Given boxes are not the model's, so they are shown only where there are no others.
        pairs.sort(key=lambda pair: (pair[1].name in given, -pair[0]))
    mined = [[pair for pair in pairs if pair[1].name not in given] for pairs in ranked]

    def drawn(label: int, pair: tuple[float, ImageBoxes], prefix: str = "") -> Photo:
        score, image = pair
        boxes = image.boxes[image.labels == label][np.argsort(-image.scores[image.labels == label], kind="stable")]
        return photo(paths.get(image.name, Path(image.name)), f"{prefix}{score:.2f} · {image.name}", boxes)

    shown = np.argsort([-len(pairs) for pairs in ranked], kind="stable")[:_MAX_CLASSES].tolist()

    def section(label: int) -> dict[str, Any]:
        pairs, count = mined[label] or ranked[label], _PER_ROW * (label in shown)
        best = min(count, (len(pairs) + 1) // 2)
        maps = [one for one in checks.class_maps if one["label"] == label][:count] if checks else []
        return dict(
            name=found.classes[label],
            images=len(ranked[label]),
            boxes=sum(int((image.labels == label).sum()) for _, image in ranked[label]),
            best=[drawn(label, pair) for pair in pairs[:best]],
            doubtful=[drawn(label, pair) for pair in mined[label][best:][::-1][:count]],
            maps=[photo(paths[one["name"]], one["name"], class_map=one["rows"]) for one in maps],
        )

    worst: dict[str, tuple[int, Any]] = {}
    for turn, label in itertools.product(range(_TO_CORRECT), shown):
        if 2 * turn < len(mined[label]) and len(worst) < _TO_CORRECT:
            worst.setdefault(mined[label][-1 - turn][1].name, (label, mined[label][-1 - turn]))
    page = render(
        name=folder.name,
        images=len(found.images),
        given=len(given),
        warnings=warnings,
        checks=checks,
        classes=list(ordered_map(section, range(len(found.classes)))),
        max_classes=_MAX_CLASSES,
        to_correct=[drawn(label, pair, f"{found.classes[label]} ") for label, pair in worst.values()],
        scored=scored and _against_truth(*scored, checks.thresholds if checks and scored[2] else {}),
        curves=list(_training_curves(folder)),
    )
    write_text(folder / run_folder.REPORT, page)
    return folder / run_folder.REPORT


def _against_truth(found: BoxSet, truth: BoxSet, held_out: bool, thresholds: dict[str, float]) -> dict[str, Any]:
    ap, (_, labels, hits, objects) = voc_ap(found, truth), outcomes(found, truth)
    counts, classes = count_mistakes(found.above(thresholds), truth), []
    for label in np.flatnonzero(objects):
        name, right = truth.classes[label], hits[labels == label].cumsum()
        steps = np.flatnonzero(hits[labels == label])  # The long tail of faint boxes adds no recall.
        curve = chart(
            name, np.r_[0, right[steps] / objects[label]], np.r_[len(steps) > 0, right[steps] / (steps + 1)], 1
        )
        classes.append(dict(name=name, ap=100 * ap[name], counts=counts[label].tolist(), curve=curve))
    mean_ap = 100 * np.mean(list(ap.values()))
    return dict(images=len(found.images), held_out=held_out, mean_ap=mean_ap, kinds=KINDS, classes=classes)


def _training_curves(folder: Path, prefix: str = "") -> Iterator[Chart]:
    """From mmengine's logs, the selector's first. A later log of a stage replaces the steps that it repeats."""
    if (folder / "select" / run_folder.STAGE_RECORDS).is_file():
        yield from _training_curves(folder / "select", "select: ")
    for stage in read_json(folder / run_folder.STAGE_RECORDS):
        steps: dict[int, dict[str, float]] = {}
        for log in sorted((folder if stage == "train" else folder / stage).glob("*/vis_data/scalars.json")):
            whole_lines = log.read_text().split("\n")[:-1]  # A run may have been killed within one.
            if lines := {line["step"]: line for line in map(json.loads, whole_lines) if "loss" in line}:
                steps = {step: line for step, line in steps.items() if step < min(lines)} | lines
        for key, title in (("loss", "loss"), ("lambda", "λ")):
            if len(points := [(step, line[key]) for step, line in steps.items() if key in line]) > 1:
                yield chart(f"{prefix}{stage}, {title}", *np.transpose(points))
