"""The stage that has a C-MIL recipe score each training image's candidate boxes."""

from mmengine import Config

from mmwsod import selector_from
from mmwsod.datasets.pipelines import inner_datasets, joined_datasets, type_name
from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import RUNTIME_KEYS, STAGES, NestingStage, Run
from mmwsod.errors import UserError


def is_own_selector(cfg: Config) -> bool:
    return type_name(cfg.model) == "CMIL" and not cfg.get("selector")


def selector_recipe(run: Run, or_itself: bool = False) -> Config:
    """``selector`` as a whole config, on the outer config's training images. A C-MIL config may be its own."""
    outer = run.copy_cfg()
    if or_itself and is_own_selector(outer):
        outer.selector = selector_from(outer)
    if not outer.get("selector"):
        raise UserError("The stages need a selector. Set selector = __import__('mmwsod').selector_from(NAME).")
    shared = {key: outer[key] for key in (*RUNTIME_KEYS, "custom_imports", "runner_type") if key in outer}
    cfg = Config(shared | dict(outer.selector), format_python_code=False)
    cfg.update(test_cfg=dict(type="TestLoop"), test_evaluator=[], log_processor=dict(by_epoch=True))
    cfg.default_hooks = {
        **cfg.get("default_hooks", {}),
        "checkpoint": dict(type="CheckpointHook", interval=1, max_keep_ckpts=2),
    }
    cfg.optim_wrapper.update(run.precision())
    sources = inner_datasets(outer.train_dataloader.dataset)
    if other := [type_name(source) for source in sources if type_name(source) != "TagDataset"]:
        raise UserError(f"train_dataloader.dataset is a {other[0]}, but a selector needs a TagDataset.")
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        loader.dataset = joined_datasets([{**source, "pipeline": loader.dataset.pipeline} for source in sources])
    return Config(cfg.to_dict(), format_python_code=False)


@STAGES.register_module()
class SelectStage(NestingStage):
    """Runs the config's ``selector``, whose ``boxes.json`` then holds candidates for ``MineStage``.

    Args:
        max_boxes: The most candidates per image.
        max_iou: Of two candidates that overlap by more than this, only the better one stays.
        min_score: The lowest score that stays. Each tag keeps its best candidate regardless.
    """

    name = "select"

    def __init__(self, max_boxes: int = 120, max_iou: float = 0.9, min_score: float = 0.003) -> None:
        self.test_cfg = dict(max_per_img=max_boxes, iou_threshold=max_iou, tagged_score_thr=min_score)

    def inner_recipe(self, run: Run) -> Config:
        cfg = selector_recipe(run)
        cfg.model.test_cfg = {**cfg.model.get("test_cfg", {}), **self.test_cfg}
        cfg.model.test_cfg.pop("rescore", None)  # Candidates overlap on purpose, and the miner ranks them itself.
        return cfg

    def configure(self, run: Run) -> None:
        run.candidates = run.work_dir / self.name / run_folder.BOXES
