"""A training step and a prediction of each shipped model give the CPU's results on the device."""

import copy

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmengine.structures import InstanceData

from mmwsod.apis import runs
from mmwsod.apis.configs import load_config
from mmwsod.formats.coco import read_boxes
from mmwsod.ops.precision import fast_dtype
from tests.helpers import CMIL_RECIPES, logged, make_sample, random_boxes, small_config


def batch():
    generator = torch.Generator().manual_seed(0)
    images = [torch.randint(256, (3, 56, 56), generator=generator, dtype=torch.uint8) for _ in range(3)]
    contents = [
        (random_boxes(12, 56), [1, -1, 0]),
        (random_boxes(12, 56, 1), [-1] * 3),
        (torch.zeros(0, 4), [1, -1, 1]),
    ]
    return dict(inputs=images, data_samples=[make_sample(boxes, tags, (56, 56)) for boxes, tags in contents])


def step(model, device, amp):
    """The losses, each box's scores before the step, and how the step moved the weights."""
    model = copy.deepcopy(model).to(device)
    model.roi_head.continuation_lambda = 0.45
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    before, optimizer = torch.nn.utils.parameters_to_vector(trained).detach(), torch.optim.SGD(trained, lr=1)
    with torch.no_grad(), torch.autocast(device.type, enabled=amp):
        scores = torch.cat([scores for _, scores in model.eval()(**model.data_preprocessor(batch()))])
    if amp and device.type == "cuda":
        losses = model.train().train_step(batch(), AmpOptimWrapper(optimizer=optimizer, loss_scale=64.0))
    else:  # mmengine has no mixed precision on a CPU.
        with torch.autocast(device.type, enabled=amp):
            losses = model.train().train_step(batch(), OptimWrapper(optimizer))
    change = torch.nn.utils.parameters_to_vector(trained).detach() - before
    return {name: loss.item() for name, loss in losses.items()}, scores.cpu(), change.cpu()


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", CMIL_RECIPES)
def test_a_step_on_cuda_matches_the_cpu(recipe, amp):
    compare_with_the_cpu(recipe, torch.device("cuda"), amp)


@pytest.mark.parametrize("recipe", ["cmil_r50_voc07", "cmil_dinov2-s_voc07"])
def test_a_step_under_the_cpus_own_autocast(recipe):
    compare_with_the_cpu(recipe, torch.device("cpu"), amp=True)


def compare_with_the_cpu(recipe, device, amp):
    config = small_config(recipe).model
    if "dropout" in config.roi_head.region_features:
        config.roi_head.region_features.dropout = 0
    if config.roi_head.get("prior"):
        config.roi_head.prior.update(dropout=0, sparsity=0)
    model = MODELS.build(config)
    (expected_losses, expected_scores, expected_change) = step(model, torch.device("cpu"), amp=False)
    losses, scores, change = step(model, device, amp)

    # In half precision, boxes that nearly tie swap places, and with them the anchors.
    halved = amp or (
        config.backbone.get("frozen") and torch.bfloat16 in map(fast_dtype, (device, torch.device("cpu")))
    )
    assert losses == pytest.approx(expected_losses, rel=0.15 if halved else 1e-2, abs=0.02 if halved else 1e-4)
    torch.testing.assert_close(scores, expected_scores, rtol=0, atol=0.03 if halved else 1e-3)
    assert torch.cosine_similarity(change, expected_change, 0) > (0.7 if halved else 0.99)


@pytest.mark.gpu
def test_every_stage_runs_on_the_gpu(finished_run, tmp_path, empty_cache, amp):
    runs.train(finished_run / "config.py", tmp_path, amp=amp)
    assert logged(tmp_path / "prior", "loss") == pytest.approx(logged(finished_run / "prior", "loss"), rel=0.05)
    assert (read_boxes(tmp_path / "boxes.json").tags() == read_boxes(finished_run / "boxes.json").tags()).all()


def dense_step(model, device, amp):
    """The losses and gradient of one step of the default detector, on the same random windows."""
    model = copy.deepcopy(model).to(device).train()
    data = batch()
    for sample in data["data_samples"]:
        boxes = sample.proposals.bboxes[:3]
        sample.gt_instances = InstanceData(bboxes=boxes, labels=torch.arange(len(boxes)))
    np.random.seed(0)
    with torch.autocast(device.type, enabled=amp):
        losses = model(**model.data_preprocessor(data, True), mode="loss")
        found = model.eval().test_step(batch())
    sum(losses.values()).backward()
    assert [set(sample.pred_instances.labels.tolist()) for sample in found][:2] == [{0}, set()]
    gradient = torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.requires_grad])
    return {name: loss.item() for name, loss in losses.items()}, gradient.cpu()


def test_a_step_of_the_default_detector_matches_the_cpu(tiny_default, device, amp):
    config = load_config(tiny_default, {"model.neck.dropout": 0, "model.test_cfg.score_thr": 0}).model
    model = MODELS.build(config)
    expected_losses, expected_gradient = dense_step(model, torch.device("cpu"), amp=False)
    losses, gradient = dense_step(model, device, amp)
    assert losses == pytest.approx(expected_losses, rel=0.15)
    assert torch.cosine_similarity(gradient, expected_gradient, 0) > 0.7


@pytest.mark.gpu
def test_every_stage_of_the_default_recipe_runs_on_the_gpu(retrained_run, tmp_path, empty_cache, amp):
    runs.train(retrained_run / "config.py", tmp_path, amp=amp, cfg_options={"stages.0.zoom": 2})
    assert (read_boxes(tmp_path / "boxes.json").tags() == read_boxes(retrained_run / "boxes.json").tags()).all()
