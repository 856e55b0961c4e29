"""The stage that has the teacher label the pool, once."""

from pathlib import Path
from typing import Any

import numpy as np
from mmengine import dist

from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import STAGES, Run, Stage
from mmwsod.engine.stages.pool import build_teacher, declare_pool_loader, s4od_settings, teacher_inputs
from mmwsod.engine.stages.reading import read_images
from mmwsod.errors import UserError
from mmwsod.formats.coco import write_boxes
from mmwsod.formats.files import read_json, write_json
from mmwsod.formats.labels import BoxSet, ImageBoxes
from mmwsod.models.task_modules.teacher import Teacher
from mmwsod.ops.box_groups import AMBIGUOUS, GROUP_NAMES, NEGATIVE, POSITIVE
from mmwsod.ops.regions import clip_boxes
from mmwsod.progress import say

_COUNTS = "groups.json"


def label_pool(run: Run, teacher: Teacher) -> tuple[list[ImageBoxes], list[int], float]:
    """Each unlabelled image's boxes, with the ambiguous as ignored; each group's count; and the best score."""

    def read(inputs: Any, samples: list[Any]) -> Any:
        for found, sample in zip(teacher.grouped(inputs, samples), samples, strict=True):
            found, shape = found.cpu(), sample.ori_shape[:2]
            boxes = clip_boxes(found.bboxes / found.bboxes.new_tensor(found.scale_factor).repeat(2), *shape)
            rows = np.column_stack([boxes, found.labels, found.scores, found.groups == AMBIGUOUS])
            kept = ImageBoxes.from_rows(sample.img_path, rows[found.groups.numpy() != NEGATIVE], shape)
            yield kept, np.bincount(found.groups, minlength=3), rows[:, 5].max(initial=0)

    results = read_images(run.label, run.cfg.unlabeled_dataloader, teacher.detector, read)
    images, counts, scores = zip(*results.values(), strict=True)
    return list(images), np.sum(counts, 0).tolist(), float(max(scores))


@STAGES.register_module()
class PseudoBoxStage(Stage):
    """Writes the pool's positive boxes, and its ambiguous ones as crowds, for ``StudentStage`` to train on."""

    name = "pseudo"

    def declare(self, run: Run) -> None:
        declare_pool_loader(run)

    def inputs(self, run: Run) -> Any:
        settings = s4od_settings(run)
        rule = settings.selective_net if settings.selective else settings.score_thr
        return teacher_inputs(run, run.cfg.unlabeled_dataloader), rule

    def outputs(self, run: Run) -> list[Path]:
        return [run.work_dir / self.name / name for name in (run_folder.BOXES, _COUNTS)]

    def run(self, run: Run, interrupted: bool) -> None:
        images, counts, best_score = label_pool(run, build_teacher(run))
        if not counts[POSITIVE]:
            raise UserError(s4od_settings(run).why_no_boxes(len(images), best_score))
        if dist.is_main_process():
            write_boxes(self.outputs(run)[0], BoxSet(list(run.classes()), images))
            write_json(self.outputs(run)[1], dict(zip(GROUP_NAMES, counts, strict=True)))

    def configure(self, run: Run) -> None:
        boxes, counts = self.outputs(run)
        say(f"{run.label}: {', '.join(f'{count} {name}' for name, count in read_json(counts).items())} boxes")
        run.pseudo_boxes = boxes
