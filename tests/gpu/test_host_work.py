"""Training steps keep their tensors on the device, and wait for it no more often with more boxes or classes."""

import warnings

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData

from tests.helpers import make_sample, random_boxes, small_config

RECIPES = ["cmil_dinov2-s_voc07", "default", "mist_vgg16_voc07"]


def head_of(recipe, classes):
    """The model, to be fed with features."""
    config = small_config(recipe, classes).model
    config.backbone = dict(type="CachedBackbone")
    model = MODELS.build(config).train()
    if hasattr(model, "roi_head"):
        model.roi_head.continuation_lambda = 1.0  # The partition's one visit to the host needs real values.
    return model


def batch_for(model, boxes, classes):
    head = getattr(model, "roi_head", None)
    side = 112 // (head or model.bbox_head).stride
    sample = make_sample(random_boxes(boxes, 112), [1] * (classes - 1) + [-1], (112, 112))
    objects = sample.proposals.bboxes[: classes - 1]
    sample.gt_instances = InstanceData(bboxes=objects, labels=torch.arange(len(objects)))
    return torch.randn(1, head.in_channels if head else 384, side, side), sample


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", RECIPES)
def test_syncs_do_not_grow_with_boxes_or_classes(recipe):
    def count_syncs(boxes, classes):
        model = head_of(recipe, classes).cuda()
        if hasattr(model, "roi_head"):
            model.roi_head.continuation_lambda = 0.5
        maps, sample = (part.to("cuda") for part in batch_for(model, boxes, classes))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                sum(model.loss((maps,), [sample]).values()).backward()
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return sum("called a synchronizing" in str(warning.message) for warning in caught)

    assert count_syncs(200, 9) == count_syncs(20, 3) <= 4


@pytest.mark.skipif(torch.__version__ < "2.6", reason="fake tensors of older torch lack some ops")
@pytest.mark.parametrize("recipe", RECIPES)
def test_no_tensor_is_left_on_the_cpu(recipe, monkeypatch, float32_only):
    """Fake CUDA tensors have no values and need no GPU, and refuse to mix with the CPU's as real ones do."""
    from torch._subclasses.fake_tensor import FakeTensorMode

    monkeypatch.setattr("mmwsod.models.roi_heads.cmil_roi_head.stop_unless_finite", lambda *_: None)
    np.random.seed(0)
    model = head_of(recipe, 3)
    maps, sample = batch_for(model, 20, 3)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Autocast remarks that there is no GPU.
        for module in model.modules():
            for held in (module._parameters, module._buffers):
                held.update({name: one.to("cuda") for name, one in held.items() if one is not None})
        losses = model.loss((maps.to("cuda"),), [sample.to("cuda")])
    assert {loss.device.type for loss in losses.values()} == {"cuda"}
