"""The stage that writes boxes for the training images."""

import copy
from pathlib import Path
from typing import Any

from mmwsod.datasets.pipelines import find_steps, inner_datasets, prediction_pipeline
from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import STAGES, Run, Stage


@STAGES.register_module()
class LabelStage(Stage):
    """Runs the trained model on the training images, with their tags, and writes ``boxes.json``.

    The images go through the test pipeline. ``label_evaluator``, if the config has one, scores the boxes.
    """

    name = "label"

    def declare(self, run: Run) -> None:
        datasets = []
        for dataset in inner_datasets(run.cfg.train_dataloader.dataset):
            pipeline = prediction_pipeline(run.cfg)
            loaders = (find_steps(steps, "LoadRegionProposals") for steps in (pipeline, dataset.pipeline))
            for step, in_training in zip(*loaders, strict=False):
                step["source"] = in_training["source"]  # The test set's file would not have these images.
            datasets.append({**dataset, "pipeline": pipeline, "test_mode": True})
        dataset = datasets[0] if len(datasets) == 1 else dict(type="ConcatDataset", datasets=datasets)
        run.cfg.label_dataloader = copy.deepcopy({**run.cfg.test_dataloader, "dataset": dataset})
        run.loaders += ("label_dataloader",)

    def inputs(self, run: Run) -> Any:
        cfg = run.cfg
        settings = cfg.model, cfg.load_from, cfg.label_dataloader, cfg.get("label_evaluator")
        return settings, run.data_digest(cfg.label_dataloader.dataset)

    def outputs(self, run: Run) -> list[Path]:
        return [run.work_dir / run_folder.BOXES]

    def run(self, run: Run, interrupted: bool) -> None:
        cfg = run.copy_cfg()
        writer = dict(type="BoxesWriter", path=str(self.outputs(run)[0]))
        cfg.test_evaluator = [writer, *filter(None, [cfg.get("label_evaluator")])]
        cfg.update(test_dataloader=cfg.label_dataloader, test_cfg=dict(type="TestLoop"))
        run.build_runner(cfg, self.name, run.work_dir / self.name).test()
