"""The stage that trains S4OD's student."""

import copy
from typing import Any

from mmdet.registry import MODELS
from mmengine import Config, ConfigDict

from mmwsod.datasets.pipelines import find_steps, flat_steps, inner_datasets, type_name
from mmwsod.engine.stages.base import STAGES, Run
from mmwsod.engine.stages.pool import as_student, build_teacher, pool_dataset, s4od_settings
from mmwsod.engine.stages.train import TrainStage
from mmwsod.errors import UserError

_LOADER = "unlabeled_train_dataloader"
_META_KEYS = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "flip", "flip_direction")


@STAGES.register_module()
class StudentStage(TrainStage):
    """Trains on the labelled images and the pool together, and saves a plain detector.

    After a ``PseudoBoxStage`` it reads that stage's boxes. Without one, the teacher labels each batch.

    Args:
        labeled_share: The labelled images are repeated until they are about this share of all. With 0 it trains
            on the pool alone, for a ``FineTuneStage`` to fine-tune, and with 1 on the labelled images alone.
        from_teacher: Start from the teacher's weights.
        **kwargs: As for ``TrainStage``.
    """

    def __init__(self, labeled_share: float = 0.4, from_teacher: bool = True, **kwargs: Any) -> None:
        if not 0 <= labeled_share <= 1:
            raise UserError(f"StudentStage's labeled_share is {labeled_share}, but must be from 0 to 1.")
        super().__init__(**kwargs)
        self.labeled_share = labeled_share
        self.from_teacher = from_teacher

    def declare(self, run: Run) -> None:
        if any(type_name(hook) == "MeanTeacherHook" for hook in run.cfg.get("custom_hooks") or ()):
            raise UserError("S4OD's teacher is fixed. Remove MeanTeacherHook from custom_hooks.")
        MODELS.build(
            ConfigDict(as_student(run.copy_cfg().model, **run.cfg.get("s4od") or {}))
        )  # Refused now, if at all.
        pipeline = copy.deepcopy(inner_datasets(run.cfg.train_dataloader.dataset)[0].pipeline)
        if not any(type_name(step).startswith("Pack") for step in pipeline):
            raise UserError(
                "S4OD needs the whole pipeline on train_dataloader's data set, not on a wrapper of it."
            )
        for step in flat_steps(pipeline):
            if type_name(step) == "RandomCrop":  # Or it would reject every image that has no box yet.
                step["allow_negative_crop"] = True
            elif type_name(step) == "PackDetInputs" or "meta_keys" in step:
                step["meta_keys"] = (*step.get("meta_keys", _META_KEYS), "unlabeled")
        for step in find_steps(pipeline, "LoadView"):
            step["second_view"] = s4od_settings(run).consistent
        run.cfg[_LOADER] = dict(dataset=pool_dataset(run, pipeline))
        run.loaders += (_LOADER,) * (self.labeled_share < 1)

    def dataset(self, run: Run, cfg: Config) -> Any:
        labelled, pool = cfg.train_dataloader.dataset, cfg[_LOADER].dataset
        if run.pseudo_boxes:
            pool.boxes_file = str(run.pseudo_boxes)
        if self.labeled_share in (0, 1):
            return labelled if self.labeled_share else pool
        wanted = run.count_images(pool) * self.labeled_share / (1 - self.labeled_share)
        repeated = dict(
            type="RepeatDataset", times=max(1, round(wanted / run.count_images(labelled))), dataset=labelled
        )
        # mmdet merges the parts' metainfo only if it is all the same, and the pool's is just the classes.
        others = [key for key in run.metainfo() if key != "classes"] + ["cumulative_sizes"]
        return dict(type="ConcatDataset", datasets=[repeated, pool], ignore_keys=others)

    def training_cfg(self, run: Run) -> Config:
        cfg, settings = super().training_cfg(run), s4od_settings(run)
        keys: tuple[str, ...] = ("variant", "safe_zone", "consistency_weight")
        if not run.pseudo_boxes:
            keys += ("score_thr", "min_score", "teacher", "selective_net")
        cfg.model = as_student(cfg.model, **{key: getattr(settings, key) for key in keys})
        if not (cfg.get("resume") and cfg.get("load_from")):  # Unless the user has named a checkpoint.
            start = settings.teacher if self.from_teacher else run.recipe.get("load_from")
            cfg.resume = bool(cfg.get("resume")) and bool(self.last_checkpoint(run))
            cfg.load_from = None if cfg.resume else start
        return cfg

    def run(self, run: Run, interrupted: bool) -> None:
        build_teacher(run)  # mmengine would only warn of weights that do not fit.
        super().run(run, interrupted)
