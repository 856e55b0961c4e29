"""ISR-P and the ISR-N sampler beside mmdet's, whole function against whole function.

    python benchmarks/pisa_speed.py

The head is COCO's: 80 classes, and 512 of 1,000 proposals an image. Its outputs are generated ahead, so the
forward pass that both samplers need is not timed.
"""

import copy
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from mmengine import Config, init_default_scope
from mmengine.structures import InstanceData

import mmwsod
from mmwsod.compat.missing_extension import standing_in
from mmwsod.device import current_device

# isort: split
from mmdet.models.losses import isr_p
from mmdet.models.task_modules import ScoreHLRSampler
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi

DEVICE, PROPOSALS, CLASSES = current_device(), 1000, 80


def random_image(num_objects: int) -> tuple[InstanceData, InstanceData]:
    """Proposals and objects. As an RPN's do, the proposals crowd around the objects and 40 other things."""
    things = torch.cat([torch.rand(num_objects + 40, 2) * 800, 30 + torch.rand(num_objects + 40, 2) * 250], 1)
    near = things[torch.randint(len(things), (PROPOSALS,))]
    near = near + torch.randn(PROPOSALS, 4).clamp(-3, 3) * 0.15 * near[:, 2:].repeat(1, 2)
    objects, proposals = (
        torch.cat([one[:, :2], one[:, :2] + one[:, 2:]], 1) for one in (things[:num_objects], near)
    )
    # Half are of one class, as people are in COCO.
    labels = torch.randint(CLASSES, (num_objects,)) * torch.randint(2, (num_objects,))
    return InstanceData(priors=proposals).to(DEVICE), InstanceData(bboxes=objects, labels=labels).to(DEVICE)


def race(case: str, theirs: Callable[[], Any], ours: Callable[[], Any], repeats: int = 100) -> None:
    """Medians of calls made in turn."""
    times: tuple[list[float], list[float]] = [], []
    for _ in range(repeats):
        for call, taken in zip((theirs, ours), times, strict=True):
            start = time.perf_counter()
            call()
            if DEVICE.type == "cuda":
                torch.cuda.synchronize()
            taken.append(time.perf_counter() - start)
    slow, fast = (1000 * statistics.median(taken) for taken in times)
    print(f"| {case} | {slow:.2f} | {fast:.2f} | {slow / fast:.1f} |", flush=True)


def race_positives(head: Any, num_images: int, num_objects: int) -> None:
    box_head, results = head.bbox_head, []
    answer(head, alarm_share=0)
    for proposals, objects in (random_image(num_objects) for _ in range(num_images)):
        assigned = head.bbox_assigner.assign(proposals, objects)
        results.append(head.bbox_sampler.sample(assigned, proposals, objects, feats=[]))
    rois = bbox2roi([result.priors for result in results])
    logits, deltas = (torch.randn(len(rois), width, device=DEVICE) for width in (CLASSES + 1, 4 * CLASSES))
    labels, weights, *box_targets = box_head.get_targets(results, head.train_cfg)
    coders = box_head.loss_cls, box_head.bbox_coder
    race(
        f"ISR-P, {num_images} images of {num_objects} boxes",
        lambda: isr_p(logits, deltas, (labels, weights.clone(), *box_targets), rois, results, *coders),
        lambda: box_head.loss_and_target.reweight(logits, deltas, labels, weights, results),
    )


def answer(head: Any, alarm_share: float) -> None:
    """Have the head's forward pass return stored outputs, with this share of false alarms."""
    logits, deltas = (torch.randn(PROPOSALS, width, device=DEVICE) for width in (CLASSES + 1, 4 * CLASSES))
    logits[:, -1] += 12
    logits[:, 0] += 13 * (torch.rand(PROPOSALS, device=DEVICE) < alarm_share)
    head._bbox_forward = lambda _, rois: dict(cls_score=logits[: len(rois)], bbox_pred=deltas[: len(rois)])


def race_negatives(head: Any, alarm_share: float) -> None:
    proposals, objects = random_image(7)
    assigned = head.bbox_assigner.assign(proposals, objects)
    answer(head, alarm_share)
    theirs, ours = (
        lambda sampler=sampler: sampler.sample(copy.copy(assigned), proposals, objects, feats=[])
        for sampler in (ScoreHLRSampler(512, 0.25, head), head.bbox_sampler)
    )
    race(f"Sampler, {alarm_share:.0%} false alarms", theirs, ours)


def main() -> None:
    torch.manual_seed(0)
    init_default_scope("mmdet")
    model = Config.fromfile(mmwsod.config_path("pisa_faster-rcnn_r50_fpn_1x_coco")).model
    head = MODELS.build(model).roi_head.to(DEVICE)
    mmcv = "mmcv-lite" if standing_in() else "compiled mmcv"
    print(f"torch {torch.__version__}, {mmcv}, {DEVICE}, {torch.get_num_threads()} threads\n")
    print("| Work | mmdet, ms | mmwsod, ms | Ratio |\n|---|---|---|---|")
    for size in ((2, 7), (16, 7), (16, 50)):
        race_positives(head, *size)
    for share in (0, 0.01, 0.05, 0.25, 1):
        race_negatives(head, share)


if __name__ == "__main__":
    main()
