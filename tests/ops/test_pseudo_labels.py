import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou

from mmwsod.ops.pseudo_labels import best_boxes, mist_boxes, nearest_anchors, sample_mask, split_by_overlap
from tests.helpers import EXAMPLE_BOXES, random_boxes


def test_each_box_follows_the_nearest_anchor_of_a_present_class():
    scores = torch.zeros(6, 3)
    scores[0, 0], scores[5, 1], scores[2, 2] = 1, 9, 2
    anchors = best_boxes(scores, torch.tensor([0, 2]))
    overlaps, nearest = nearest_anchors(EXAMPLE_BOXES, anchors)
    assert anchors.labels[nearest].tolist() == [0, 0, 2, 2, 2, 2]
    torch.testing.assert_close(overlaps, torch.tensor([1, 0.8, 1, 0.8, 7 / 13, 0.5]))


@given(seed=st.integers(0, 1000), share=st.sampled_from([0.001, 0.15, 1]))
def test_mist_matches_the_literal_rule(seed, share):
    boxes = random_boxes(50, seed=seed)
    scores = torch.rand(len(boxes), 3, generator=torch.Generator().manual_seed(seed))
    iou, expected = box_iou(boxes, boxes), []
    for label in (0, 2):
        best = scores[:, label].argsort(descending=True)[: max(1, int(share * len(boxes)))].tolist()
        expected += [
            (box, label) for i, box in enumerate(best) if all(iou[box, other] < 0.2 for other in best[:i])
        ]
    anchors = mist_boxes(boxes, scores, torch.tensor([0, 2]), share, 0.2)
    assert (
        list(zip(anchors.indices[anchors.valid].tolist(), anchors.labels[anchors.valid].tolist(), strict=True))
        == expected
    )
    assert anchors.valid[nearest_anchors(boxes, anchors)[1]].all()


def test_the_background_floor_holds_unless_nothing_is_left():
    def background(*overlaps):
        return split_by_overlap(torch.tensor(overlaps), 0.6, (0.1, 0.4))[1].tolist()

    assert background(0.05, 0.1, 0.4) == [False, True, False]
    assert background(0.05, 0.0, 0.4) == [True, True, False]


def test_sampling_is_uniform_within_the_mask():
    mask = torch.arange(10) < 4
    draws = torch.stack([sample_mask(mask, 2) for _ in range(1000)])
    assert (draws.sum(1) == 2).all()
    torch.testing.assert_close(draws.float().mean(0), mask * 0.5, atol=0.06, rtol=0)
    assert torch.equal(sample_mask(mask, 99), mask)
