"""Wherever mmdet's PISA is right, ours gives its weights, losses and gradients."""

import pytest
import torch
from mmdet.models.task_modules import ScoreHLRSampler

from tests.models.pisa.builders import build, roi_head, sample_negatives, step

UPSTREAM = dict(isr=dict(k=2.0, bias=0.0), carl=dict(k=1.0, bias=0.2))


def assert_same_step(ours, theirs):
    for name, weight in ours.named_parameters():
        if "retina_reg" in name:  # Or many boxes miss their objects, and tie.
            weight.data *= 0.05
    theirs.load_state_dict(ours.state_dict())
    (losses, gradients), (expected, expected_gradients) = step(ours), step(theirs)
    assert losses["loss_carl"] > 1e-3
    torch.testing.assert_close(losses, expected, rtol=1e-5, atol=1e-5)
    for name in (name for name in expected_gradients if "head" in name):
        torch.testing.assert_close(gradients[name], expected_gradients[name], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("name", "head"), [("retinanet", "PISARetinaHead"), ("ssd", "PISASSDHead")])
def test_dense_heads(name, head):
    assert_same_step(build(name), build(name, stock=True, bbox_head__type=head, train_cfg=UPSTREAM))


def test_anchors_outside_the_image_are_skipped_alike():
    border = dict(allowed_border=0)
    theirs = build("retinanet", stock=True, bbox_head__type="PISARetinaHead", train_cfg=UPSTREAM | border)
    assert_same_step(build("retinanet", train_cfg=border), theirs)


@pytest.mark.parametrize("name", ["faster-rcnn", "mask-rcnn"])
def test_roi_heads(name):
    # Room for every positive and more false alarms than are wanted, so that nothing is drawn at random.
    sizes = dict(num=24, pos_fraction=0.9)
    theirs = build(
        name,
        stock=True,
        roi_head__type="PISARoIHead",
        train_cfg__rcnn=dict(UPSTREAM, sampler=dict(sizes, type="ScoreHLRSampler")),
    )
    assert_same_step(build(name, train_cfg__rcnn__sampler=sizes), theirs)


@pytest.mark.parametrize("wanted", [5, 30, 60, 200])
@pytest.mark.parametrize("bias", [0, 0.3])
def test_the_sampler(wanted, bias):
    head = roi_head(dict(type="ISRSampler", num=wanted, k=0.5, bias=bias, score_thr=0.2))
    corners = torch.rand(80, 2) * 100
    priors, deltas = torch.cat([corners, corners + 60], 1), torch.randn(80, 8)
    logits = torch.randn(80, 3) + torch.tensor([0, 0, 1.5])
    fillers = logits.softmax(1)[:, :2].amax(1) <= 0.2
    logits[fillers] = torch.tensor([0, 0, 3.0])  # All alike, since they are drawn at random.
    ours = sample_negatives(head, priors, logits, deltas)
    upstream = ScoreHLRSampler(wanted, 0.5, head, bias=bias, score_thr=0.2)
    theirs, weights = sample_negatives(head, priors, logits, deltas, upstream)

    def by_box(rows, weights):
        return dict(zip(torch.where(fillers[rows], -1, rows).tolist(), weights.tolist(), strict=True))

    assert 5 < fillers.sum() < 50 and len(ours.neg_inds) == min(wanted, 80)
    assert by_box(ours.neg_inds, ours.neg_weights) == pytest.approx(by_box(theirs.neg_inds, weights), abs=1e-5)
