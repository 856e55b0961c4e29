"""The stage that teaches the selective net which of the teacher's boxes are good."""

from pathlib import Path
from typing import Any

import torch
from mmengine import dist
from torch import Tensor

from mmwsod.datasets.items import boxes_of
from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import STAGES, Run, Stage
from mmwsod.engine.stages.pool import (
    build_teacher,
    declare_prediction_loader,
    s4od_settings,
    teacher_inputs,
)
from mmwsod.engine.stages.reading import read_images
from mmwsod.errors import UserError
from mmwsod.formats.files import write_json
from mmwsod.formats.labels import ImageBoxes
from mmwsod.models.task_modules.selective_net import SelectiveNet
from mmwsod.models.weights import save_model
from mmwsod.ops.box_groups import GROUP_NAMES, POSITIVE, UNDECIDED, true_groups
from mmwsod.progress import say

_LOADER = "unlabeled_reference_dataloader"
_HOLD_OUT_ONE_IN = 10
_FEW_BOXES = 20


@STAGES.register_module()
class SelectiveNetStage(Stage):
    """Trains the selective net on the teacher's boxes for labelled images, a tenth of which only test it.

    It is left out for ``sod``, and when ``s4od.selective_net`` is given.

    Args:
        gamma_low: A box whose best IoU with an object of its class is at most this is negative.
        gamma_high: From this IoU it is positive. Between the two it is ambiguous.
        dataset: Labelled images that the teacher never saw. By default, those that it trained on.
        class_embedding: Tell the net each box's class.
        epochs: Passes over the boxes.
        batch_size: Boxes per step.
        lr: AdamW's learning rate.
        widths: Those of the appearance tower and the box tower.
    """

    name = "selective"

    def __init__(
        self,
        gamma_low: float = 0.05,
        gamma_high: float = 0.6,
        dataset: dict[str, Any] | None = None,
        class_embedding: bool = False,
        epochs: int = 20,
        batch_size: int = 256,
        lr: float = 1e-3,
        widths: tuple[int, int] = (512, 128),
    ) -> None:
        if not 0 <= gamma_low < gamma_high <= 1:
            raise UserError(
                f"SelectiveNetStage needs 0 <= gamma_low < gamma_high <= 1, not {gamma_low} and {gamma_high}."
            )
        self.gammas = gamma_low, gamma_high
        self.dataset = dataset
        self.class_embedding = class_embedding
        self.schedule = epochs, batch_size, lr
        self.widths = widths

    def applies(self, run: Run) -> bool:
        return (settings := s4od_settings(run)).selective and not settings.selective_net

    def declare(self, run: Run) -> None:
        declare_prediction_loader(run, _LOADER, self.dataset or run.cfg.train_dataloader.dataset)

    def _truth(self, run: Run) -> dict[str, ImageBoxes]:
        items = run.all_items(self.dataset or run.cfg.train_dataloader.dataset)
        return {
            item["img_path"]: boxes_of(item)
            for item in items
            if "instances" in item and item.get("all_boxed", True)
        }

    def inputs(self, run: Run) -> Any:
        truth = run.data_digest(self.dataset or run.cfg.train_dataloader.dataset)
        return vars(self), teacher_inputs(run, run.cfg[_LOADER]), truth, run.cfg.get("randomness")

    def outputs(self, run: Run) -> list[Path]:
        return [run.work_dir / self.name / run_folder.MODEL]

    def run(self, run: Run, interrupted: bool) -> None:
        teacher = build_teacher(run)
        found = read_images(
            run.label,
            run.cfg[_LOADER],
            teacher.detector,
            lambda *batch: [one.cpu() for one in teacher.candidates(*batch)],
        )
        truth = self._truth(run)
        images = [(found[path], self._groups(found[path], truth[path])) for path in found if path in truth]
        testing = images[_HOLD_OUT_ONE_IN - 1 :: _HOLD_OUT_ONE_IN]
        del images[_HOLD_OUT_ONE_IN - 1 :: _HOLD_OUT_ONE_IN]
        if not any((groups == POSITIVE).any() for _, groups in images):
            raise UserError(
                f"None of the teacher's boxes for {len(images)} labelled images has an IoU of {self.gammas[1]} "
                "with an object, so the selective net has nothing to learn. Train the teacher for longer."
            )
        if not dist.is_main_process():
            return
        inputs, groups = _examples(images)
        for name, count in zip(GROUP_NAMES, groups.bincount(minlength=3).tolist(), strict=True):
            if count < _FEW_BOXES:
                say(f"Warning: the selective net has only {count} {name} boxes to learn from.")
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed((run.cfg.get("randomness") or {}).get("seed") or 0)
            net = SelectiveNet(inputs[0].shape[1], *self.widths, len(run.classes()) * self.class_embedding)
            net.fit(inputs, groups, *self.schedule)
        if testing:
            self._report(run, net, *_examples(testing))
        save_model(self.outputs(run)[0], net, GROUP_NAMES)

    def _groups(self, found: Any, truth: ImageBoxes) -> Tensor:
        boxes, labels, ignored = map(torch.from_numpy, (truth.boxes, truth.labels, truth.ignored))
        boxes = boxes.float() * torch.tensor(found.scale_factor).repeat(2)
        return true_groups(
            found.bboxes, found.labels, boxes[~ignored], labels[~ignored], boxes[ignored], *self.gammas
        )

    def _report(self, run: Run, net: SelectiveNet, inputs: tuple[Tensor, ...], groups: Tensor) -> None:
        counts = (3 * groups + net(*inputs).argmax(1)).bincount(minlength=9).view(3, 3).tolist()
        confusion = {
            name: dict(zip(GROUP_NAMES, row, strict=True)) for name, row in zip(GROUP_NAMES, counts, strict=True)
        }
        write_json(run.work_dir / self.name / "confusion.json", confusion)
        for name, row in confusion.items():
            called = ", ".join(f"{count} {group}" for group, count in row.items())
            say(f"{run.label}: held-out {name} boxes were called {called}")

    def configure(self, run: Run) -> None:
        run.update_s4od(selective_net=str(self.outputs(run)[0]))


def _examples(images: list[tuple[Any, Tensor]]) -> tuple[tuple[Tensor, ...], Tensor]:
    groups = torch.cat([groups for _, groups in images])
    columns = (torch.cat([boxes.get(key) for boxes, _ in images]) for key in ("features", "cues", "labels"))
    return tuple(column[groups != UNDECIDED] for column in columns), groups[groups != UNDECIDED]
