"""Running a trained model on images."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine import DefaultScope
from mmengine.dataset import Compose, pseudo_collate
from mmengine.model import revert_sync_batchnorm

from mmwsod.apis.configs import load_config, use_tta
from mmwsod.apis.zoo import zoo
from mmwsod.datasets.pipelines import find_steps, prediction_pipeline
from mmwsod.device import current_device, frozen_batch_size
from mmwsod.engine import run_folder
from mmwsod.errors import UserError
from mmwsod.evaluation.metrics import predicted_boxes
from mmwsod.formats.checks import Checks
from mmwsod.formats.coco import BOXES_KEY, write_boxes
from mmwsod.formats.files import refuse_foreign_json
from mmwsod.formats.images import expand_images, read_image, short_names, skip_unreadable
from mmwsod.formats.labels import BoxSet, ImageBoxes
from mmwsod.memory import reuse_freed_memory
from mmwsod.models.weights import load_model, load_weights
from mmwsod.parallel import alike_batches, model_map, ordered_map
from mmwsod.progress import progress_bar
from mmwsod.visualization.boxes import draw_boxes, is_our_picture, save_picture


class Detector:
    """A trained model that works from pixels and makes its own proposals.

    Args:
        model: A run folder, the name of a zoo model, or a config if ``checkpoint`` is given.
        checkpoint: The weights. By default, the run folder's ``model.pth``.
        tta: Combine several views of each image, as a config with ``tta_by_default`` does anyway.
        cfg_options: Settings to override, such as ``{'model.test_cfg.score_thr': 0.1}``.
    """

    def __init__(
        self,
        model: str | Path,
        checkpoint: str | Path | None = None,
        tta: bool = False,
        cfg_options: Mapping[str, Any] | None = None,
    ) -> None:
        reuse_freed_memory()
        config, weights = _model_files(Path(model), checkpoint)
        cfg = load_config(config, cfg_options)
        state, classes = load_model(weights)
        if classes is None:
            raise UserError(f"{weights} does not name its classes (meta.dataset_meta.classes).")
        self.classes = classes
        self.thresholds = dict.fromkeys(classes, run_folder.min_score(cfg))
        if (checks := Checks.read(weights)) and "test_min_score" not in (cfg_options or {}):
            self.thresholds = checks.thresholds
        tta = use_tta(cfg, tta)
        pipeline = prediction_pipeline(cfg)
        for step in find_steps(pipeline, "LoadRegionProposals"):
            if "path" in step.source:  # A file holds the proposals of other images.
                step.source = dict(type="SelectiveSearch")
        with DefaultScope.overwrite_default_scope(cfg.get("default_scope", "mmdet")):
            self.pipeline = Compose(pipeline)
            self.model = revert_sync_batchnorm(MODELS.build(cfg.model))
        load_weights(self.model.module if tta else self.model, state, weights, config)
        self.device = current_device()
        self.batch_size = frozen_batch_size(self.device) if cfg.model.get("backbone", {}).get("frozen") else 1
        self.model.to(self.device).eval()

    def __call__(self, images: list[Path], names: list[str], progress: bool = True) -> BoxSet:
        """Detect in the image files, and list the results under ``names``."""
        items = (dict(img_path=str(image), img_id=index) for index, image in enumerate(images))
        packed = enumerate(ordered_map(self.pipeline, items))
        # Of one shape, so that no image is padded, and its boxes do not depend on its company.
        batches = alike_batches(packed, lambda job: getattr(job[1]["inputs"], "shape", None), self.batch_size)

        @torch.no_grad()
        def predict(batch: list[tuple[int, Any]]) -> dict[int, ImageBoxes]:
            samples = self.model.test_step(pseudo_collate([one for _, one in batch]))
            return {
                index: predicted_boxes(sample.to_dict() | dict(file_name=names[index]))
                for (index, _), sample in zip(batch, samples, strict=True)
            }

        found: dict[int, ImageBoxes] = {}
        with progress_bar("detect", len(images), shown=progress) as bar:
            for some in model_map(predict, batches, self.device) if len(images) > 1 else map(predict, batches):
                found |= some
                bar.update(len(some))
        return BoxSet(self.classes, [found[index] for index in range(len(images))], self.thresholds)


def _model_files(model: Path, checkpoint: str | Path | None) -> tuple[Path, Path]:
    if not (model / run_folder.CONFIG).is_file() and (shipped := zoo().get(str(model))):
        return shipped.config, Path(checkpoint or shipped.weights)
    if not model.is_dir():
        if checkpoint is None:
            raise UserError(
                f"{model} is not a run folder, or one of the zoo's {', '.join(zoo())}. "
                "With a config, give the weights by --checkpoint."
            )
        return model, Path(checkpoint)
    files = model / run_folder.CONFIG, Path(checkpoint or model / run_folder.MODEL)
    for file in files:
        if not file.is_file():
            raise UserError(f"{file} does not exist. Is {model} the folder of a finished run?")
    return files


def detect(
    model: str | Path,
    images: Iterable[str | Path],
    out: str | Path | None = None,
    draw: str | Path | None = None,
    min_score: float | None = None,
    **detector_arguments: Any,
) -> BoxSet:
    """Detect in image files and folders.

    Args:
        model: As for :class:`Detector`, which also takes ``detector_arguments``.
        images: Files and folders.
        out: Write a boxes file here.
        draw: Save a picture of each image's boxes in this folder.
        min_score: The lowest score that is drawn, and that ``export`` keeps.
            By default, each class has the threshold that its run chose.
    """
    _model_files(Path(model), detector_arguments.get("checkpoint"))  # Before every image is decoded.
    paths = expand_images([images] if isinstance(images, str | Path) else images)
    if out is not None:
        refuse_foreign_json(Path(out), BOXES_KEY)
        if Path(out).name == run_folder.BOXES and Path(out).with_name(run_folder.MODEL).exists():
            raise UserError(f"--out {out} is a run's boxes for its training images. Choose another.")
    skipped = skip_unreadable(paths)
    names = [name for name, path in zip(short_names(paths), paths, strict=True) if path not in skipped]
    paths = [path for path in paths if path not in skipped]
    pictures = _picture_paths(Path(draw), paths, names) if draw is not None else []
    found = Detector(model, **detector_arguments)(paths, names)
    found.image_folder = paths[0].parents[names[0].count("/")]
    if min_score is not None:
        found.thresholds = dict.fromkeys(found.classes, min_score)
    if out is not None:
        write_boxes(Path(out), found)
    for picture, path, boxes in zip(pictures, paths, found.above(found.thresholds).images, strict=False):
        save_picture(picture, draw_boxes(read_image(path), boxes, found.classes))
    return found


def _picture_paths(folder: Path, images: list[Path], names: list[str]) -> list[Path]:
    pictures = [folder / (name if name.lower().endswith((".jpg", ".jpeg")) else f"{name}.jpg") for name in names]
    if clashes := set(map(os.path.realpath, pictures)) & set(map(os.path.realpath, images)):
        raise UserError(f"--draw {folder} would overwrite the image {min(clashes)}. Choose another folder.")
    if foreign := [picture for picture in pictures if picture.exists() and not is_our_picture(picture)]:
        raise UserError(
            f"--draw {folder} would overwrite {foreign[0]}, which detect did not draw. Choose another."
        )
    return pictures
