"""The stage that draws what a self-organizing memory has learnt."""

from pathlib import Path
from typing import Any

import torch
from mmengine import dist

from mmwsod.engine.stages.base import STAGES, Run, Stage
from mmwsod.engine.stages.reading import read_images, trained_model
from mmwsod.errors import UserError
from mmwsod.models.samples import to_original
from mmwsod.ops.memory import slot_scores
from mmwsod.visualization import memory as pictures
from mmwsod.visualization.sheets import Tile

_NEAREST = 5


@STAGES.register_module()
class MemoryPicturesStage(Stage):
    """Draws each slot's d-scores, each class's r-scores, and the RoIs that are nearest to some slots.

    It reads the weights of the ``TrainStage`` before it, or else ``load_from``.

    Args:
        slots: Whose RoIs to show. By default, the eight that have won most bags and the four most mixed.
    """

    name = "pictures"

    def __init__(self, slots: list[int] | None = None) -> None:
        self.slots = slots

    def inputs(self, run: Run) -> Any:
        return self.slots, run.cfg.get("load_from"), run.data_digest(run.cfg.train_dataloader.dataset)

    def outputs(self, run: Run) -> list[Path]:
        return [run.work_dir / self.name / name for name in ("d-scores.png", "r-scores.png", "slots.jpg")]

    def run(self, run: Run, interrupted: bool) -> None:
        if not (path := run.cfg.get("load_from")):
            raise UserError("MemoryPicturesStage needs a TrainStage before it, or a checkpoint in load_from.")
        model = trained_model(run.copy_cfg().model, path)
        counts = model.memory.counts.cpu()
        d_scores, r_scores = slot_scores(counts)
        mixed = d_scores.amax(0).masked_fill(counts.sum(0) < counts.sum(0).median(), 2).argsort()
        slots = self.slots or list(
            dict.fromkeys([*counts.sum(0).argsort(descending=True)[:8].tolist(), *mixed[:4].tolist()])
        )

        def nearest_rois(inputs: Any, samples: list[Any]) -> Any:
            for features, areas, boxes, sample in zip(*model.rois(inputs, samples), samples, strict=True):
                cosines, rows = (model.memory.keys[slots] @ features[areas > 0].T).max(1)
                caption = f"{run.classes()[int(sample.gt_tags.label)]}\n{Path(sample.img_path).name}"
                yield cosines.cpu(), to_original(boxes[areas > 0][rows], sample).tolist(), caption

        loader = dict(run.copy_cfg().train_dataloader, sampler=dict(type="DefaultSampler", shuffle=False))
        found = read_images(run.label, loader, model, nearest_rois)
        if not dist.is_main_process():
            return
        paths, cosines = list(found), torch.stack([one[0] for one in found.values()], 1)
        best = [[paths[image] for image in row] for row in cosines.topk(min(_NEAREST, len(paths))).indices]
        tiles = {
            slot: [Tile(path, found[path][1][at], found[path][2], crop=True) for path in best[at]]
            for at, slot in enumerate(slots)
        }
        pies, bars, sheet = self.outputs(run)
        pictures.save_pies(pies, d_scores.numpy(), run.classes())
        pictures.save_bars(bars, r_scores.numpy(), run.classes())
        pictures.save_slots(sheet, tiles, d_scores.numpy(), r_scores.numpy(), run.classes())
