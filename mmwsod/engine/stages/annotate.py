"""The stage that boxes every tag by negative mining."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import dist

from mmwsod.datasets.items import Items
from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import STAGES, Run, Stage
from mmwsod.engine.stages.mine import log_scores
from mmwsod.engine.stages.reading import read_images
from mmwsod.engine.stages.references import build_miner, loader_of, tagged_items
from mmwsod.errors import UserError
from mmwsod.formats.coco import to_coco
from mmwsod.formats.files import write_json
from mmwsod.formats.labels import ABSENT, PRESENT, BoxSet, ImageBoxes
from mmwsod.models.annotators.mi_svm import refine_picks
from mmwsod.models.annotators.negative_miner import References, Shortlist
from mmwsod.progress import say

ANNOTATED = "mmwsod_annotated"
_SHORTLIST = 20


@STAGES.register_module()
class AnnotateStage(Stage):
    """Writes ``boxes.json``, with one box for each tag, and has ``label_evaluator`` score it. Nothing is trained.

    Each annotation also has its ``nearest_negative``: an image without the tag, and the most similar box there.

    Args:
        max_reference_rows: Every image is compared with this many regions or boxes, of a fixed sample of images.
            Time and memory grow with it.
        svm_rounds: Above 0, MI-SVM picks again among each tag's 20 best boxes. That does learn from the tags.
    """

    name = "annotate"

    def __init__(self, max_reference_rows: int = 48_000, svm_rounds: int = 0) -> None:
        self.max_reference_rows = max_reference_rows
        self.svm_rounds = svm_rounds

    def declare(self, run: Run) -> None:
        tags = np.stack([item["tags"] for item in tagged_items(run)])
        for name, column in zip(run.classes(), tags.T, strict=True):
            if (column == PRESENT).any() and not (column == ABSENT).any():
                raise UserError(
                    f"No image is without {name!r}, so negative mining has nothing to compare it with."
                )
            if (column == PRESENT).sum() == 1:
                say(f"Warning: only one image has {name!r}, so its box comes from the negatives alone.")

    def inputs(self, run: Run) -> Any:
        loader = run.cfg.train_dataloader
        return vars(self), run.cfg.model, loader, run.data_digest(loader.dataset)

    def outputs(self, run: Run) -> list[Path]:
        return [run.work_dir / run_folder.BOXES]

    def run(self, run: Run, interrupted: bool) -> None:
        (model, references), items = build_miner(run, self.max_reference_rows), tagged_items(run)
        tagged = loader_of(run, [place for place, item in enumerate(items) if (item["tags"] == PRESENT).any()])
        length = _SHORTLIST if self.svm_rounds else 1
        found = read_images(
            run.label, tagged, model, partial(model.shortlists, references=references, length=length)
        )
        if not dist.is_main_process():
            return
        lists = [found.get(item["img_path"], []) for item in items]
        picks = iter(self._picks([one for its in lists for one in its], references))
        images = []
        for item, its in zip(items, lists, strict=True):
            rows = [
                [*one.boxes[pick], one.label, one.scores[pick], 0] for one, pick in zip(its, picks, strict=False)
            ]
            images.append(ImageBoxes.from_rows(item["file_name"], rows, (item["height"], item["width"])))
        lowest = float(np.floor(min(image.scores.min(initial=0) for image in images)))  # So that all are exported.
        boxes = BoxSet(list(run.classes()), images, dict.fromkeys(run.classes(), lowest))
        write_json(self.outputs(run)[0], _with_evidence(to_coco(boxes), lists, references, items))
        if run.cfg.get("label_evaluator"):
            log_scores(run.cfg.label_evaluator, boxes)

    def _picks(self, lists: list[Shortlist], references: References) -> np.ndarray:
        picks, labels = np.zeros(len(lists), int), np.array([one.label for one in lists])
        for label in np.unique(labels) if self.svm_rounds else ():
            its = [lists[place] for place in np.flatnonzero(labels == label)]
            features = [one.features for one in its if one.features is not None]
            negatives = references.rows[references.tags[:, label] == ABSENT].cpu()
            picks[labels == label] = refine_picks(
                features, [one.scores for one in its], negatives, self.svm_rounds
            )
        return picks


def _with_evidence(
    coco: dict[str, Any], lists: list[list[Shortlist]], references: References, items: Items
) -> dict[str, Any]:
    names, paths = {item["img_path"]: item["file_name"] for item in items}, list(references.places)
    for annotation, (image, row) in zip(
        coco["annotations"], (one.negative for its in lists for one in its), strict=True
    ):
        x1, y1, x2, y2 = references.boxes[image, row].tolist()
        bbox = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
        annotation["nearest_negative"] = dict(file_name=names[paths[image]], bbox=bbox)
    coco["info"][ANNOTATED] = 1
    return coco
