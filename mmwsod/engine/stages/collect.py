"""The stage that writes boxes for training images of every kind."""

from pathlib import Path
from typing import Any

from mmengine import dist

from mmwsod.datasets.items import boxes_of
from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import STAGES, Run, Stage
from mmwsod.engine.stages.pool import build_teacher, declare_pool_loader, teacher_inputs
from mmwsod.engine.stages.pseudo_boxes import label_pool
from mmwsod.formats.coco import write_boxes
from mmwsod.formats.labels import BoxSet


@STAGES.register_module()
class CollectStage(Stage):
    """Writes ``boxes.json``: the labelled images' boxes, given or mined, and the trained model's for the pool.

    Those of the pool are the ones above ``test_min_score``, and its images are named by their whole paths.
    """

    name = "label"

    def declare(self, run: Run) -> None:
        if run.cfg.get("unlabeled_dataset"):
            declare_pool_loader(run)

    def inputs(self, run: Run) -> Any:
        pool = run.cfg.get("unlabeled_dataset") and teacher_inputs(run, run.cfg.unlabeled_dataloader)
        return run.data_digest(run.cfg.train_dataloader.dataset), pool, run.weights, run_folder.min_score(run.cfg)

    def outputs(self, run: Run) -> list[Path]:
        return [run.work_dir / run_folder.BOXES]

    def run(self, run: Run, interrupted: bool) -> None:
        items = {item["img_path"]: item for item in run.all_items(run.cfg.train_dataloader.dataset)}
        images = list(map(boxes_of, items.values()))
        if run.cfg.get("unlabeled_dataset"):
            rule = dict(variant="sod", score_thr=run_folder.min_score(run.cfg), selective_net=None)
            images += label_pool(run, build_teacher(run, teacher=str(run.weights), **rule))[0]
        if dist.is_main_process():
            write_boxes(self.outputs(run)[0], BoxSet(list(run.classes()), images))
