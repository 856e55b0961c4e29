"""mmcv's ops against plain references. With a compiled mmcv, the same tests check the references."""

import pytest
import torch
from mmcv import ops
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss
from torch.nn import functional

from mmwsod.compat import stand_in_ops
from mmwsod.compat.missing_extension import standing_in
from tests.helpers import EXAMPLE_BOXES, EXAMPLE_F

only_stand_in = pytest.mark.skipif(not standing_in(), reason="mmcv is compiled")
SCORES = EXAMPLE_F[:, 0]


def test_nms_keeps_a_box_at_the_threshold():
    assert ops.nms(EXAMPLE_BOXES[[2, 5, 4]], SCORES[[2, 5, 4]], 0.5)[1].tolist() == [0, 1]


def test_nms_offset():
    boxes, scores = torch.tensor([[0.0, 0, 1, 1], [1, 0, 2, 1]]), torch.tensor([0.9, 0.8])
    assert [ops.nms(boxes, scores, 0.3, offset=offset)[1].tolist() for offset in (0, 1)] == [[0, 1], [0]]


def test_nms_match_groups_a_box_at_the_threshold():
    groups = ops.nms_match(torch.cat([EXAMPLE_BOXES, EXAMPLE_F], 1), 0.5)
    assert [group.tolist() for group in groups] == [[0, 1], [2, 3, 4, 5]]


def test_roi_align_is_aligned_by_default():
    ramp = torch.arange(8.0).expand(1, 1, 8, 8).clone().requires_grad_()
    pooled = ops.RoIAlign((1, 2), spatial_scale=0.5)(ramp, torch.tensor([[0.0, 4, 4, 12, 12]]))
    assert pooled.flatten().tolist() == [2.5, 4.5]
    pooled.sum().backward()
    assert ramp.grad[0, 0, 2:6, 2:6].unique().tolist() == [1 / 8]


@only_stand_in
def test_focal_loss_matches_mmdets_python_version():
    logits, labels = torch.randn(6, 3, requires_grad=True), torch.tensor([0, 1, 2, 3, 3, 0])
    expected = py_sigmoid_focal_loss(
        logits, functional.one_hot(labels)[:, :3], gamma=1.5, alpha=0.3, reduction="none"
    )
    found = ops.sigmoid_focal_loss(logits, labels, 1.5, 0.3, None, "none")
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss.square().sum(), logits) for loss in (found, expected)))

    weighted = torch.empty(6, 3)
    stand_in_ops.sigmoid_focal_loss_forward(logits.detach(), labels, torch.tensor([2.0, 3, 4]), weighted, 1.5, 0.3)
    torch.testing.assert_close(weighted, expected * torch.tensor([2, 3, 4, 1, 1, 2])[:, None])


@only_stand_in
def test_other_ops_say_how_to_get_them():
    with pytest.raises(NotImplementedError, match=r"softnms needs a compiled mmcv.*pip install"):
        ops.soft_nms(EXAMPLE_BOXES, SCORES)
    with pytest.raises(NotImplementedError, match="pool_mode='max'"):
        ops.RoIAlign(2, pool_mode="max")(torch.zeros(1, 1, 4, 4), torch.zeros(1, 5))
