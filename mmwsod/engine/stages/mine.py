"""The stage that turns candidates, and a detector's boxes once there is one, into pseudo boxes."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import TASK_UTILS
from mmengine import dist, print_log
from mmengine.evaluator import Evaluator

from mmwsod.datasets.pipelines import inner_datasets
from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import STAGES, Run, Stage
from mmwsod.engine.stages.label import declare_label_loader, label_inputs
from mmwsod.engine.stages.reading import read_images, trained_model
from mmwsod.errors import UserError
from mmwsod.evaluation.metrics import predicted_boxes
from mmwsod.formats.coco import read_boxes, to_coco, write_boxes
from mmwsod.formats.data import read_truth
from mmwsod.formats.given_boxes import GivenBoxes
from mmwsod.formats.labels import BoxSet, ImageBoxes
from mmwsod.ops.instances import snap_boxes


@STAGES.register_module()
class MineStage(Stage):
    """Finds the instances of each image's tags, and has later stages train on them. It follows ``SelectStage``.

    Before any training it mines the candidates. After one, it mines that model's boxes, snapped to the
    candidates. Every tag gets at least one box, and no other class gets any. An image that the config's
    ``given_boxes`` lists gets those instead.

    Args:
        name: The subfolder for the boxes. ``label`` writes the run's own ``boxes.json``, and has
            ``label_evaluator`` score it.
        miner: Such as ``InstanceMiner``, the default.
    """

    def __init__(self, name: str = "mine", miner: dict[str, Any] | None = None) -> None:
        self.name = name
        self.miner = miner or dict(type="InstanceMiner")

    def declare(self, run: Run) -> None:
        declare_label_loader(run)

    def inputs(self, run: Run) -> Any:
        if run.candidates is None:
            raise UserError("MineStage needs a SelectStage before it in stages.")
        given = [to_coco(read_truth(path)[0]) for path in _given(run).values()]
        return self.miner, run.candidates, run.weights and label_inputs(run), *given

    def outputs(self, run: Run) -> list[Path]:
        return [(run.work_dir if self.name == "label" else run.work_dir / self.name) / run_folder.BOXES]

    def run(self, run: Run, interrupted: bool) -> None:
        candidates, miner = read_boxes(Path(str(run.candidates))), TASK_UTILS.build(self.miner)
        if len(set(candidates.names)) < len(candidates.names):
            raise UserError("Two of train_dataloader's data sets have an image of the same name. Rename one.")
        if run.weights:
            mined = BoxSet(candidates.classes, _mine_detections(run, run.weights, candidates, miner))
        else:
            mined = BoxSet(candidates.classes, [instances(image, miner) for image in candidates.images])
        if not dist.is_main_process():
            return
        if given := run.cfg.get("given_boxes"):
            mined.images = list(map(GivenBoxes.read(given, mined.names, mined.classes).over, mined.images))
        write_boxes(self.outputs(run)[0], mined)
        if self.name == "label" and run.cfg.get("label_evaluator"):
            log_scores(run.cfg.label_evaluator, mined)

    def configure(self, run: Run) -> None:
        for dataset in inner_datasets(run.cfg.train_dataloader.dataset):
            dataset.update(type="PseudoBoxDataset", boxes_file=str(self.outputs(run)[0]), **_given(run))


def _mine_detections(run: Run, weights: Path, candidates: BoxSet, miner: Any) -> list[ImageBoxes]:
    """Image by image, so that only what is mined is kept."""
    cfg, places = run.copy_cfg(), defaultdict(list)
    for place, item in enumerate(run.all_items(cfg.label_dataloader.dataset)):
        places[item["img_path"]].append(place)  # Two data sets may share an image.
    model = trained_model(cfg.model, weights)

    def read(inputs: Any, samples: list[Any]) -> Iterator[dict[int, ImageBoxes]]:
        for sample in model.predict(inputs, samples):
            found = predicted_boxes(sample.to_dict())
            yield {at: instances(snapped(found, candidates.images[at]), miner) for at in places[sample.img_path]}

    results = read_images(run.label, cfg.label_dataloader, model, read, threads=True).values()
    return [image for _, image in sorted(pair for some in results for pair in some.items())]


def _given(run: Run) -> dict[str, Any]:
    return dict(given_boxes=run.cfg.given_boxes) if run.cfg.get("given_boxes") else {}


def snapped(detected: ImageBoxes, candidates: ImageBoxes) -> ImageBoxes:
    """The detector's boxes of the candidates' classes. A class that it missed keeps its best candidate."""
    shares = candidates.shares_of_best()
    rows = [candidates.rows()[(shares == 1) & ~np.isin(candidates.labels, detected.labels)]]
    if len(found := detected.rows()[np.isin(detected.labels, candidates.labels)]):
        merits = (found[:, 4, None] == candidates.labels) * shares
        boxes, support = snap_boxes(*map(torch.from_numpy, (found[:, :4], candidates.boxes, merits)))
        found[:, :4], found[:, 5] = boxes.numpy(), found[:, 5] * support.numpy()
        rows.append(found)
    return ImageBoxes.from_rows(candidates.name, np.vstack(rows), candidates.shape)


def instances(image: ImageBoxes, miner: Any) -> ImageBoxes:
    """What the miner takes of each class's boxes, best first."""
    kept = []
    for label in np.unique(image.labels):
        rows = np.flatnonzero(image.labels == label)
        boxes, scores = torch.from_numpy(image.boxes[rows]), torch.from_numpy(image.scores[rows, None])
        anchors = miner(boxes, scores, torch.zeros(1, dtype=torch.long))
        kept += rows[anchors.indices[anchors.valid].numpy()].tolist()
    kept.sort(key=lambda row: -image.scores[row])
    return ImageBoxes.from_rows(image.name, image.rows()[kept], image.shape)


def log_scores(evaluator: Any, boxes: BoxSet) -> None:
    """On this rank alone: a metric's ``evaluate`` would wait for the others."""
    for metric in Evaluator(evaluator).metrics:
        metric.dataset_meta = dict(classes=boxes.classes)
        for image in boxes.images:
            columns = dict(bboxes=image.boxes, labels=image.labels, scores=image.scores)
            found = {key: torch.from_numpy(values) for key, values in columns.items()}
            metric.process({}, [dict(file_name=image.name, ori_shape=image.shape, pred_instances=found)])
        for name, value in metric.compute_metrics(metric.results).items():
            print_log(f"{metric.prefix}/{name}: {value:.4f}", "current")
