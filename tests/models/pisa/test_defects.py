"""One test for each defect of mmdet 3.3.0's PISA, numbered as in docs/pisa.md."""

import math

import pytest
import torch
from mmdet.models.task_modules import SamplingResult
from mmdet.registry import MODELS
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from mmwsod.models.adapters.roi import RoIAdapter
from mmwsod.models.pisa_settings import Shaping
from mmwsod.ops.prime_samples import carl_weights, iou_importance, isr_weights
from tests.models.pisa.builders import OBJECT, OFF, box_loss, build, overlapping, roi_head, sample_negatives, step

IOUS, SCORES = [0.8, 0.6, 0.9, 0.7, 0.65, 0.55], torch.tensor([0.6, 0.3, 0.7, 0.8, 0.5, 0.4])
WEIGHTS = [0.79913, 0.08879, 2.21981, 1.42068, 0.35517, 2.21981]
CARL_WEIGHTS = torch.tensor([1.0625, 0.6875, 1.1875, 1.3125, 0.9375, 0.8125])
TRUE_CLASS = functional.one_hot(torch.tensor([0] * 5 + [1]), 3).bool()
CODER = dict(type="DeltaXYWHBBoxCoder")

ALARMS = torch.tensor([0.9, 0.8, 0.6, 0.3, 0.2, 0.02])
ALARM_BOXES = torch.tensor(OBJECT) + torch.tensor([0, 5, 200, 205, 400, 600])[:, None]
ALARM_LOGITS = torch.stack([ALARMS, torch.full((6,), 1e-12), 1 - ALARMS], 1).log()
ALARM_WEIGHTS = [1.16068, 1.05955, 0.94769, 0.82072, 0.67012, 0.67012]
ISR_N = dict(type="ISRSampler")


def with_pisa(head):
    adapter = RoIAdapter.of(head.bbox_head)
    adapter.isr_p, adapter.carl = Shaping(2, 0), MODELS.build(dict(type="CARLLoss"))
    return head


def example():
    logits = torch.where(TRUE_CLASS, SCORES[:, None], (1 - SCORES[:, None]) / 2).log().requires_grad_()
    return [overlapping(IOUS, [0, 0, 0, 1, 1, 2], labels=(0, 0, 1))], logits


def test_the_worked_example():
    results, logits = example()
    losses, weights = box_loss(with_pisa(roi_head(bbox_coder=CODER)), results, logits)
    assert weights.tolist() == pytest.approx(WEIGHTS, abs=1e-5)
    found = [losses[name].item() for name in ("loss_cls", "loss_bbox", "loss_carl")]
    assert found == pytest.approx([3.9041 / 6, 0.11730, 0.10314], abs=1e-5)
    losses["loss_carl"].backward()
    expected = [-0.00352, 0.00363, -0.00420, -0.00055, 0.00135, 0.00796]
    assert logits.grad[TRUE_CLASS].tolist() == pytest.approx(expected, abs=1e-5)


def test_1_objects_of_a_third_image_are_their_own():
    results = [overlapping([0.9, 0.8]), overlapping([0.7, 0.6]), overlapping([0.55])]
    _, weights = box_loss(with_pisa(roi_head()), results, torch.zeros(5, 3))
    assert weights.tolist() == pytest.approx([2.27273, 0.36364, 1.45455, 0.09091, 0.81818], abs=1e-5)


def test_2_decoded_targets_are_not_decoded_again():
    losses, weights = box_loss(
        with_pisa(roi_head(reg_decoded_bbox=True, loss_bbox=dict(type="L1Loss"))), *example()
    )
    assert weights.tolist() == pytest.approx(WEIGHTS, abs=1e-5)
    assert losses["loss_carl"].item() == pytest.approx(
        (CARL_WEIGHTS * 100 * (1 - torch.tensor(IOUS))).mean().item()
    )


@pytest.mark.parametrize("loss", [dict(type="IoULoss", mode="linear"), dict(type="GIoULoss")])
def test_3_a_loss_of_one_value_per_box_counts_once(loss):
    losses, _ = box_loss(with_pisa(roi_head(reg_decoded_bbox=True, loss_bbox=loss)), *example())
    assert losses["loss_carl"].item() == pytest.approx((CARL_WEIGHTS * (1 - torch.tensor(IOUS))).mean().item())


def test_4_losses_that_all_round_to_zero():
    _, weights = box_loss(with_pisa(roi_head()), [overlapping([0.9, 0.8])], torch.tensor([[200.0, 0, 0]] * 2))
    assert weights.tolist() == [1, 0.25]
    head = roi_head(ISR_N | dict(score_thr=0))
    result = sample_negatives(head, ALARM_BOXES[:2], torch.tensor([[-30.0, -90, 0], [-31, -90, 0]]))
    assert result.neg_weights.tolist() == pytest.approx([1, 0.5**0.5])


def test_5_an_ignored_sample_stays_ignored_and_the_input_unchanged():
    old = torch.tensor([0.0, 2, 1])
    new = isr_weights(torch.tensor([1, 1, 0.0]), torch.ones(3), k=1, bias=0.5, label_weights=old)
    assert new.tolist() == pytest.approx([0, 2.4, 0.6]) and old.tolist() == [0, 2, 1]


@pytest.mark.parametrize("part", OFF)
def test_6_each_part_works_alone(part):
    (plain, plain_gradients), (losses, gradients) = (
        step(build("faster-rcnn", pisa)) for pisa in (OFF, OFF | {part: {}})
    )
    assert ("loss_carl" in losses) == (part == "carl")
    name = "roi_head.bbox_head.fc_cls.weight"
    assert not torch.allclose(gradients[name], plain_gradients[name], rtol=1e-3, atol=1e-7)
    if part != "isr_n":  # The same RoIs, and ISR-P keeps the total.
        torch.testing.assert_close(losses["loss_cls"], plain["loss_cls"])


@pytest.mark.parametrize("first", [True, False])
def test_7_an_image_with_no_negatives_leaves_the_others_weights(first):
    head = roi_head(ISR_N)
    results = [sample_negatives(head, ALARM_BOXES[:count], ALARM_LOGITS[:count]) for count in (0, 6)]
    assert results[0].neg_weights.shape == (0,) and results[1].neg_inds.tolist() == [0, 2, 4, 1, 3, 5]
    _, weights = box_loss(head, results if first else results[::-1], ALARM_LOGITS)
    assert weights.tolist() == pytest.approx(ALARM_WEIGHTS, abs=1e-5)


def test_8_the_result_is_an_ordinary_one_and_each_stage_asks_its_own_head():
    assert type(sample_negatives(roi_head(ISR_N), ALARM_BOXES, ALARM_LOGITS)) is SamplingResult
    model, passes = build("cascade-rcnn"), []
    for stage, head in enumerate(model.roi_head.bbox_head):
        head.register_forward_hook(lambda *_, stage=stage: passes.append((stage, torch.is_grad_enabled())))
    step(model)
    assert passes == [(stage, trains) for stage in range(3) for trains in (False, False, True)]


@pytest.mark.parametrize("agnostic", [True, False])
def test_9_clusters_follow_the_regressed_boxes_in_both_layouts(agnostic):
    head = roi_head(ISR_N | dict(num=3), reg_class_agnostic=agnostic, bbox_coder=CODER)
    deltas = torch.zeros(6, 4 if agnostic else 8)
    deltas[1, 0] = 9  # Out of the first cluster.
    assert sample_negatives(head, ALARM_BOXES, ALARM_LOGITS).neg_inds.tolist() == [0, 2, 4]
    assert sample_negatives(head, ALARM_BOXES, ALARM_LOGITS, deltas).neg_inds.tolist() == [0, 1, 2]


def test_10_wanting_no_negatives():
    result = sample_negatives(roi_head(ISR_N | dict(neg_pos_ub=0)), ALARM_BOXES, ALARM_LOGITS)
    assert result.neg_inds.shape == result.neg_weights.shape == (0,)


def test_11_a_sigmoid_head_is_read_by_its_sigmoid():
    sigmoid = dict(loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=True), bbox_coder=CODER)
    logits = torch.tensor([[0.0, -9, -9], [2, -9, 9]])  # A softmax would put the first far ahead.
    head = roi_head(ISR_N | dict(num=1), **sigmoid)
    assert sample_negatives(head, ALARM_BOXES[::3], logits).neg_inds.tolist() == [1]
    losses, _ = box_loss(with_pisa(roi_head(**sigmoid)), example()[0], SCORES.logit()[:, None].expand(6, 3))
    assert losses["loss_carl"].item() == pytest.approx(0.10314, abs=1e-5)


def test_11_the_extra_passes_change_no_statistics():
    seesaw = dict(_delete_=True, type="SeesawLoss", num_classes=2)
    model = build(
        "faster-rcnn",
        roi_head__bbox_head=dict(type="Shared4Conv1FCBBoxHead", norm_cfg=dict(type="BN"), loss_cls=seesaw),
    )
    step(model)
    head = model.roi_head.bbox_head
    assert head.shared_convs[0].bn.num_batches_tracked == 1 and head.shared_convs[0].bn.training
    assert head.loss_cls.cum_samples.sum() == 2 * 16


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_12_half_precision_keeps_the_order_of_many_alarms(half):
    logits = torch.zeros(1100, 3, dtype=half)
    logits[-40:, 0] = torch.arange(1, 41) / 16
    boxes = torch.tensor(OBJECT) + 200 * torch.arange(1100)[:, None]
    result = sample_negatives(roi_head(ISR_N | dict(num=40)), boxes, logits, torch.zeros(1100, 8, dtype=half))
    assert result.neg_inds.tolist() == list(range(1099, 1059, -1))
    assert result.neg_weights.dtype == torch.float32 and (result.neg_weights.diff() < 0).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("retinanet", dict(bbox_head__loss_cls=dict(_delete_=True, type="CrossEntropyLoss", use_sigmoid=False))),
        ("ssd", dict(train_cfg__smoothl1_beta=0.05)),
    ],
)
def test_13_dense_heads_use_their_own_losses(name, options):
    losses, _ = step(build(name, dict(carl=dict(k=0)), **options))
    torch.testing.assert_close(losses["loss_carl"], losses["loss_bbox"])
    torch.testing.assert_close(losses["loss_cls"], step(build(name, stock=True, **options))[0]["loss_cls"])


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.append(str(operation))
        return operation(*args, **(kwargs or {}))


def test_14_no_loop_over_objects_and_no_sync():
    def operations(objects):
        head, priors = with_pisa(roi_head()), 2 * objects
        results = [overlapping([0.7] * priors, [*range(objects)] * 2, labels=[0] * objects)]
        with Operations() as seen:
            box_loss(head, results, torch.zeros(priors, 3))
        return seen.names

    assert operations(2) == operations(40)
    boxes, ids = torch.empty(9, 4, device="meta"), torch.empty(9, dtype=torch.long, device="meta")
    importance = iou_importance(boxes, boxes, ids, ids)  # These tensors have no values to read back.
    assert math.prod((isr_weights(importance, importance, 2, 0) * carl_weights(importance, 1, 0.2)).shape) == 9
