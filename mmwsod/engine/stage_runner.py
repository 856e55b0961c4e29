"""The runner that takes a config through its ``stages``."""

import inspect
import time
from pathlib import Path
from typing import Any

from mmdet.registry import RUNNERS
from mmengine import Config, DefaultScope, dist

from mmwsod.compat.cpu_ranks import join_cpu_ranks
from mmwsod.device import current_device
from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import STAGES, BaseStage, CacheStage, NestingStage, Run, Stage
from mmwsod.errors import UserError
from mmwsod.formats.cache import settings_digest, with_file_digests
from mmwsod.formats.cache_space import make_room
from mmwsod.formats.files import read_json, write_json
from mmwsod.memory import release_freed_memory, reuse_freed_memory
from mmwsod.progress import progress_bar, say

_CLOCK_SLACK = 2  # Seconds. File systems round times.
_LONG_STAGE = 10  # Seconds. After a shorter one, freeing memory is not worth its third of a second.


@RUNNERS.register_module()
class StageRunner:
    """Chosen by ``runner_type = 'mmwsod.StageRunner'``. A rerun does only what is unfinished or changed."""

    def __init__(self, cfg: Config, outer_label: str = "") -> None:
        if not cfg.get("stages"):
            raise UserError("runner_type is StageRunner, but the config has no stages.")
        self.cfg = cfg
        self.outer_label = outer_label
        self.work_dir = Path(cfg.work_dir).absolute()
        self.stages = [_build_stage(**stage) for stage in cfg.stages]
        names = [stage.name for stage in self.stages if isinstance(stage, Stage)]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UserError(f"Two stages are called {repeated[0]!r}. Give one of them another name.")

    @classmethod
    def from_cfg(cls, cfg: Config) -> "StageRunner":
        return cls(cfg)

    def train(self) -> None:
        with DefaultScope.overwrite_default_scope(self.cfg.get("default_scope", "mmdet")):
            run = self._start("train_dataloader", "val_dataloader")
            stages = [stage for stage in self.stages if stage.applies(run)]
            for stage in stages:
                stage.declare(run)
            caching = [stage for stage in stages if isinstance(stage, CacheStage)]
            for number, stage in enumerate(stages, 1):
                place = f"{self.outer_label}:" if self.outer_label else f"[{number}/{len(stages)}]"
                run.label = f"{place} {stage.name}"
                if caching and stage is caching[0]:  # Not sooner, since a stage before may choose the resolution.
                    _check_room(caching, run)
                self._take(stage, run)

    def test(self) -> dict[str, Any]:
        """Test the checkpoint ``load_from``, after filling the caches for the test set."""
        with DefaultScope.overwrite_default_scope(self.cfg.get("default_scope", "mmdet")):
            run = self._start("test_dataloader")
            caching = [stage for stage in self.stages if isinstance(stage, CacheStage) and stage.applies(run)]
            _check_room(caching, run)
            for stage in caching:
                run.label = stage.name
                self._take(stage, run)
            run.label = "test"
            return run.build_runner(run.cfg, "test", self.work_dir).test()

    def _start(self, *loaders: str) -> Run:
        cfg = Config(self.cfg.to_dict())
        reuse_freed_memory()
        current_device()  # Settles mmengine's choice.
        join_cpu_ranks(cfg)
        if cfg.get("launcher", "none") != "none" and not dist.is_distributed():
            dist.init_dist(cfg.launcher, **cfg.get("env_cfg", {}).get("dist_cfg", {}))
        return Run(self.cfg, cfg, self.work_dir, loaders)

    def _take(self, stage: BaseStage, run: Run) -> None:
        start = time.monotonic()
        if isinstance(stage, CacheStage):
            _fill_cache(stage, run)
        elif isinstance(stage, NestingStage):
            if (recipe := stage.inner_recipe(run)) is not None:
                recipe.work_dir = str(self.work_dir / stage.name)
                StageRunner(recipe, run.label).train()
        elif isinstance(stage, Stage):
            self._run_unless_done(stage, run)
        dist.barrier()
        if time.monotonic() - start > _LONG_STAGE:
            release_freed_memory()
        stage.configure(run)

    def _run_unless_done(self, stage: Stage, run: Run) -> None:
        path = self.work_dir / run_folder.STAGE_RECORDS
        records = read_json(path) if path.is_file() else {}
        fingerprint = settings_digest(with_file_digests(stage.inputs(run)))
        unchanged = records.get(stage.name, {}).get("inputs") == fingerprint
        finished = unchanged and records[stage.name]["finished"]
        done = finished and all(output.exists() for output in stage.outputs(run))
        dist.barrier()  # Every rank has looked before the first one writes.
        if done:
            say(f"{run.label}: already done")
            return
        if not (interrupted := unchanged and not finished) and dist.is_main_process():
            stage.forget(run)
        self._record(path, records | {stage.name: dict(inputs=fingerprint, finished=False)})
        stage.run(run, interrupted=interrupted)
        self._record(path, records | {stage.name: dict(inputs=fingerprint, finished=True)})

    def _record(self, path: Path, records: dict[str, Any]) -> None:
        if dist.is_main_process():
            write_json(path, records)


def _build_stage(type: str, **arguments: Any) -> BaseStage:
    """Not ``STAGES.build``, which warns in a nested recipe that mmdet's scope has no such registry."""
    if (stage := STAGES.get(type)) is None:
        raise UserError(f"stages has a {type}, which is none of {', '.join(sorted(STAGES.module_dict))}.")
    try:
        inspect.signature(stage).bind(**arguments)
    except TypeError as error:
        raise UserError(f"{type} in stages: {error}.") from None
    return stage(**arguments)


def _check_room(stages: list[CacheStage], run: Run) -> None:
    started = time.time() - _CLOCK_SLACK  # Counting what is missing marks the rest as used.
    if needed := sum(stage.bytes_needed(run) for stage in stages):
        make_room(needed, started)
    dist.barrier()


def _fill_cache(stage: CacheStage, run: Run) -> None:
    jobs = stage.missing(run)
    dist.barrier()  # Every rank has the same list before the first one shortens it.
    if not jobs:
        say(f"{run.label}: already in the cache")
    elif mine := jobs[dist.get_rank() :: dist.get_world_size()]:
        with progress_bar(run.label, len(mine)) as bar:
            for _ in stage.work(run, mine):
                bar.update()
