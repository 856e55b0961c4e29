"""PISA on each supported detector, and what it refuses."""

import copy
import pickle

import pytest
import torch
from mmdet.models.losses import FocalLoss
from mmdet.registry import MODELS
from mmengine import Config
from torch.nn import functional
from torchvision.ops import box_iou

from mmwsod import UserError
from mmwsod.models.adapters import dense
from tests.models.pisa.builders import DETECTORS, OFF, batch, build, step

NORMED_FCOS = dict(bbox_head=dict(norm_on_bbox=True, center_sampling=True, loss_bbox=dict(type="GIoULoss")))


@pytest.mark.parametrize("name", DETECTORS)
def test_with_its_parts_off_it_is_the_stock_detector(name):
    stock, model = build(name, stock=True), build(name, OFF)
    torch.testing.assert_close(step(model), step(stock), rtol=0, atol=0)
    full = build(name)
    assert type(full) is type(stock) and list(full.state_dict()) == list(stock.state_dict())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in DETECTORS),
        ("fcos", NORMED_FCOS),
        ("retinanet", dict(bbox_head=dict(reg_decoded_bbox=True, loss_bbox=dict(type="CIoULoss")))),
        ("faster-rcnn", dict(roi_head__bbox_head=dict(reg_decoded_bbox=True, loss_bbox=dict(type="DIoULoss")))),
    ],
)
def test_flat_weights_give_the_heads_own_losses(name, options):
    """With an empty image, and more than two."""
    counts = (2, 0, 3, 1)
    losses, _ = step(build(name, dict(isr_p=dict(k=0), isr_n=None, carl=dict(k=0)), **options), counts)
    expected, _ = step(build(name, stock=True, **options), counts)
    expected |= {
        key.replace("bbox", "carl"): value for key, value in expected.items() if key.endswith("loss_bbox")
    }
    del losses["loss"], expected["loss"]
    torch.testing.assert_close(losses, expected)


@pytest.mark.parametrize("name", DETECTORS)
def test_a_batch_with_no_objects_logs_the_same_keys_and_meets_the_same_ranks(name, monkeypatch):
    model, meetings = build(name), []
    monkeypatch.setattr(dense, "reduce_mean", lambda value: meetings.append(value.shape) or value)
    (full, _), (empty, gradients) = step(model), step(model, (0, 0))
    assert empty.keys() == full.keys() and meetings[::2] == meetings[1::2]
    assert all(value == 0 for key, value in empty.items() if "carl" in key)
    assert all(gradient.isfinite().all() for gradient in gradients.values())


@pytest.mark.parametrize(("name", "options"), [("atss", {}), ("fcos", {}), ("fcos", NORMED_FCOS)])
def test_the_class_gradient_is_that_of_a_loop_over_objects(name, options, monkeypatch):
    """mmdet has no PISA for these heads. The reference knows only what the head passes to its own two losses."""
    head = build(name, dict(carl=None), **options).bbox_head
    head.loss_cls = FocalLoss(gamma=0, alpha=0.5)
    samples = batch((2, 0, 3, 1))["data_samples"]
    truths, metas = (
        [one.gt_instances for one in samples],
        [one.metainfo | dict(pad_shape=(96, 96)) for one in samples],
    )
    sides = [12, 6, 3, 2, 1]
    logits = [torch.randn(4, 2, side, side, requires_grad=True) for side in sides]
    deltas, centres = ([torch.rand(4, width, side, side) * 3 for side in sides] for width in (4, 1))
    seen = {"loss_cls": [], "loss_bbox": []}
    hooks = [
        getattr(head, key).register_forward_pre_hook(lambda _, args, key=key: seen[key].append(args))
        for key in seen
    ]
    type(head).loss_by_feat(head, logits, deltas, centres, truths, metas)
    for hook in hooks:
        hook.remove()
    flat, labels, boxes, targets = (torch.cat([call[at] for call in seen[key]]) for key in seen for at in (0, 1))

    rows = (labels < 2).nonzero()[:, 0]
    images = torch.cat([torch.arange(4).repeat_interleave(side**2) for side in sides])[rows].tolist()
    ious, classes, everyone = box_iou(boxes, targets).diag().tolist(), labels[rows].tolist(), range(len(rows))
    shapes = ((targets[:, 2] - targets[:, 0]) / (targets[:, 3] - targets[:, 1])).tolist()  # One for each object.
    local = [
        sum(images[j] == images[i] and abs(shapes[j] - shapes[i]) < 1e-4 and ious[j] > ious[i] for j in everyone)
        for i in everyone
    ]
    ranks = [
        sum(classes[j] == classes[i] and (local[j], -ious[j]) < (local[i], -ious[i]) for j in everyone)
        for i in everyone
    ]
    shaped = (1 - torch.tensor(ranks) / max(map(classes.count, classes))) ** 2
    each = functional.binary_cross_entropy_with_logits(
        flat, functional.one_hot(labels, 3)[:, :2].float(), reduction="none"
    )
    each = 0.5 * each.sum(1)
    weights = torch.ones(len(flat))
    weights[rows] = (shaped * each[rows].sum() / (shaped * each[rows]).sum()).detach()
    divisor = len(rows) + (name == "atss")  # ATSS counts the empty image as one.
    expected = torch.autograd.grad((weights * each).sum() / divisor, logits)

    found = head.loss_by_feat(logits, deltas, centres, truths, metas)["loss_cls"]
    assert max(local) > 2
    torch.testing.assert_close(torch.autograd.grad(sum(found) if name == "atss" else found, logits), expected)


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("name", ["faster-rcnn", "fcos"])
def test_a_copy_trains_its_own_head(name, copier):
    model = build(name)
    twin, expected = copier(model), step(model)
    for module in model.modules():
        module.num_classes = None
    torch.testing.assert_close(step(twin), expected)


@pytest.mark.parametrize("name", ["cascade-rcnn", "ssd"])
def test_it_builds_for_inference_with_no_train_cfg(name):
    assert len(build(name, train_cfg=None).eval().test_step(batch((1,)))) == 1


def test_the_sampler_alone_in_a_stock_config_takes_full_effect():
    alone = dict(train_cfg__rcnn__sampler=dict(type="mmwsod.ISRSampler", k=3))
    expected = step(build("faster-rcnn", OFF | dict(isr_n=dict(k=3))))
    torch.testing.assert_close(step(build("faster-rcnn", stock=True, **alone)), expected, rtol=0, atol=0)
    assert build("faster-rcnn", **alone).roi_head.bbox_sampler.shaping.k == 3


ISR = dict(type="ISRSampler", num=8, pos_fraction=0.5)
COMBINED = dict(
    type="CombinedSampler", pos_sampler=dict(type="RandomSampler"), neg_sampler=dict(type="ISRSampler")
)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("faster-rcnn", dict(roi_head__bbox_head__loss_bbox=dict(type="CARLLoss"))),
        ("cascade-rcnn", dict(rpn_head__loss_bbox=dict(type="CARLLoss"))),
        ("atss", dict(bbox_head__loss_bbox=dict(type="mmwsod.CARLLoss"))),
        ("faster-rcnn", dict(train_cfg__rpn__sampler=ISR)),
        ("faster-rcnn", dict(train_cfg__rcnn__sampler=COMBINED)),
        ("retinanet", dict(train_cfg__sampler=ISR)),
    ],
)
def test_a_part_that_would_be_ignored_fails_with_the_lines_to_add(name, options):
    with pytest.raises(UserError, match=r'model = dict\(type="PISA", base='):
        build(name, stock=True, **options)


def test_a_head_of_ones_own_may_hold_carl():
    head = torch.nn.Module()
    head.loss_carl = MODELS.build(dict(type="CARLLoss", bias=0, loss_weight=2))
    assert head.loss_carl(torch.tensor([0.1, 0.3]), torch.tensor([4.0, 8]), 7).item() == pytest.approx(4)


@pytest.mark.parametrize(
    ("name", "pisa", "options", "words"),
    [
        ("retinanet", None, dict(bbox_head__type="FreeAnchorRetinaHead"), "support FreeAnchorRetinaHead"),
        ("retinanet", None, dict(bbox_head__type="PISARetinaHead"), "support PISARetinaHead"),
        ("atss", None, dict(bbox_head__type="PAAHead"), "support PAAHead"),
        ("faster-rcnn", None, dict(roi_head__type="PISARoIHead"), "support PISARoIHead"),
        ("retinanet", None, dict(bbox_head__loss_cls=dict(_delete_=True, type="GHMC", use_sigmoid=True)), "GHMC"),
        ("faster-rcnn", None, dict(train_cfg__rcnn__sampler__type="OHEMSampler"), "isr_n=None"),
        ("retinanet", None, dict(train_cfg__carl=dict(k=1)), "train_cfg's carl"),
        ("retinanet", dict(isr_n={}), {}, "pisa.isr_n needs a two-stage"),
        ("retinanet", dict(isr={}), {}, "pisa.isr is unknown"),
        ("retinanet", dict(carl=dict(b=0)), {}, "pisa.carl.b is unknown"),
        ("retinanet", dict(carl=2), {}, "pisa.carl is 2"),
        ("retinanet", dict(isr_p=dict(bias=2)), {}, "isr_p.bias is 2"),
        ("faster-rcnn", dict(isr_n=dict(k=-1)), {}, "isr_n.k is -1"),
        ("retinanet", None, dict(base=None), "model.base is missing"),
    ],
)
def test_refusals_name_the_cause(name, pisa, options, words):
    with pytest.raises(UserError, match=words):
        build(name, pisa, **options)


def test_the_default_recipes_head_is_refused(tiny_default):
    model = Config.fromfile(tiny_default).model
    model.update(type="PISA", base=model.type)
    with pytest.raises(UserError, match="support CellHead"):
        MODELS.build(model)
