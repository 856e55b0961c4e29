"""The stage that writes boxes for the training images."""

from pathlib import Path
from typing import Any

from mmwsod.datasets.pipelines import find_steps, inner_datasets, prediction_pipeline
from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import STAGES, Run, Stage


def declare_label_loader(run: Run) -> None:
    """Add ``label_dataloader``: the training images, with their tags, through the test pipeline."""
    datasets = []
    for dataset in inner_datasets(run.cfg.train_dataloader.dataset):
        pipeline = prediction_pipeline(run.cfg)
        loaders = (find_steps(steps, "LoadRegionProposals") for steps in (pipeline, dataset.pipeline))
        for step, in_training in zip(*loaders, strict=False):
            step["source"] = in_training["source"]  # The test set's file would not have these images.
        datasets.append({**dataset, "pipeline": pipeline, "test_mode": True})
    run.declare_loader("label_dataloader", datasets)


def _weights(run: Run) -> str | None:
    return run.cfg.get("load_from") if run.weights is None else str(run.weights)


def label_inputs(run: Run) -> Any:
    """What decides the latest model's boxes for ``label_dataloader``."""
    cfg = run.cfg
    settings = cfg.model, _weights(run), cfg.label_dataloader, cfg.get("label_evaluator")
    return settings, run.data_digest(cfg.label_dataloader.dataset)


@STAGES.register_module()
class LabelStage(Stage):
    """Runs the trained model on the training images, with their tags, and writes ``boxes.json``.

    The images go through the test pipeline. ``label_evaluator``, if the config has one, scores the boxes.
    """

    name = "label"

    def declare(self, run: Run) -> None:
        declare_label_loader(run)

    def inputs(self, run: Run) -> Any:
        return label_inputs(run)

    def outputs(self, run: Run) -> list[Path]:
        return [run.work_dir / run_folder.BOXES]

    def run(self, run: Run, interrupted: bool) -> None:
        cfg = run.copy_cfg()
        writer = dict(type="BoxesWriter", path=str(self.outputs(run)[0]))
        cfg.test_evaluator = [writer, *filter(None, [cfg.get("label_evaluator")])]
        cfg.update(test_dataloader=cfg.label_dataloader, test_cfg=dict(type="TestLoop"))
        cfg.update(load_from=_weights(run), resume=False)
        run.build_runner(cfg, self.name, run.work_dir / self.name).test()
