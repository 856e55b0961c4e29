"""The two presets on six boxes whose every value was worked by hand."""

import pytest
import torch
from mmdet.registry import MODELS
from torch import nn

from mmwsod.apis.configs import load_config
from mmwsod.ops.pseudo_labels import best_boxes, nearest_anchors
from tests.helpers import EXAMPLE_BOXES, EXAMPLE_D, EXAMPLE_F

PRESETS = {"paper": "cmil-paper_vgg16_voc07", "official": "cmil_vgg16_voc07", "mil": "mil_vgg16_voc07"}
PRESENT = torch.ones(1)


def parts(preset, **scorer_options):
    head, sizes = load_config(PRESETS[preset]).model.roi_head, dict(in_channels=1, num_classes=1)
    scorer = MODELS.build(dict(head.scorer, **sizes, **scorer_options))
    scorer.classify = nn.Identity()
    scorer.localize = scorer.localize and nn.Identity()
    return scorer, MODELS.build(dict(head.branch, **sizes))


@pytest.mark.parametrize(
    ("preset", "value", "image_score", "anchor", "foreground", "background"),
    [
        ("paper", 0, 0.5, 0, [0], []),
        ("paper", 0.5, 0.6, 2, [2, 3], [0, 1]),
        ("paper", 1, 0.9, 0, [0, 1], [2, 3, 4, 5]),
        ("official", 0, 0.5, 2, [2, 3], [0, 1]),
        ("official", 0.5, 0.49590, 2, [2, 3], [0, 1]),
        ("official", 1, 0.56679, 2, [2, 3], [0, 1]),
        ("mil", 0, 0.9, 0, [0, 1], [2, 3, 4, 5]),
    ],
)
def test_table(preset, value, image_score, anchor, foreground, background):
    scorer, branch = parts(preset)
    score, box_scores = scorer(EXAMPLE_F, EXAMPLE_D, EXAMPLE_BOXES, torch.zeros(6, 1), value)
    assert score.item() == pytest.approx(image_score, abs=1e-5)
    assert scorer.loss(score, PRESENT).item() == pytest.approx(1 - image_score, abs=1e-5)
    assert scorer.loss(score, -PRESENT).item() == pytest.approx(1 + image_score, abs=1e-5)

    anchors = best_boxes(box_scores, torch.tensor([0]))
    assert anchors.indices.tolist() == [anchor]
    masks = branch.masks(nearest_anchors(EXAMPLE_BOXES, anchors)[0], value)
    assert [mask.nonzero()[:, 0].tolist() for mask in masks] == [foreground, background]

    logits = torch.randn(6, 2)
    log_scores = logits.log_softmax(1)
    expected = -torch.cat([log_scores[foreground, 0], log_scores[background, 1]]).mean()
    torch.testing.assert_close(branch.loss(logits, None, EXAMPLE_BOXES, anchors, value)["cls"], expected)


def test_official_box_scores():
    scores = parts("official")[0](EXAMPLE_F, EXAMPLE_D, EXAMPLE_BOXES, torch.zeros(6, 1), 0.5)[1]
    assert scores[:, 0].tolist() == pytest.approx([0.1166, -0.0389, 0.2817, 0.0907, 0.0648, 0.0518], abs=1e-4)


def test_paper_gradient_is_shared_by_the_best_subset():
    scorer, logits = parts("paper")[0], EXAMPLE_F.clone().requires_grad_()
    scorer.loss(scorer(logits, None, EXAMPLE_BOXES, torch.zeros(6, 1), 0.5)[0], PRESENT).backward()
    assert logits.grad[:, 0].tolist() == [0, 0, -0.25, -0.25, -0.25, -0.25]


def test_the_selector_can_be_plain_while_the_detector_continues():
    scorer, branch = parts("paper", continuation=False)
    score, box_scores = scorer(EXAMPLE_F, None, EXAMPLE_BOXES, torch.zeros(6, 1), 0.0)
    overlaps = nearest_anchors(EXAMPLE_BOXES, best_boxes(box_scores, torch.tensor([0])))[0]
    assert score.item() == pytest.approx(0.9)
    assert [mask.sum().item() for mask in branch.masks(overlaps, 0.0)] == [1, 0]


def test_a_prior_chooses_the_box_but_does_not_add_to_its_score():
    log_prior = torch.tensor([-1.0, -1, -1, -0.1, -1, -1])[:, None]
    score, box_scores = parts("paper")[0](EXAMPLE_F, None, EXAMPLE_BOXES, log_prior, 1.0)
    assert (box_scores.argmax().item(), score.item()) == (3, pytest.approx(0.7))
