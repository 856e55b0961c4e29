"""What a stage declares. ``StageRunner`` decides whether it runs, and on which rank."""

import copy
import functools
import itertools
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS
from mmengine import Config, Registry
from mmengine.runner import Runner

from mmwsod.datasets.items import Items
from mmwsod.datasets.pipelines import inner_datasets, joined_datasets
from mmwsod.formats.cache import file_digest, settings_digest

STAGES = Registry("stage", scope="mmwsod")
_runner_numbers = itertools.count()
_REMEMBERED_DATASETS = 2

# Keys that say how any training runs, and not what it trains.
RUNTIME_KEYS = (
    *("default_scope", "default_hooks", "env_cfg", "launcher", "log_level", "model_wrapper_cfg"),
    *("randomness", "visualizer"),
)


@dataclass
class Run:
    """What stages share.

    Attributes:
        recipe: The config as it was given.
        cfg: The config as the earlier stages have left it.
        work_dir: The run folder.
        loaders: The keys of the data loaders that this run will read, such as ``train_dataloader``.
        label: The current stage's place and name, for progress bars.
        candidates: The boxes file that ``SelectStage`` left.
        weights: What the latest training of the config's own model saved.
        pseudo_boxes: The boxes file that ``PseudoBoxStage`` left.
        held_out: A draft's weights, and the ids of the training images that it did not see.
    """

    recipe: Config
    cfg: Config
    work_dir: Path
    loaders: tuple[str, ...]
    label: str = ""
    candidates: Path | None = None
    weights: Path | None = None
    pseudo_boxes: Path | None = None
    held_out: tuple[Path, list[int]] | None = None
    _read: dict[str, Items] = field(default_factory=dict)

    def declare_loader(self, key: str, datasets: list[Any]) -> None:
        """Add a loader like the test set's, unless it is there."""
        if key not in self.loaders:
            self.cfg[key] = copy.deepcopy({**self.cfg.test_dataloader, "dataset": joined_datasets(datasets)})
            self.loaders += (key,)

    def datasets(self) -> Iterator[Any]:
        """The configs of the data sets behind :attr:`loaders`."""
        for key in self.loaders:
            if self.cfg.get(key):
                yield from inner_datasets(self.cfg[key].dataset)

    def items(self, dataset: Mapping[str, Any]) -> Items:
        """The latest few data sets are remembered."""
        settings = {**dataset, "pipeline": []}
        if (found := self._read.pop(key := settings_digest(settings), None)) is None:
            if len(self._read) == _REMEMBERED_DATASETS:
                del self._read[next(iter(self._read))]
            found = Items(DATASETS.build(settings))
        return self._read.setdefault(key, found)

    def metainfo(self) -> dict[str, Any]:
        """That of the training set."""
        return self.items(inner_datasets(self.cfg.train_dataloader.dataset)[0]).metainfo

    def classes(self) -> tuple[str, ...]:
        return tuple(self.metainfo()["classes"])

    def all_items(self, dataset: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """The items of every data set inside a wrapper."""
        return itertools.chain.from_iterable(map(self.items, inner_datasets(dataset)))

    def count_images(self, dataset: Mapping[str, Any]) -> int:
        return sum(len(self.items(inner)) for inner in inner_datasets(dataset))

    def data_digest(self, dataset: Mapping[str, Any]) -> str:
        """Changes with any image's content or labels."""
        as_text = functools.partial(json.dumps, sort_keys=True, default=lambda array: array.tolist())
        items = self.all_items(dataset)
        return settings_digest([settings_digest([as_text(item), file_digest(item["img_path"])]) for item in items])

    def update_s4od(self, **settings: Any) -> None:
        self.cfg.s4od = {**(self.cfg.get("s4od") or {}), **settings}

    def copy_cfg(self) -> Config:
        """To edit or to build from: mmdet's detectors write into the config that they are given."""
        # Unformatted, since mmengine prints the config again for every checkpoint, and yapf takes a second.
        return Config(self.cfg.to_dict(), format_python_code=False)

    def precision(self) -> dict[str, Any]:
        """The part of ``optim_wrapper`` that ``--amp`` sets."""
        return {key: value for key, value in self.cfg.optim_wrapper.items() if key in ("type", "loss_scale")}

    def build_runner(self, cfg: Config, name: str, work_dir: Path) -> Runner:
        """A plain mmengine runner for one stage."""
        settings = cfg.to_dict() | dict(work_dir=str(work_dir))
        for key in ("runner_type", "stages"):
            settings.pop(key, None)
        # mmengine shares loggers and visualizers by name, and each stage needs its own.
        settings["experiment_name"] = unique = f"{name}{next(_runner_numbers)}"
        if settings.get("visualizer"):
            settings["visualizer"]["name"] = unique
        if settings.get("log_level") == "WARNING":
            settings["default_hooks"] = {
                **settings.get("default_hooks", {}),
                "progress": dict(type="ProgressHook", label=self.label),
            }
        # The file name is where the runner leaves its copy of this config.
        return Runner.from_cfg(
            Config(settings, cfg_text=" ", filename=f"{name}_stage.py", format_python_code=False)
        )


class BaseStage(ABC):
    name: str

    def applies(self, run: Run) -> bool:
        """Whether the config has any use for this stage."""
        return True

    def declare(self, run: Run) -> None:  # noqa: B027
        """Before any stage runs: add this stage's own data to ``run.loaders``, for the caches to cover."""

    def configure(self, run: Run) -> None:  # noqa: B027
        """Edit ``run.cfg`` so that later stages use this one's results. Called even if it was skipped."""


class Stage(BaseStage):
    """A step that all ranks take together. It is skipped if its inputs are unchanged and its outputs exist."""

    @abstractmethod
    def inputs(self, run: Run) -> Any:
        """JSON-like settings that decide the outputs. A path among them stands for the file's content too."""

    @abstractmethod
    def outputs(self, run: Run) -> list[Path]: ...

    def forget(self, run: Run) -> None:
        """Before a run that is not a continuation: drop what an earlier one left to go on from."""

    @abstractmethod
    def run(self, run: Run, interrupted: bool) -> None:
        """``interrupted`` says that a run with these very inputs started here and did not finish."""


class NestingStage(BaseStage):
    """A step that is a recipe of its own, run in the subfolder ``name``. Only its stages are skipped."""

    @abstractmethod
    def inner_recipe(self, run: Run) -> Config | None:
        """A config with ``stages``, or None if there turns out to be nothing to run."""


class CacheStage(BaseStage):
    """A step made of independent jobs, whose results go to the shared cache. It also runs before a test."""

    @abstractmethod
    def missing(self, run: Run) -> Sequence[Any]:
        """The jobs whose results are not in the cache."""

    def bytes_needed(self, run: Run) -> int:
        """About how much the missing jobs will add to the cache."""
        return 0

    @abstractmethod
    def work(self, run: Run, jobs: Sequence[Any]) -> Iterator[Any]:
        """Do this rank's jobs, yielding once for each."""
