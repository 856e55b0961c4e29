import math

import pytest
import torch
from mmdet.registry import MODELS
from torch import nn

from mmwsod.models import DetectorBranch, DilatedVGG16, MeanPoolFeatures, RoIPoolFeatures, WSDDNScorer
from mmwsod.ops.int8 import has_int8
from mmwsod.ops.precision import fast_dtype
from mmwsod.ops.pseudo_labels import best_boxes
from tests.helpers import EXAMPLE_BOXES

TINY_VIT = dict(
    type="TimmBackbone",
    model_name="vit_small_patch14_reg4_dinov2",
    pretrained=False,
    class_token=True,
    **dict(depth=1, embed_dim=32, num_heads=2, dynamic_img_size=True),
)


def test_wsddn_by_hand():
    scorer = WSDDNScorer(2, 2)
    scorer.classify = scorer.localize = nn.Identity()
    logits = torch.tensor([[3.0, 1], [1, 1]]).log()
    image_scores, scores = scorer(logits, None, EXAMPLE_BOXES[:2], torch.zeros(2, 2), 1.0)
    torch.testing.assert_close(scores, torch.tensor([[3 / 4 * 3 / 4, 1 / 4 / 2], [1 / 2 / 4, 1 / 2 / 2]]))
    torch.testing.assert_close(image_scores, torch.tensor([11 / 16, 3 / 8]))


def test_oicr_weights_and_regression_by_hand():
    branch = DetectorBranch(1, 1, False, 0.6, (0.05, 0.5), None, weighted=True, regress=True)
    anchors = best_boxes(torch.tensor([[0.0], [0], [0.4], [0], [0], [0]]), torch.tensor([0]))
    losses = branch.loss(torch.zeros(6, 2), torch.zeros(6, 4), EXAMPLE_BOXES, anchors, 1.0)
    assert losses["cls"].item() == pytest.approx(3 * 0.4 * math.log(2) / 6)  # Boxes 2 and 3, and box 0.
    shift, growth = 10 / 80 / 0.1, math.log(100 / 80) / 0.2  # From box 3 to its anchor.
    assert losses["bbox"].item() == pytest.approx(0.4 * (shift - 0.5 + growth - 0.5) / 6)


def test_roi_pool_streams():
    pool = RoIPoolFeatures(1, 49, dropout=0)
    pool.fc6 = pool.fc7 = nn.Identity()
    maps = torch.ones(1, 40, 40)
    maps[0, 13:27, 13:27] = 5
    box, contrast = pool(maps, torch.tensor([[13.0, 13, 27, 27]]), 1, True)
    assert (box == 5).all()
    contrast = contrast.reshape(7, 7)
    assert (contrast[2:5, 2:5] == 0).all()
    assert (contrast[0] == 4).all()  # The frame sees the object, and the context's outer bins do not.


def test_mean_pool_regions():
    pool = MeanPoolFeatures(1, 1, ring_ratio=2)
    pool.embed = pool.mix = nn.Identity()
    maps = torch.ones(1, 8, 8)
    maps[0, 2:6, 2:6], maps[0, 3:5, 3:5] = 2, 7
    features, contrast = pool(maps, torch.tensor([[20.0, 20, 60, 60], [0, 0, 80, 80]]), 10, True)
    assert features.tolist() == [[7, 2, 1], [3.25, 1, 0]]
    assert contrast[0].tolist() == [6, 1]


def test_vgg_has_stride_eight_and_frozen_early_layers():
    backbone = DilatedVGG16(pretrained=False)
    convolutions = [layer for layer in backbone.modules() if isinstance(layer, nn.Conv2d)]
    assert backbone(torch.zeros(1, 3, 32, 48))[0].shape == (1, 512, 4, 6)
    assert [layer.weight.requires_grad for layer in convolutions] == [False] * 4 + [True] * 9
    assert [layer.dilation[0] for layer in convolutions] == [1] * 10 + [2] * 3


def test_timm_backbone_gives_timms_own_patches_and_class_token():
    backbone, images = MODELS.build(TINY_VIT).eval(), torch.randn(2, 3, 28, 42)
    maps, token = backbone(images)
    tokens = backbone.model.forward_features(images)
    torch.testing.assert_close(maps.flatten(2).transpose(1, 2), tokens[:, 5:])
    torch.testing.assert_close(token.flatten(1), tokens[:, 0])


def test_a_frozen_backbone_is_left_out_of_checkpoints_and_comes_back_the_same():
    first, second = (nn.Sequential(MODELS.build(dict(TINY_VIT, frozen=True))) for _ in range(2))
    assert first.state_dict() == {}
    second.load_state_dict({})
    images = torch.randn(1, 3, 28, 28)
    torch.testing.assert_close(first.train()(images), second(images))


def test_int8_changes_a_frozen_backbones_features_a_little_and_only_in_place_of_float32():
    images, cpu = torch.randn(1, 3, 28, 28), torch.device("cpu")
    exact, rounded = (
        MODELS.build(dict(TINY_VIT, embed_dim=48, frozen=True, int8=int8))(images)[0] for int8 in (False, True)
    )
    assert torch.cosine_similarity(exact, rounded).min() > 0.999
    assert torch.equal(exact, rounded) != (has_int8(cpu) and fast_dtype(cpu) is torch.float32)


def test_weights_from_a_local_file(tmp_path):
    source = MODELS.build(dict(TINY_VIT)).model
    torch.save(source.state_dict(), tmp_path / "weights.pth")
    loaded = MODELS.build(dict(TINY_VIT, pretrained=str(tmp_path / "weights.pth"))).model
    torch.testing.assert_close(loaded.state_dict(), source.state_dict())
