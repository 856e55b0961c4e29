"""What a stage declares. ``StageRunner`` decides whether it runs, and on which rank."""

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

from mmwsod.datasets.pipelines import inner_datasets
from mmwsod.formats.cache import file_digest, settings_digest

STAGES = Registry("stage", scope="mmwsod")
_runner_numbers = itertools.count()


@dataclass
class Run:
    """What stages share.

    Attributes:
        recipe: The config as it was given.
        cfg: The config as the earlier stages have left it.
        work_dir: The run folder.
        loaders: The keys of the data loaders that this run will read, such as ``train_dataloader``.
        label: The current stage's place and name, for progress bars.
    """

    recipe: Config
    cfg: Config
    work_dir: Path
    loaders: tuple[str, ...]
    label: str = ""
    _items: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def datasets(self) -> Iterator[Any]:
        """The configs of the data sets behind :attr:`loaders`."""
        for key in self.loaders:
            if self.cfg.get(key):
                yield from inner_datasets(self.cfg[key].dataset)

    def items(self, dataset: Mapping[str, Any]) -> list[dict[str, Any]]:
        """A data set's items before its pipeline. Each data set is read once per run."""
        settings = {**dataset, "pipeline": []}
        if (key := settings_digest(settings)) not in self._items:
            built = DATASETS.build(settings)
            self._items[key] = [built.get_data_info(index) for index in range(len(built))]
        return self._items[key]

    def count_images(self, dataset: Mapping[str, Any]) -> int:
        return sum(len(self.items(inner)) for inner in inner_datasets(dataset))

    def data_digest(self, dataset: Mapping[str, Any]) -> str:
        """Changes with any image's content or labels."""
        as_text = functools.partial(json.dumps, sort_keys=True, default=lambda array: array.tolist())
        items = (item for inner in inner_datasets(dataset) for item in self.items(inner))
        return settings_digest([settings_digest([as_text(item), file_digest(item["img_path"])]) for item in items])

    def copy_cfg(self) -> Config:
        # Unformatted, since mmengine prints the config again for every checkpoint, and yapf takes a second.
        return Config(self.cfg.to_dict(), format_python_code=False)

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

    @abstractmethod
    def run(self, run: Run, interrupted: bool) -> None:
        """``interrupted`` says that a run with these very inputs started here and did not finish."""


class CacheStage(BaseStage):
    """A step made of independent jobs, whose results go to the shared cache. It also runs before a test."""

    @abstractmethod
    def missing(self, run: Run) -> Sequence[Any]:
        """The jobs whose results are not in the cache."""

    @abstractmethod
    def work(self, run: Run, jobs: Sequence[Any]) -> Iterator[Any]:
        """Do this rank's jobs, yielding once for each."""
