import pytest
import torch
from mmdet.registry import TASK_UTILS
from mmengine.structures import InstanceData

from mmwsod import UserError
from mmwsod.models import SafeZoneAssigner
from tests.models.s4od.builders import EVERYWHERE, SUPPORTED, gradient_norm, losses_of, pool_batch, student

MAX_IOU = dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5)
# On the object and in the zone; small, in the zone; the zone itself; half in it; away from it.
PRIORS = [[0, 0, 20, 20], [30, 30, 40, 40], [0, 0, 100, 100], [90, 0, 110, 20], [200, 0, 220, 20]]


def instances(boxes):
    return InstanceData(bboxes=torch.tensor(boxes).float().reshape(-1, 4), labels=torch.zeros(len(boxes)).long())


@pytest.mark.parametrize(
    ("objects", "options", "expected"),
    [
        (PRIORS[:1], {}, [1, -1, -1, 0, 0]),
        ([], {}, [-1, -1, -1, 0, 0]),
        (PRIORS[:1], dict(measure="iou"), [1, 0, -1, 0, 0]),
        (PRIORS[:1], dict(threshold=0.4), [1, -1, -1, -1, 0]),
        (PRIORS[:1], dict(assigner=dict(MAX_IOU, ignore_iof_thr=0.5)), [1, -1, -1, 0, 0]),
    ],
)
def test_only_negatives_are_ignored(objects, options, expected):
    assigner = TASK_UTILS.build(dict(type="SafeZoneAssigner", assigner=MAX_IOU) | options)
    arguments = InstanceData(priors=torch.tensor(PRIORS).float()), instances(objects)
    assert assigner.assign(*arguments, instances(PRIORS[2:3])).gt_inds.tolist() == expected
    assert assigner.assign(*arguments, gt_instances_ignore=instances(PRIORS[2:3])).gt_inds.tolist() == expected
    assert -1 not in assigner.assign(*arguments).gt_inds


def test_a_point_prior_must_lie_in_the_zone():
    assigner = SafeZoneAssigner(dict(type="DynamicSoftLabelAssigner"))
    points = torch.tensor([[4.0, 4, 8, 8], [60, 60, 8, 8]])
    predicted = InstanceData(priors=points, bboxes=torch.zeros(2, 4), scores=torch.zeros(2, 1))
    assert assigner.assign(predicted, instances([]), instances([[0, 0, 9, 9]])).gt_inds.tolist() == [-1, 0]


def test_an_assigner_whose_head_cannot_ignore_is_refused():
    with pytest.raises(UserError, match="SimOTAAssigner"):
        SafeZoneAssigner(dict(type="SimOTAAssigner"))


@pytest.mark.parametrize("name", SUPPORTED)
def test_an_image_that_is_all_safe_zone_gives_no_gradient(name):
    model = student(name, variant="s2od")
    assert gradient_norm(model, model.parse_losses(losses_of(model, pool_batch([0])))[0]) > 1e-6
    assert gradient_norm(model, model.parse_losses(losses_of(model, pool_batch([0], EVERYWHERE)))[0]) == 0


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("faster-rcnn", "rpn_head.rpn_cls"),
        ("retinanet", "bbox_head.retina_cls"),
        ("atss", "bbox_head.atss_cls"),
        ("cell", "bbox_head.classify"),
    ],
)
def test_positives_and_nothing_else_learn_inside_the_zone(name, layer):
    def learning(zones):
        """Which logits are pushed up, and how many down."""
        model, outputs = student(name, variant="s2od"), []
        model.get_submodule(layer).register_forward_hook(lambda _, __, output: outputs.append(output))
        total = model.parse_losses(losses_of(model, pool_batch([1], zones)))[0]
        gradients = torch.cat([one.flatten() for one in torch.autograd.grad(total, outputs)])
        return gradients < 0, int((gradients > 0).sum())

    (up, down), (shielded_up, shielded_down) = learning(None), learning(EVERYWHERE)
    assert up.any() and torch.equal(up, shielded_up)
    # A positive's other class is still pushed down, as is a cell at a box's rim whose target is nearly 0.
    assert shielded_down <= (2 * 36 if name == "cell" else up.sum()) < down


@pytest.mark.parametrize("name", ["faster-rcnn", "cascade-rcnn"])
def test_every_stage_samples_only_positives_in_the_zone(name):
    model, sampled = student(name, variant="s2od"), []
    for head in model.roi_head.bbox_head if name == "cascade-rcnn" else [model.roi_head.bbox_head]:
        head.loss_cls.register_forward_hook(lambda _, arguments, __: sampled.append(arguments[1]))
    losses_of(model, pool_batch([2], EVERYWHERE))
    assert len(sampled) == (3 if name == "cascade-rcnn" else 1)
    assert all(len(labels) >= 2 and labels.max() < 2 for labels in sampled)
