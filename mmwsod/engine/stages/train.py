"""The stage that trains the config's own model."""

import copy
import math
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import get_world_size, is_main_process
from mmengine.model import is_model_wrapper

from mmwsod.datasets.pipelines import find_steps, inner_datasets
from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import STAGES, Run, Stage
from mmwsod.formats.files import write_text
from mmwsod.models.weights import save_model

# Keys that change what is shown or tested, but not what is learnt.
_INCIDENTAL = (
    *("work_dir", "resume", "launcher", "stages", "log_level", "log_processor", "visualizer", "vis_backends"),
    *("default_hooks", "test_", "tta_", "label_", "selector", "s4od", "unlabeled_", "given_boxes"),
)


@STAGES.register_module()
class TrainStage(Stage):
    """Trains with a plain mmengine ``Runner``, in the run folder itself, and saves ``model.pth``.

    Args:
        min_images_per_epoch: A smaller data set is repeated within each epoch to reach this many, so
            that one schedule serves small and large sets.
        name: Any other name makes this a draft, which trains in a subfolder. The next one starts from its weights.
            ``teacher`` is also S4OD's teacher, and is left out when ``s4od.teacher`` names a trained one.
        cfg_options: Settings for this stage alone, such as ``{'optim_wrapper.optimizer.lr': 0.002}``.
    """

    name = "train"

    def __init__(
        self, min_images_per_epoch: int = 0, name: str = "train", cfg_options: dict[str, Any] | None = None
    ) -> None:
        self.name = name
        self.min_images_per_epoch = min_images_per_epoch
        self.cfg_options = cfg_options or {}

    def applies(self, run: Run) -> bool:
        return self.name != "teacher" or not (run.cfg.get("s4od") or {}).get("teacher")

    def folder(self, run: Run) -> Path:
        return run.work_dir if self.name == "train" else run.work_dir / self.name

    def dataset(self, run: Run, cfg: Config) -> Any:
        return cfg.train_dataloader.dataset

    def training_cfg(self, run: Run) -> Config:
        cfg = run.copy_cfg()
        cfg.merge_from_dict(copy.deepcopy(dict(self.cfg_options)))
        if self.name != "train" and cfg.get("resume"):  # A draft resumes by itself, from its own checkpoints.
            cfg.update(resume=False, load_from=None)
        cfg.train_dataloader.dataset = dataset = self.dataset(run, cfg)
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

    def run(self, run: Run, interrupted: bool) -> None:
        cfg, pointer = self.training_cfg(run), self.folder(run) / "last_checkpoint"
        if not cfg.get("resume"):
            if interrupted and pointer.is_file():
                cfg.resume, cfg.load_from = True, None
            elif is_main_process():
                pointer.unlink(missing_ok=True)  # It leads to a checkpoint of other settings.
        runner = run.build_runner(cfg, self.name, self.folder(run))
        model = runner.train()
        if is_main_process():
            classes = runner.train_dataloader.dataset.metainfo["classes"]
            save_model(self.outputs(run)[0], model.module if is_model_wrapper(model) else model, classes)

    def configure(self, run: Run) -> None:
        run.weights = self.outputs(run)[0]
        if self.name == "teacher":
            run.update_s4od(teacher=str(run.weights))
        if self.name != "train" and run.cfg.get("resume") and run.cfg.get("load_from"):
            return  # The checkpoint that was named is the last training's.
        if (
            self.name == "train" and is_main_process()
        ):  # Beside the weights that it describes, so that the folder can detect.
            write_text(run.work_dir / run_folder.CONFIG, run_folder.config_text(run.recipe))
        run.cfg.update(load_from=str(run.weights), resume=False)
