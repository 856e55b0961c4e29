import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torchvision.ops import box_iou

from mmwsod import UserError
from mmwsod.engine.muon import MuonAdamW, orthogonalise
from mmwsod.models import CellHead, TimmBackbone
from tests.helpers import make_sample


def build(**options):
    return MODELS.build(
        dict(
            type="CellDetector",
            backbone=dict(type="CachedBackbone"),
            neck=dict(type="AffinityNeck", in_channels=4, channels=16, dropout=0, zoom=options.get("zoom", 1)),
            bbox_head=dict(type="CellHead", num_classes=2, in_channels=16, skip_channels=4, stride=8),
            **options,
        )
    )


def sample_of(boxes, labels, tags=None, shape=(96, 96)):
    sample = make_sample(torch.zeros(0, 4), tags, shape)
    sample.gt_instances = InstanceData(bboxes=torch.tensor(boxes).view(-1, 4), labels=torch.tensor(labels).long())
    return sample


@given(st.integers(0, 1000))
def test_boxes_follow_their_cells_into_a_window(seed):
    np.random.seed(seed)
    fine = torch.zeros(1, 16, 16)
    fine[:, 2:8, 4:12] = 1
    fine[:, 12:] = 5  # The batch's padding.
    sample = sample_of([32.0, 16, 96, 64], [0], shape=(96, 128))
    windows, moved = build(window=12, zoom=2)._cut([fine, fine[:, ::2, ::2]], sample)
    x1, y1, x2, y2 = (moved.gt_instances.bboxes[0] / 8).tolist()
    centres = torch.arange(16) + 0.5
    expected = ((y1 < centres) & (centres < y2))[:, None] & (x1 < centres) & (centres < x2)
    assert all(torch.equal(window[..., 0], expected.float()) for window in windows)
    assert sample.gt_instances.bboxes.tolist() == [[32, 16, 96, 64]]


def test_a_box_that_is_mostly_cut_off_has_no_weight():
    sample = sample_of([0.0, 0, 96, 96], [0])
    for window, weight in ((5, 0), (7, 1)):
        _, moved = build(window=window, scales=(1, 1), stretch=0)._cut([torch.ones(4, 12, 12)], sample)
        assert moved.gt_instances.weights.tolist() == [weight]


def test_background_counts_less_for_a_tagged_class_and_not_for_an_unknown_one():
    head, levels = CellHead(3, 4, 4, 8, tagged_background=0.5), [torch.zeros(1, 4, 2, 2)] * 2
    torch.nn.init.zeros_(head.classify.bias)
    per_class = 0.5 * 4 * math.log(2) * 0.5**2
    for tags, classes in ((None, 3), ([1, 0, -1], 1.5)):
        losses = head.loss(levels, [sample_of([], [], tags)])
        assert (losses["loss_cls"].item(), losses["loss_bbox"].item()) == pytest.approx((classes * per_class, 0))


def scene(generator):
    """Two blocks of different classes, side by side."""
    maps, boxes = 0.1 * torch.randn(4, 12, 12, generator=generator), []
    for label in (0, 1):
        x, y, width, height = (
            int(torch.randint(*span, (), generator=generator)) for span in [(0, 2), (0, 7), (3, 5), (3, 6)]
        )
        maps[label, y : y + height, 6 * label + x : 6 * label + x + width] += 1
        boxes.append([8.0 * edge for edge in (6 * label + x, y, 6 * label + x + width, y + height)])
    return maps, sample_of(boxes, [0, 1])


def test_it_learns_to_find_blocks_in_new_scenes():
    np.random.seed(0)
    model, generator = build(window=12), torch.Generator().manual_seed(0)
    optimizer = MuonAdamW(model.parameters(), lr=1e-2, kernel_lr_ratio=3)
    for _ in range(100):
        maps, samples = zip(*(scene(generator) for _ in range(4)), strict=True)
        optimizer.zero_grad()
        sum(model.loss([torch.stack(maps)], list(samples)).values()).backward()
        optimizer.step()
    maps, sample = scene(generator)
    with torch.no_grad():
        found = model.eval().predict([maps[None]], [sample])[0].pred_instances[:2]
    assert box_iou(found.bboxes[found.labels.argsort()], sample.gt_instances.bboxes).diag().min() > 0.6


def test_a_step_stays_on_its_device_and_needs_no_values_on_the_host(monkeypatch):
    for module in ("dense_heads.cell_head", "necks.affinity_neck"):
        monkeypatch.setattr(f"mmwsod.models.{module}.full_precision", lambda _: torch.enable_grad())
    monkeypatch.setattr("mmwsod.models.necks.affinity_neck.fast_precision", lambda _: torch.enable_grad())
    samples = [sample_of([8.0, 8, 40, 40], [1], [-1, 1]).to("meta"), sample_of([], []).to("meta")]
    losses = build(window=6).to("meta").loss([torch.empty(2, 4, 12, 12, device="meta")], samples)
    assert {loss.device.type for loss in losses.values()} == {"meta"}


def test_nan_in_a_prediction_names_the_image():
    with pytest.raises(UserError, match=r"NaN.*image\.jpg"):
        build().eval().predict([torch.full((1, 4, 12, 12), torch.nan)], [sample_of([], [])])


def test_a_zoomed_backbone_reads_each_tile_alone_and_the_whole_image_shrunk():
    settings = dict(pretrained=False, frozen=True, class_token=True, dynamic_img_size=True, depth=1)
    plain, zoomed = (TimmBackbone("vit_small_patch14_reg4_dinov2", zoom=zoom, **settings) for zoom in (1, 2))
    images = torch.randn(1, 3, 56, 14 * 20)
    tiles, *whole = zoomed(images)
    torch.testing.assert_close(tiles[..., 10:], plain(images[..., 140:])[0], atol=0.05, rtol=0)
    torch.testing.assert_close(whole, list(plain(torch.nn.functional.avg_pool2d(images, 2))))


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalise_keeps_the_directions_and_evens_the_sizes(shape):
    matrix = torch.randn(shape)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalise(matrix) @ right.T
    assert 0.6 < inner.diag().min() <= inner.diag().max() < 1.25
    torch.testing.assert_close(inner, inner.diag().diag(), atol=1e-4, rtol=0)


def test_muon_moves_kernels_and_adamw_the_rest_also_after_a_reload(float32_only):
    layer = torch.nn.Conv2d(2, 3, 1)
    optimizer, kernel, bias = MuonAdamW(layer.parameters(), 0.1, 2, 0.5), layer.weight.clone(), layer.bias.clone()
    gradient = torch.randn_like(kernel)
    for _ in range(2):
        layer.weight.grad, layer.bias.grad = gradient.clone(), torch.ones(3)
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())
        kernel, bias = 0.9 * kernel - 0.2 * orthogonalise(gradient.flatten(1))[..., None, None], 0.95 * bias - 0.1
    torch.testing.assert_close((layer.weight, layer.bias), (kernel, bias), atol=1e-4, rtol=0)
