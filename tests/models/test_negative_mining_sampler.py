import pytest
import torch
from mmdet.registry import MODELS
from mmengine import MessageHub
from mmengine.runner import load_state_dict
from mmengine.structures import InstanceData

from mmwsod import UserError
from mmwsod.models.weights import save_model
from tests.helpers import make_sample, weights
from tests.models.pisa.builders import build, roi_head, step

SAMPLER = dict(type="NegativeMiningSampler", bank_size=8, push_per_image=4, min_bank=4, k=1)
GROUND, THING = torch.eye(4)[:2, :, None, None]


def column(index):
    return [16.0 * index, 0, 16 * index + 16, 16]


def sample(head, features, priors, objects, labels):
    """``features`` say what each 16-pixel column of the image shows."""
    maps = torch.cat([feature.expand(4, 2, 2) for feature in features], 2)[None]
    proposals = InstanceData(priors=torch.tensor(priors))
    truth = InstanceData(bboxes=torch.tensor(objects).reshape(-1, 4), labels=torch.tensor(labels).long())
    return head.bbox_sampler.sample(head.bbox_assigner.assign(proposals, truth), proposals, truth, feats=[maps])


def test_hard_samples_are_unlike_and_like_the_negatives():
    head = roi_head(dict(SAMPLER, num=2, hard_fraction=1))
    sample(head, [GROUND] * 4, list(map(column, range(4))), [], [])
    features = [THING, GROUND, GROUND, GROUND, GROUND, GROUND, THING, THING, THING]
    for _ in range(4):
        found = sample(head, features, list(map(column, (0, 2, 3, 4, 7))), [column(0), column(2)], [0, 0])
        assert (found.pos_inds.tolist(), found.neg_inds.tolist()) == ([1], [4])
        sample(head, [GROUND] * 4, list(map(column, range(4))), [], [])


def test_true_boxes_come_first_and_a_class_with_no_negatives_is_random():
    head, picked = roi_head(dict(SAMPLER, num=2, hard_fraction=1, add_gt_as_proposals=True)), set()
    for _ in range(30):
        found = sample(head, [THING, GROUND, THING, GROUND], list(map(column, range(4))), [column(0)], [0])
        picked |= set(found.neg_inds.tolist())
    assert found.pos_is_gt.tolist() == [1] and picked == {2, 3, 4}


@pytest.mark.parametrize("name", ["faster-rcnn", "cascade-rcnn"])
def test_a_stock_detector_trains_and_resumes_with_it(name, tmp_path):
    keys = (
        [f"train_cfg__rcnn__{stage}__sampler" for stage in range(3)]
        if "cascade" in name
        else ["train_cfg__rcnn__sampler"]
    )
    model, resumed = (build(name, stock=True, **dict.fromkeys(keys, SAMPLER)) for _ in range(2))
    step(model, (1, 0, 1))
    resumed.load_state_dict({key: value.clone() for key, value in model.state_dict().items()})
    assert sum(key.endswith(".rows") for key in resumed.state_dict()) == len(keys)
    torch.testing.assert_close(step(model, (2, 1))[0], step(resumed, (2, 1))[0], rtol=0, atol=0)

    save_model(tmp_path / "model.pth", model, [])
    build(name, stock=True).load_state_dict(weights(tmp_path / "model.pth"))
    load_state_dict(resumed, weights(tmp_path / "model.pth"), strict=True)
    assert not any("bank" in key for key in resumed.state_dict())


def test_a_bank_of_another_size_starts_empty():
    small, large = roi_head(SAMPLER), roi_head(dict(SAMPLER, bank_size=16))
    sample(small, [GROUND], [column(0)], [], [])
    large.load_state_dict(small.state_dict())
    with pytest.warns(UserWarning, match="starts empty"):
        sample(large, [GROUND], [column(0)], [column(0)], [0])
    assert len(large.negative_bank) == 1


def test_a_head_that_passes_no_features_is_refused():
    with pytest.raises(UserError, match="cannot sample for RPNHead"):
        build("faster-rcnn", stock=True, train_cfg__rpn__sampler=SAMPLER)


@pytest.mark.parametrize(("iteration", "expected"), [(0, 2), (10, 0)])
def test_with_tags_it_chooses_the_first_anchors_and_spares_their_like(iteration, expected):
    head = MODELS.build(
        dict(
            type="CMILRoIHead",
            num_classes=2,
            in_channels=4,
            stride=8,
            region_features=dict(type="MeanPoolFeatures", channels=4),
            scorer=dict(type="SubsetSelector", continuation=False),
            branch=dict(type="DetectorBranch", background_iou=(0, 0.4)),
            branch_weights=(1,),
            sampler=SAMPLER,
        )
    )
    hub = MessageHub.get_instance(f"mining{iteration}")
    hub.update_info_dict(dict(iter=iteration, max_iters=100))
    boxes, seen = torch.tensor(list(map(column, range(4)))), []
    head.scorer.register_forward_hook(lambda _, __, output: (output[0], -torch.arange(8.0).view(4, 2)))
    stock_loss = head.branches[0].loss
    head.branches[0].loss = lambda *arguments: seen.append(arguments) or stock_loss(*arguments)
    for name, features, tags in (("a", [GROUND] * 4, [-1, -1]), ("b", [GROUND, GROUND, THING, GROUND], [1, -1])):
        maps = torch.cat([feature.expand(4, 2, 2) for feature in features], 2)[None]
        head.loss([maps], [make_sample(boxes, tags, (16, 64), name)])
    anchors, spared = seen[1][3], seen[1][-1]
    assert anchors.indices.tolist() == [expected] and spared.tolist() == [False, False, True, False]
    assert head.branches[0].masks(torch.eye(4)[0], 1, spared)[1].tolist() == [False, True, False, True]
