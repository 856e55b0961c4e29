"""Training and testing a config, as ``tools/train.py`` and ``tools/test.py`` do."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmdet.engine.hooks.utils import trigger_visualization_hook
from mmdet.registry import RUNNERS
from mmengine import Config, ConfigDict
from mmengine.runner import Runner

from mmwsod.apis.configs import load_config, use_tta
from mmwsod.apis.zoo import zoo
from mmwsod.compat.cpu_ranks import join_cpu_ranks
from mmwsod.datasets.pipelines import type_name
from mmwsod.device import current_device
from mmwsod.engine import run_folder
from mmwsod.errors import UserError
from mmwsod.formats.files import write_json
from mmwsod.formats.labels import TagSet
from mmwsod.formats.stored_tags import to_stored_tags


def train(
    config: str | Path | Config,
    work_dir: str | Path | None = None,
    amp: bool = False,
    auto_scale_lr: bool = False,
    resume: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    launcher: str = "none",
) -> None:
    """Train a config. ``resume`` is a checkpoint, or ``'auto'`` for the latest one."""
    cfg = _prepare(config, work_dir, cfg_options, launcher)
    if amp:
        if current_device().type == "cpu":
            raise UserError("--amp needs a GPU. On a CPU, frozen backbones use bfloat16 wherever it is faster.")
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
    if auto_scale_lr:
        if "base_batch_size" not in (cfg.get("auto_scale_lr") or {}):
            raise UserError("--auto-scale-lr needs auto_scale_lr.base_batch_size in the config.")
        cfg.auto_scale_lr.enable = True
    if resume is not None:
        cfg.update(resume=True, load_from=None if resume == "auto" else resume)
    _build_runner(cfg).train()


def test(
    config: str | Path | Config,
    checkpoint: str | Path,
    work_dir: str | Path | None = None,
    out: str | None = None,
    show: bool = False,
    show_dir: str | None = None,
    wait_time: float = 2,
    tta: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
    launcher: str = "none",
) -> dict[str, Any]:
    """Test a checkpoint and return the metrics. ``out`` is mmdet's ``.pkl``, or ``.json`` for a boxes file."""
    cfg = _prepare(config, work_dir, cfg_options, launcher)
    if "://" not in str(checkpoint) and not Path(checkpoint).is_file():
        if str(checkpoint) not in (models := zoo()):
            raise UserError(f"The checkpoint {checkpoint} does not exist.")
        checkpoint = models[str(checkpoint)].weights
    cfg.update(load_from=str(checkpoint), resume=False)
    if show or show_dir:
        cfg = trigger_visualization_hook(cfg, ConfigDict(show=show, show_dir=show_dir, wait_time=wait_time))
    use_tta(cfg, tta)
    if out is not None:
        metrics = cfg.test_evaluator
        cfg.test_evaluator = [*(metrics if isinstance(metrics, list | tuple) else [metrics]), _writer(out)]
    return _build_runner(cfg).test()


@contextmanager
def run_on_tags(
    recipe: str | Path, last_stage: str, tags: TagSet, cfg_options: Mapping[str, Any] | None
) -> Iterator[Path]:
    """Run a config that trains no model on the user's tags, and yield its work folder, which is then removed."""
    cfg = load_config(recipe)
    if not cfg.get("stages") or type_name(cfg.stages[-1]) != last_stage:
        raise UserError(f"The stages of {cfg.filename} do not end in {last_stage}, as this command needs.")
    with TemporaryDirectory(prefix="mmwsod-") as folder:
        write_json(path := Path(folder, run_folder.TAGS), to_stored_tags(tags))
        pipeline = cfg.train_dataloader.dataset.pipeline
        cfg.train_dataloader.dataset = dict(type="TagDataset", ann_file=str(path), pipeline=pipeline)
        cfg.update(label_evaluator=None, log_level="WARNING")
        train(cfg, folder, cfg_options=cfg_options)
        yield Path(folder)


def _writer(out: str) -> dict[str, Any]:
    if out.endswith(".json"):
        return dict(type="BoxesWriter", path=out)
    if out.endswith((".pkl", ".pickle")):
        return dict(type="DumpDetResults", out_file_path=out)
    raise UserError(f"--out must end in .pkl or .json, but is {out}.")


def _prepare(
    config: str | Path | Config, work_dir: str | Path | None, cfg_options: Mapping[str, Any] | None, launcher: str
) -> Config:
    cfg = load_config(config, cfg_options)
    cfg.launcher = launcher
    cfg.work_dir = str(work_dir or cfg.get("work_dir") or Path("work_dirs", Path(cfg.filename).stem))
    return cfg


def _build_runner(cfg: Config) -> Any:
    if cfg.get("runner_type"):
        return RUNNERS.build(cfg)
    join_cpu_ranks(cfg)
    return Runner.from_cfg(cfg)
