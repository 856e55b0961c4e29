import pytest
import torch
from mmdet.registry import MODELS

from mmwsod import UserError
from tests.helpers import CMIL_RECIPES, make_sample, random_boxes, small_config

BOXES = random_boxes(30)


def build_head(recipe="cmil_dinov2-s_voc07", **options):
    config = small_config(recipe).model.roi_head
    if "dropout" in config.region_features:
        config.region_features.dropout = 0
    if config.get("prior"):  # Both are random.
        config.prior.update(dropout=0, sparsity=0)
    head = MODELS.build({**config, "in_channels": 4, "stride": 8, **options})
    head.continuation_lambda = 0.5
    return head


@pytest.mark.parametrize("recipe", CMIL_RECIPES)
@pytest.mark.parametrize(("boxes", "tags"), [(BOXES, [-1, -1, -1]), (BOXES, [0, 0, 0]), (BOXES[:0], [1, -1, 1])])
def test_no_tags_or_no_proposals_still_give_every_weight_a_finite_gradient(recipe, boxes, tags):
    head = build_head(recipe)
    losses = head.loss([torch.randn(1, 4, 8, 8)], [make_sample(boxes, tags)])
    sum(losses.values()).backward()
    assert all(weight.grad.isfinite().all() for weight in head.parameters())
    if 1 not in tags:
        assert all(loss == 0 for name, loss in losses.items() if name.startswith(("loss_cls", "loss_bbox")))
    if not any(tags):
        assert all((weight.grad == 0).all() for weight in head.parameters())


@pytest.mark.parametrize("recipe", CMIL_RECIPES)
def test_a_padded_batch_gives_the_mean_of_its_images(recipe):
    head, maps = build_head(recipe), torch.randn(2, 4, 8, 8)
    small = random_boxes(20, size=32, seed=1)
    samples = [make_sample(BOXES, [1, -1, 1]), make_sample(small, [-1, 1, 0], shape=(32, 32))]
    alone = head.loss([maps[:1]], samples[:1]), head.loss([maps[1:, :, :4, :4]], samples[1:])
    together = head.loss([maps], samples)
    torch.testing.assert_close(together, {name: (alone[0][name] + alone[1][name]) / 2 for name in together})


@pytest.mark.skipif(torch.__version__ < "2.2", reason="older torchvision cannot pool meta tensors")
@pytest.mark.parametrize("recipe", CMIL_RECIPES)
def test_a_step_stays_on_its_device_and_needs_no_values_on_the_host(recipe, monkeypatch):
    """Meta tensors have no values and mix with no other device. The partition and the NaN check do sync."""
    monkeypatch.setattr("mmwsod.models.roi_heads.cmil_roi_head.stop_unless_finite", lambda *_: None)
    monkeypatch.setattr("mmwsod.models.roi_heads.cmil_roi_head.full_precision", lambda _: torch.enable_grad())
    head = build_head(recipe).to("meta")
    head.continuation_lambda = 1.0
    losses = head.loss([torch.empty(1, 4, 8, 8, device="meta")], [make_sample(BOXES, [1, -1, 1]).to("meta")])
    assert {loss.device.type for loss in losses.values()} == {"meta"}


def test_the_second_branch_learns_from_the_first():
    head = build_head("cmil_vgg16_voc07")
    seen, miner = [], head.miner
    head.miner = lambda boxes, scores, present: seen.append(scores) or miner(boxes, scores, present)
    maps = torch.randn(1, 4, 8, 8)
    head.loss([maps], [make_sample(BOXES, [1, -1, -1])])
    features = head.region_features(maps[0], BOXES, 8, False)[0]
    torch.testing.assert_close(seen[1], head.branches[0](features)[0].softmax(1)[:, :3])


@pytest.mark.parametrize("chosen", [None, [0]])
def test_prediction_is_the_mean_of_the_branches_times_the_prior(chosen):
    head, maps = build_head(branch_weights=(1, 1), test_cfg=dict(branches=chosen)).eval(), torch.randn(1, 4, 8, 8)
    ((_, scores),) = head.score_proposals([maps], [make_sample(BOXES)])
    features = head.region_features(maps[0], BOXES, 8, False)[0]
    each = [head.branches[index](features)[0].softmax(1)[:, :3] for index in chosen or (0, 1)]
    box_prior, image_prior = head.prior(maps[0], None, BOXES / 8)
    torch.testing.assert_close(scores, sum(each) / len(each) * box_prior * image_prior)


@pytest.mark.parametrize("recipe", CMIL_RECIPES)
def test_nan_names_the_image(recipe):
    maps = torch.randn(2, 4, 8, 8)
    maps[1] = torch.nan
    samples = [make_sample(BOXES, [1, -1, -1], name=name) for name in ("good.jpg", "bad.jpg")]
    with pytest.raises(UserError, match=r"NaN.*bad\.jpg"):
        build_head(recipe).loss([maps], samples)


@pytest.mark.parametrize(
    ("options", "tags", "message"),
    [
        (dict(num_classes=5), [1, -1, -1], "num_classes is 5, but the data has 3"),
        (dict(stride=16), [1, -1, -1], "roi_head.stride"),
        (dict(in_channels=9), [1, -1, -1], "roi_head.in_channels"),
        (dict(scorer=None), [1, -1, -1], "region_features and scorer"),
        (dict(test_cfg=dict(nms=0.5)), [1, -1, -1], "test_cfg.nms"),
        (dict(test_cfg=dict(rescore=True)), [1, -1, -1], "test_cfg.vote_iou"),
        (dict(branch=dict(type="DetectorBranch", weighted=True)), [1, -1, -1], "branch.weighted"),
        (dict(miner=dict(type="InstanceMiner")), [1, -1, -1], "roi_head.miner"),
        (dict(prior=dict(type="MaskPrior")), [1, -1, -1], "MaskProposals"),
        ({}, None, "TagDataset"),
    ],
)
def test_wrong_settings_name_their_key(options, tags, message):
    with pytest.raises(UserError, match=message):
        build_head(**options).loss([torch.randn(1, 4, 8, 8)], [make_sample(BOXES, tags)])


def test_voting_moves_boxes_and_rescoring_reorders_them():
    head = build_head(test_cfg=dict(iou_threshold=0.4, vote_iou=0.4, rescore=True))
    boxes = torch.tensor([[0.0, 0, 30, 30], *[[40, 0, 60, 20]] * 4, *[[40, 0, 60, 24]] * 4])
    scores = torch.zeros(9, 3).index_fill(1, torch.tensor([1]), 0.6)
    scores[0, 1] = 0.8
    found = head.detections(boxes, scores, make_sample(boxes))
    torch.testing.assert_close(found.bboxes, torch.tensor([[40.0, 0, 60, 22], [0, 0, 30, 30]]))
    assert found.scores.tolist() == pytest.approx([0.6 * 0.75, 0.8 / 8**0.4])  # The best one has a single vote.
    assert len(head.detections(boxes, 0 * scores, make_sample(boxes))) == 0
    assert head.detections(boxes, 0 * scores, make_sample(boxes, [1, -1, -1])).scores.tolist() == [0]


def test_the_mask_prior_refuses_plain_boxes():
    with pytest.raises(UserError, match="prior needs masks"):
        build_head(prior=dict(type="MaskPrior")).loss([torch.randn(1, 4, 8, 8)], [make_sample(BOXES, [1, -1, 1])])
