"""The stage that trains the config's own model."""

import copy
import math
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config
from mmengine.dist import get_world_size, is_main_process
from mmengine.model import is_model_wrapper

from mmwsod.datasets.pipelines import find_steps, inner_datasets, type_name
from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import STAGES, Run, Stage
from mmwsod.errors import UserError
from mmwsod.formats.files import write_text
from mmwsod.models.weights import save_model

# Keys that change what is shown or tested, but not what is learnt.
_INCIDENTAL = (
    *("work_dir", "resume", "launcher", "stages", "log_level", "log_processor", "visualizer", "vis_backends"),
    *("default_hooks", "test_", "tta_", "label_", "selector", "s4od", "unlabeled_", "given_boxes"),
)
_POINTER = "last_checkpoint"
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 10, 300


@STAGES.register_module()
class TrainStage(Stage):
    """Trains with a plain mmengine ``Runner``, in the run folder itself, and saves ``model.pth``.

    Args:
        min_images_per_epoch: A smaller data set is repeated within each epoch to reach this many, so
            that one schedule serves small and large sets.
        name: Any other name makes this a draft, which trains in a subfolder. The next one starts from its weights.
            ``teacher`` is also S4OD's teacher, and is left out when ``s4od.teacher`` names a trained one.
        cfg_options: Settings for this stage alone, such as ``{'optim_wrapper.optimizer.lr': 0.002}``.
        hold_out: A draft leaves out this share of a ``TagDataset``, and at most 300 images, for ``CheckStage`` to
            measure it on. With fewer than 10 such images it leaves out none.
    """

    name = "train"
    hold_out = 0.0

    def __init__(
        self,
        min_images_per_epoch: int = 0,
        name: str = "train",
        cfg_options: dict[str, Any] | None = None,
        hold_out: float = 0,
    ) -> None:
        if hold_out and (name == "train" or not 0 < hold_out < 1):
            raise UserError(
                "TrainStage's hold_out must be a share below 1, and is only for a draft, which has a name."
            )
        self.hold_out = hold_out
        self.name = name
        self.min_images_per_epoch = min_images_per_epoch
        self.cfg_options = cfg_options or {}

    def applies(self, run: Run) -> bool:
        return self.name != "teacher" or not (run.cfg.get("s4od") or {}).get("teacher")

    def folder(self, run: Run) -> Path:
        return run.work_dir if self.name == "train" else run.work_dir / self.name

    def dataset(self, run: Run, cfg: Config) -> Any:
        dataset = cfg.train_dataloader.dataset
        if held := set(self._held_out(run)):
            return {
                **dataset,
                "indices": [item["img_id"] for item in run.items(dataset) if item["img_id"] not in held],
            }
        return dataset

    def _held_out(self, run: Run) -> list[int]:
        if not self.hold_out or type_name(dataset := run.cfg.train_dataloader.dataset) not in (
            "TagDataset",
            "PseudoBoxDataset",
        ):
            return []
        ids = [item["img_id"] for item in run.items(dataset)]
        count = min(round(self.hold_out * len(ids)), _MOST_HELD_OUT)
        return (
            sorted(np.random.default_rng(1).permutation(ids)[:count].tolist()) if count >= _FEWEST_HELD_OUT else []
        )

    def training_cfg(self, run: Run) -> Config:
        cfg = run.copy_cfg()
        cfg.merge_from_dict(copy.deepcopy(dict(self.cfg_options)))
        if self.name != "train" and cfg.get("resume"):  # A draft resumes by itself, from its own checkpoints.
            cfg.update(resume=False, load_from=None)
        cfg.train_dataloader.dataset = self.dataset(run, cfg)
        dataset = cfg.train_dataloader.dataset
        if (times := math.ceil(self.min_images_per_epoch / run.count_images(dataset))) > 1:
            cfg.train_dataloader.dataset = dict(type="RepeatDataset", times=times, dataset=dataset)
        return cfg

    def inputs(self, run: Run) -> Any:
        cfg = self.training_cfg(run)
        cfg.model.pop("test_cfg", None)
        dataset = cfg.train_dataloader.dataset
        steps = (
            step for inner in inner_datasets(dataset) for step in find_steps(inner.pipeline, "LoadRegionProposals")
        )
        proposal_files = [sorted(Path(step.source.path).rglob("*")) for step in steps if "path" in step.source]
        settings = {key: value for key, value in cfg.items() if not key.startswith(_INCIDENTAL)}
        return settings, run.data_digest(dataset), proposal_files, get_world_size()

    def outputs(self, run: Run) -> list[Path]:
        return [self.folder(run) / run_folder.MODEL]

    def forget(self, run: Run) -> None:
        if not self.training_cfg(run).get("resume"):
            (self.folder(run) / _POINTER).unlink(missing_ok=True)

    def last_checkpoint(self, run: Run) -> str | None:
        """mmengine names it only once it is whole, but by a path that is stale if the run folder has moved."""
        pointer = self.folder(run) / _POINTER
        named = Path(pointer.read_text().strip() if pointer.is_file() else "")
        return next((str(path) for path in (self.folder(run) / named.name, named) if path.is_file()), None)

    def run(self, run: Run, interrupted: bool) -> None:
        cfg = self.training_cfg(run)
        if interrupted and not cfg.get("resume") and (checkpoint := self.last_checkpoint(run)):
            cfg.resume, cfg.load_from = True, checkpoint
        cfg.default_hooks = {**cfg.get("default_hooks", {}), "reseed": dict(type="ReseedHook")}
        runner = run.build_runner(cfg, self.name, self.folder(run))
        model = runner.train()
        if is_main_process():
            classes = runner.train_dataloader.dataset.metainfo["classes"]
            save_model(self.outputs(run)[0], model.module if is_model_wrapper(model) else model, classes)

    def configure(self, run: Run) -> None:
        run.weights = self.outputs(run)[0]
        if held := self._held_out(run):
            run.held_out = run.weights, held
        if self.name == "teacher":
            run.update_s4od(teacher=str(run.weights))
        if self.name != "train" and run.cfg.get("resume") and run.cfg.get("load_from"):
            return  # The checkpoint that was named is the last training's.
        if (
            self.name == "train" and is_main_process()
        ):  # Beside the weights that it describes, so that the folder can detect.
            write_text(run.work_dir / run_folder.CONFIG, run_folder.config_text(run.recipe))
        run.cfg.update(load_from=str(run.weights), resume=False)
