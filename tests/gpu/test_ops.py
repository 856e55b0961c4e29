"""Each op gives the CPU's values and gradients on the device."""

import pytest
import torch
from mmcv import ops as mmcv_ops
from mmdet.models.losses import FocalLoss

from mmwsod.compat.missing_extension import standing_in
from mmwsod.engine.muon import orthogonalise
from mmwsod.models import RoIPoolFeatures
from mmwsod.ops import (
    affinity,
    class_maps,
    dense_targets,
    instances,
    masks,
    pseudo_labels,
    regions,
    subsets,
    tag_losses,
)
from mmwsod.ops.detections import select_detections, vote_detections
from tests.helpers import random_boxes

GENERATOR = torch.Generator().manual_seed(0)
BOXES = random_boxes(300)
SCORES = torch.rand(len(BOXES), 3, generator=GENERATOR)
MAPS = torch.rand(3, 16, 16, generator=GENERATOR)
CELLS = torch.randn(len(BOXES), 8, generator=GENERATOR)
TAGS, PRESENT, LABELS = torch.tensor([1.0, -1, 1]), torch.tensor([0, 2]), torch.arange(len(BOXES)) % 4
ROIS = torch.nn.functional.pad(BOXES, (1, 0))


def nearest(scores, boxes, present):
    return pseudo_labels.nearest_anchors(boxes, pseudo_labels.best_boxes(scores, present))[0]


def mmcv_focal_loss(logits, labels):
    if not (logits.is_cuda or standing_in()):
        pytest.skip("compiled mmcv has this op for CUDA only")
    return mmcv_ops.sigmoid_focal_loss(logits, labels, 2.0, 0.25, None, "none")


# The first argument is the one that gets a gradient, if the op has one.
OPS = {
    "partition by head": (lambda s, b: subsets.partition(b, s, 0.45), SCORES, BOXES),
    "partition by all": (lambda s, b: subsets.partition(b, s[:, :1], 0.45, True, 200, 40), SCORES, BOXES),
    "subset_means": (lambda s, b: subsets.subset_means(s, subsets.partition(b, s, 0.45)), SCORES, BOXES),
    "tag_hinge": (tag_losses.tag_hinge, SCORES, TAGS),
    "tag_cross_entropy": (tag_losses.tag_cross_entropy, SCORES, TAGS),
    "best_boxes": (nearest, SCORES, BOXES, PRESENT),
    "mist_boxes": (lambda s, b, p: pseudo_labels.mist_boxes(b, s, p, 0.15, 0.21), SCORES, BOXES, PRESENT),
    "split_by_overlap": (lambda s: pseudo_labels.split_by_overlap(s[:, 0], 0.6, (0.1, 0.4)), SCORES),
    "sample_mask": (lambda s: pseudo_labels.sample_mask(s[:, 0] > 0.5, 32).sum(), SCORES),
    "box_sums": (lambda m, b: regions.box_sums(m, b / 5), MAPS, BOXES),
    "roi_pool": (lambda m, b: RoIPoolFeatures(3, 1)._pool(m, b, 4), MAPS, BOXES),
    "top_mean": (lambda s: class_maps.top_mean(s, 8), SCORES),
    "clean_maps": (lambda s, c: class_maps.clean_maps(s.detach(), c, c[0], 0.1), SCORES, CELLS),
    "box_fit": (
        lambda m, b: class_maps.box_fit(class_maps.soft_threshold(m.detach(), 0.4, 0.1), b / 4),
        MAPS,
        BOXES,
    ),
    "select_detections": (lambda s, b, p: select_detections(b, s, 0.5, 0.31, 50, p), SCORES, BOXES, PRESENT),
    "vote_detections": (lambda s, b: vote_detections(b, s.detach(), 0.5, 0.51, 50), SCORES, BOXES),
    "mine_instances": (
        lambda s, b, p: instances.mine_instances(b, s, p, 0.2, 0.31, 0.71, 50),
        SCORES,
        BOXES,
        PRESENT,
    ),
    "mask_boxes": (lambda m: masks.mask_boxes(masks.cut_masks(m.detach(), [0.97])[0]), MAPS),
    "mask_fit": (lambda m: masks.mask_fit(m.detach(), m.detach().round()), MAPS),
    "twin_share": (lambda m: masks.twin_share(m, m.detach().round(), m.detach()[:, 0, 0], m.detach()), MAPS),
    "neighbour_cosines": (lambda m: affinity.neighbour_cosines(m.detach()[None], (1, 4)), MAPS),
    "assign_cells": (
        lambda s, b: dense_targets.assign_cells(
            b[:, :2] + s.detach()[:, :2], b[None], b[None, :5], b[None, :5, 2]
        ),
        SCORES,
        BOXES,
    ),
    "orthogonalise": (orthogonalise, CELLS),
    "mmcv nms": (lambda s, b: mmcv_ops.nms(b, s[:, 0].contiguous(), 0.31), SCORES, BOXES),
    "mmcv nms_match": (lambda s, b: mmcv_ops.nms_match(torch.cat([b, s[:, :1]], 1), 0.31), SCORES, BOXES),
    "mmcv roi_align": (lambda m, r: mmcv_ops.roi_align(m[None], r, 3, 0.25, 0, "avg", True), MAPS, ROIS),
    "mmcv focal loss": (mmcv_focal_loss, SCORES, LABELS),
    "mmdet FocalLoss": (lambda s, labels: FocalLoss(reduction="none")(s, labels), SCORES, LABELS),
}
# Models call these with autocast off, since their matrix products decide thresholds.
FLOAT32_ONLY = {"clean_maps", "vote_detections", "mask_fit", "twin_share", "neighbour_cosines", "orthogonalise"}


def results(name, device, amp):
    function, *arguments = OPS[name]
    first, *others = (argument.to(device, copy=True) for argument in arguments)
    with torch.autocast(device.type, enabled=amp and name not in FLOAT32_ONLY):
        outputs = function(first.requires_grad_(), *others)
    outputs = [outputs] if torch.is_tensor(outputs) else list(outputs)
    if differentiable := [output for output in outputs if output.requires_grad]:
        outputs.append(torch.autograd.grad(sum(it.float().square().sum() for it in differentiable), first)[0])
    assert all(output.device.type == device.type for output in outputs)
    return [output.cpu() for output in outputs]


@pytest.mark.parametrize("name", OPS)
def test_matches_the_cpu(name, device, amp):
    expected = results(name, torch.device("cpu"), amp=False)
    torch.testing.assert_close(results(name, device, amp), expected, rtol=1e-3, atol=1e-3)
