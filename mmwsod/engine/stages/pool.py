"""What S4OD's stages share: the pool of unlabelled images, and the teacher that reads it."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mmengine import Config

from mmwsod.datasets.pipelines import inner_datasets, prediction_pipeline, type_name
from mmwsod.device import current_device
from mmwsod.engine.stages.base import Run
from mmwsod.errors import UserError
from mmwsod.formats.cache import file_digest
from mmwsod.models.s4od_settings import S4ODSettings
from mmwsod.models.task_modules.teacher import Teacher
from mmwsod.progress import say


def s4od_settings(run: Run) -> S4ODSettings:
    """With the teacher and the selective net that earlier stages have left."""
    return S4ODSettings.checked(run.cfg.get("s4od"))


def as_student(model: Any, **settings: Any) -> dict[str, Any]:
    """A detector's config, wrapped."""
    if type_name(model) == "S4OD":
        raise UserError("With stages, model is the plain detector, and S4OD's settings are the top-level s4od.")
    inner = (
        {**model, "pisa": model.get("pisa") or {}}
        if type_name(model) == "PISA"
        else {**model, "base": model["type"]}
    )
    return inner | dict(type="S4OD", s4od=settings)


def build_teacher(run: Run, **changes: Any) -> Teacher:
    if not (settings := s4od_settings(run)).teacher:
        raise UserError("S4OD's stages need a TrainStage named 'teacher' before them, or s4od.teacher.")
    return Teacher(run.cfg.model, replace(settings, **changes), run.classes(), current_device())


def pool_dataset(run: Run, pipeline: Any) -> dict[str, Any]:
    """``unlabeled_dataset``, less the images that are trained, validated or tested on."""
    if not (pool := run.cfg.get("unlabeled_dataset")):
        raise UserError("S4OD's stages need unlabeled_dataset = dict(type='UnlabeledDataset', ann_file=FOLDER).")
    if "exclude" not in pool:
        taken = set()
        for key in ("train_dataloader", "val_dataloader", "test_dataloader"):
            with suppress(FileNotFoundError):  # Training does not need the test set to be there.
                listed = run.all_items(run.cfg[key].dataset) if run.cfg.get(key) else ()
                taken |= {file_digest(item["img_path"]) for item in listed}
        items = run.items({**pool, "indices": None})
        pool["exclude"] = [item["img_id"] for item in items if file_digest(item["img_path"]) in taken]
        if len(pool["exclude"]) == len(items):
            raise UserError(
                f"Every image of {pool['ann_file']} is also a labelled one, so none is left to learn from."
            )
        if pool["exclude"]:
            say(f"Left out of the unlabelled images: {len(pool['exclude'])} that are also labelled.")
    return copy.deepcopy({**pool, "metainfo": dict(classes=run.classes()), "pipeline": pipeline})


def declare_prediction_loader(run: Run, key: str, dataset: Any) -> None:
    """Add the loader ``key``: a data set's images through the test pipeline."""
    run.declare_loader(
        key, [{**part, "pipeline": prediction_pipeline(run.cfg)} for part in inner_datasets(dataset)]
    )


def declare_pool_loader(run: Run) -> None:
    declare_prediction_loader(run, "unlabeled_dataloader", pool_dataset(run, []))


def teacher_inputs(run: Run, loader: Config) -> Any:
    """What decides the teacher's boxes for a loader's images."""
    settings = s4od_settings(run)
    return run.cfg.model, settings.teacher, settings.min_score, loader, run.data_digest(loader.dataset)
