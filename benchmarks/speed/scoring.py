"""AP and CorLoc beside mmdet's VOCMetric, which gives AP alone. Each image has 3 objects and 100 boxes."""

import argparse
import multiprocessing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timing import command, header, row, seconds

from mmwsod.evaluation.metrics import ContinuousVOCMetric, VOCMetric
from mmwsod.evaluation.scores import corloc, voc_ap
from mmwsod.formats.coco import write_boxes
from mmwsod.formats.labels import BoxSet, ImageBoxes

CLASSES = [f"class{label}" for label in range(20)]


def random_sets(count: int) -> tuple[BoxSet, BoxSet]:
    """Half of the boxes have their object's class."""
    random, found, truth = np.random.default_rng(0), BoxSet(CLASSES, []), BoxSet(CLASSES, [])
    for index in range(count):
        corners = random.uniform(0, 250, (3, 2))
        objects = np.c_[corners, corners + random.uniform(80, 200, (3, 2)), random.integers(20, size=3), [1] * 3]
        boxes = objects[random.integers(3, size=100)]
        boxes[:, :4] += random.uniform(-35, 35, (100, 4))
        boxes[50:, 4], boxes[:, 5] = random.integers(20, size=50), random.random(100)
        for whole, rows in ((found, boxes), (truth, objects)):
            whole.images.append(ImageBoxes.from_rows(f"{index}.jpg", np.pad(rows, ((0, 0), (0, 1))), (500, 500)))
    return found, truth


def instances(image: ImageBoxes) -> dict[str, torch.Tensor]:
    boxes, scores = (torch.from_numpy(values).float() for values in (image.boxes, image.scores))
    return dict(bboxes=boxes, labels=torch.from_numpy(image.labels), scores=scores)


def through(kind: Any, samples: list[dict[str, Any]]) -> None:
    metric = kind()
    metric.dataset_meta = dict(classes=CLASSES)
    metric.process({}, samples)
    metric.compute_metrics(metric.results)


def scores(options: argparse.Namespace, folder: Path) -> None:
    # As mmengine's runner does. VOCMetric's workers would otherwise start afresh, without mmwsod's remedies.
    multiprocessing.set_start_method("fork", force=True)
    from mmengine import MMLogger

    MMLogger.get_instance("quiet", log_level="ERROR")
    header("Images", "`VOCMetric`, s", "Our metric, s", "AP and CorLoc in Python, s", "`mmwsod evaluate`, s")
    for count in (200, 4952):
        sets, nothing = random_sets(count), instances(ImageBoxes.from_rows("", []))
        samples = [
            dict(pred_instances=instances(found), gt_instances=instances(truth), ignored_instances=nothing)
            for found, truth in zip(sets[0].images, sets[1].images, strict=True)
        ]
        files = folder / "found.json", folder / "truth.json"
        list(map(write_boxes, files, sets))
        metrics = (seconds(through, kind, samples) for kind in (VOCMetric, ContinuousVOCMetric))
        row(count, *metrics, seconds(voc_ap, *sets) + seconds(corloc, *sets), command("evaluate", *files))
