import copy

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmengine import MessageHub
from mmengine.optim import OptimWrapper

from mmwsod import UserError
from mmwsod.models import SelectiveNet
from mmwsod.ops.box_groups import AMBIGUOUS, NEGATIVE, NUM_CUES
from mmwsod.ops.view_changes import ViewChange
from tests.helpers import weights
from tests.models.s4od.builders import (
    SUPPORTED,
    gradient_norm,
    losses_of,
    pool_batch,
    stock_config,
    student,
    teacher_files,
)


@pytest.fixture(autouse=True)
def _no_earlier_run(request):
    MessageHub.get_instance(request.node.nodeid)
    np.random.seed(0)


@pytest.mark.parametrize("name", SUPPORTED)
def test_labelled_images_train_as_in_the_stock_detector(name):
    model, stock = student(name, variant="s2od"), MODELS.build(stock_config(name)).train()
    stock.load_state_dict(model.state_dict())
    assert type(model) is type(stock)
    totals = [one.parse_losses(losses_of(one, pool_batch([2, 1])))[0] for one in (model, stock)]
    assert totals[0] == totals[1]


@pytest.mark.parametrize("name", SUPPORTED)
def test_the_consistency_term_trains_the_neck(name):
    model = student(name)
    losses = losses_of(model, pool_batch([1, 3, 2], unlabeled=(1, 2)))
    assert losses["positive_boxes"] == 5 and 0 < losses["feature_spread"] < 1
    assert gradient_norm(model.neck, losses["loss_consistency"]) > 1e-4
    without_pool = losses_of(model, pool_batch([1]))
    assert without_pool.keys() == losses.keys() and gradient_norm(model, without_pool["loss_consistency"]) == 0


@pytest.mark.parametrize("change", [ViewChange(flip=True), *(ViewChange(turns=turns) for turns in (1, 2, 3))])
def test_features_that_turn_with_the_pixels_are_consistent(change, monkeypatch):
    model = student("retinanet")
    monkeypatch.setattr(ViewChange, "drawn", lambda seed: change)
    model.extract_feat = lambda images: [
        torch.nn.functional.adaptive_avg_pool2d(images[..., :112, :112], size).repeat(1, 11, 1, 1)[:, :32]
        for size in (14, 7, 4, 2, 1)
    ]
    assert losses_of(model, pool_batch([3], unlabeled=[0]))["loss_consistency"] < 1e-9
    monkeypatch.setattr(ViewChange, "boxes", lambda self, boxes, *shape: boxes)
    assert losses_of(model, pool_batch([3], unlabeled=[0]))["loss_consistency"] > 1e-4


def test_a_box_that_a_crop_cuts_is_left_out(monkeypatch):
    monkeypatch.setattr(ViewChange, "drawn", lambda seed: ViewChange(crop=(4, 4)))
    data = pool_batch([1], unlabeled=[0])
    data["data_samples"][0].gt_instances.bboxes = torch.tensor([[10.0, 30, 60, 80]])
    assert losses_of(student("atss"), data)["loss_consistency"] == 0


@pytest.mark.parametrize("name", SUPPORTED)
def test_joint_training_leaves_the_teacher_as_it_was(name, tmp_path):
    model = student(name, **teacher_files(name, tmp_path))
    before, optimizer = copy.deepcopy(model.state_dict()), OptimWrapper(torch.optim.SGD(model.parameters(), 1e-3))
    for _ in range(2):
        logged = model.train().train_step(pool_batch([2, None]), optimizer)
    assert logged["positive_boxes"] > 0 == logged["ambiguous_boxes"] == logged["negative_boxes"]
    assert model.state_dict().keys() == before.keys() == weights(tmp_path / "teacher.pth").keys()
    assert any(not torch.equal(weight, before[key]) for key, weight in model.state_dict().items())
    teacher = model.loss.teacher.detector
    torch.testing.assert_close(teacher.state_dict(), weights(tmp_path / "teacher.pth"), rtol=0, atol=0)


@pytest.mark.parametrize(("group", "key"), [(NEGATIVE, "negative_boxes"), (AMBIGUOUS, "ambiguous_boxes")])
def test_the_groups_are_counted(group, key, tmp_path):
    losses = losses_of(
        student("retinanet", **teacher_files("retinanet", tmp_path, group)), pool_batch([1, None, None])
    )
    assert {name: int(count) for name, count in losses.items() if name.endswith("_boxes") and count} == {key: 10}


def test_an_image_in_which_the_teacher_finds_nothing_is_not_background(tmp_path):
    model = student("retinanet", variant="sod", score_thr=1, **teacher_files("retinanet", tmp_path))
    with_it, without = (model.parse_losses(losses_of(model, pool_batch(counts)))[0] for counts in ([2, None], [2]))
    assert with_it == without
    assert gradient_norm(model, model.parse_losses(losses_of(model, pool_batch([None])))[0]) == 0


def test_a_teacher_that_finds_nothing_stops_the_run(tmp_path):
    MessageHub.get_current_instance().update_info("max_iters", 2)
    model = student("atss", variant="sod", score_thr=1, **teacher_files("atss", tmp_path))
    losses_of(model, pool_batch([1, None]))
    with pytest.raises(UserError, match=r"no positive box on 2 unlabelled images.*s4od\.score_thr"):
        losses_of(model, pool_batch([1, None]))


def test_files_that_do_not_fit_stop_the_run(tmp_path):
    files = teacher_files("atss", tmp_path)
    for name, settings, message in [
        ("retinanet", files, r"teacher\.pth does not fit the config's model"),
        ("atss", files | dict(selective_net=files["teacher"]), "does not hold a selective net"),
        ("atss", files | dict(selective_net=None), r"needs s4od\.selective_net"),
        ("atss", {}, r"Set model\.s4od\.teacher"),
    ]:
        with pytest.raises(UserError, match=message):
            losses_of(student(name, **settings), pool_batch([1, None]))
    MessageHub.get_current_instance().update_info("dataset_meta", dict(classes=("b", "a")))
    with pytest.raises(UserError, match="another order"):
        losses_of(student("atss", **files), pool_batch([1, None]))


@pytest.mark.parametrize("name", ["faster-rcnn", "atss"])
def test_pisa_and_s4od_work_together(name, tmp_path):
    model = student(name, dict(pisa={}), **teacher_files(name, tmp_path))
    for key in ("loss_carl", "loss_consistency"):
        assert gradient_norm(model, losses_of(model, pool_batch([2, None]))[key]) > 0


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("fcos", {}, "FCOSHead"),
        ("ssd", {}, "SSDHead"),
        ("mask-rcnn", {}, "MaskRCNN"),
        ("atss", dict(variant="s3od"), r"s4od\.variant"),
        ("atss", dict(threshold=0.5), r"s4od\.threshold is unknown"),
        ("atss", dict(safe_zone=dict(measure="giou")), "'giou'"),
        ("cell", dict(changes=dict(neck=None)), "needs a neck or backbone that trains"),
    ],
)
def test_refusals(name, settings, message):
    with pytest.raises(UserError, match=message):
        student(name, **settings)


def test_the_selective_net_learns_from_both_towers_and_the_class():
    features, cues, labels = torch.randn(900, 4), torch.randn(900, NUM_CUES), torch.randint(2, (900,))
    groups = (features[:, 0] > 0).long() + (cues[:, 0] * (2 * labels - 1) > 0)
    net = SelectiveNet(4, 16, 16, num_classes=2)
    net.fit((features[:700], cues[:700], labels[:700]), groups[:700], 1, 128, 0.03)
    assert (net(features, cues, labels).argmax(1) == groups)[700:].float().mean() > 0.85
