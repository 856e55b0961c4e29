"""The stage that chooses each class's score threshold from the tags."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import dist

from mmwsod.datasets.items import Items
from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import STAGES, Run, Stage
from mmwsod.engine.stages.label import declare_label_loader, label_inputs
from mmwsod.engine.stages.reading import read_images, trained_model
from mmwsod.engine.stages.references import sample_references
from mmwsod.errors import UserError
from mmwsod.evaluation.tag_checks import choose_thresholds, tag_counts
from mmwsod.formats import checks
from mmwsod.formats.labels import PRESENT

_MAPS_PER_CLASS = 3


@STAGES.register_module()
class CheckStage(Stage):
    """Writes ``checks.json``, for ``detect``, ``export`` and the report. ``fit`` adds it to every recipe.

    Precision and recall are those of a draft on the images that it held out, if one did.

    Args:
        max_images: The thresholds are chosen on a sample of this many training images.
    """

    name = "check"

    def __init__(self, max_images: int = 1000) -> None:
        self.max_images = max_images

    def declare(self, run: Run) -> None:
        declare_label_loader(run)
        if "datasets" in run.cfg.label_dataloader.dataset or "tags" not in self._items(run)[0]:
            raise UserError("CheckStage needs one TagDataset as train_dataloader.dataset.")

    def _items(self, run: Run) -> Items:
        return run.items(run.cfg.label_dataloader.dataset)

    def inputs(self, run: Run) -> Any:
        return self.max_images, label_inputs(run), run.held_out, run_folder.min_score(run.cfg)

    def outputs(self, run: Run) -> list[Path]:
        return [run.work_dir / checks.FILE_NAME]

    def run(self, run: Run, interrupted: bool) -> None:
        items, usual, classes = self._items(run), run_folder.min_score(run.cfg), run.classes()
        tags = np.stack([item["tags"] for item in items])
        sample = np.array(sample_references(tags, self.max_images))
        pictured = [sample[tags[sample, label] == PRESENT][:_MAPS_PER_CLASS] for label in range(len(classes))]
        scores, maps = self._predict(run, run.work_dir / run_folder.MODEL, sample, np.concatenate(pictured))
        thresholds = choose_thresholds(scores, tags[sample], usual)
        counts, unseen = tag_counts(scores, tags[sample], thresholds), np.zeros(len(sample), bool)
        if run.held_out:
            draft, ids = run.held_out
            held = np.flatnonzero(np.isin([item["img_id"] for item in items], ids))
            unseen = np.isin(places := np.union1d(sample, held), held)
            drafts = self._predict(run, draft, places)[0]
            its_thresholds = choose_thresholds(drafts[~unseen], tags[places[~unseen]], usual)
            counts = tag_counts(drafts[unseen], tags[places[unseen]], its_thresholds)
        shown = [
            dict(label=label, name=items[place]["file_name"], rows=maps[place][label].tolist())
            for label, places in enumerate(pictured)
            for place in places
            if maps[place]
        ]
        by_class = (dict(zip(classes, values.tolist(), strict=True)) for values in (thresholds.round(3), counts))
        if dist.is_main_process():
            found = checks.Checks(
                next(by_class), next(by_class), int(unseen.sum()) or len(sample), bool(run.held_out), shown
            )
            found.write(run.work_dir / run_folder.MODEL)

    def _predict(
        self, run: Run, weights: Path, places: np.ndarray, pictured: Iterable[int] = ()
    ) -> tuple[np.ndarray, dict[int, dict[int, np.ndarray]]]:
        """Each image's best score for each class, without its tags, and the ``pictured`` ones' class maps."""
        model, items = trained_model(run.copy_cfg().model, weights), self._items(run)
        loader = run.copy_cfg().label_dataloader
        loader.dataset.indices = [items[place]["img_id"] for place in places]
        paths = {items[place]["img_path"] for place in pictured}

        def read(inputs: Any, samples: list[Any]) -> Any:
            wanted = hasattr(model, "class_maps") and any(sample.img_path in paths for sample in samples)
            maps = model.class_maps(inputs, samples) if wanted else None
            tags = [sample.pop("gt_tags", None) for sample in samples]
            for index, sample in enumerate(model.predict(inputs, samples)):
                found = sample.pred_instances.cpu()
                best = torch.zeros(len(run.classes())).scatter_reduce(
                    0, found.labels, found.scores.float(), "amax"
                )
                its_maps = (
                    zip(tags[index].label.tolist(), (99 * maps[index]).byte().cpu().numpy(), strict=True)
                    if maps
                    else ()
                )
                yield best.numpy(), dict(its_maps)

        found = read_images(run.label, loader, model, read, threads=True)
        scores, maps = zip(*(found[items[place]["img_path"]] for place in places), strict=True)
        return np.stack(scores), dict(zip(places.tolist(), maps, strict=True))
