import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmwsod.ops.regions import clip_boxes
from mmwsod.ops.view_changes import ViewChange

EVERY_CHANGE = [
    ViewChange(flip=True),
    *(ViewChange(turns=turns) for turns in (1, 2, 3)),
    *(ViewChange(crop=(down, across)) for down in range(5) for across in range(5)),
]


@pytest.mark.parametrize("change", EVERY_CHANGE, ids=lambda change: change.name)
def test_a_box_follows_its_pixels(change):
    image = torch.zeros(1, 40, 60)
    image[:, 12:24, 20:44] = 1
    changed = change.pixels(image)[0]
    x1, y1, x2, y2 = change.boxes(torch.tensor([[20, 12, 44, 24]]), 40, 60)[0].tolist()
    assert changed.shape == change.shape(40, 60)
    # A crop's edges fall within pixels, so the patch is measured by its mass and its centre.
    for mass, start, end in ((changed.sum(0), x1, x2), (changed.sum(1), y1, y2)):
        centre = (mass * (torch.arange(len(mass)) + 0.5)).sum() / mass.sum()
        tolerance = 0.11 if change.crop else 1e-5
        assert (centre, mass.sum() / mass.max()) == pytest.approx(((start + end) / 2, end - start), abs=tolerance)


def test_hand_worked_boxes():
    box = torch.tensor([[10.0, 0, 30, 20]])
    assert ViewChange(turns=1).boxes(box, 50, 100).tolist() == [[0, 70, 20, 90]]
    assert ViewChange(crop=(4, 0)).boxes(box, 50, 100).tolist() == [[12.5, -12.5, 37.5, 12.5]]


def test_low_precision_does_not_move_a_box():
    with torch.autocast("cpu", torch.bfloat16):
        moved = ViewChange(flip=True).boxes(torch.tensor([[96.625, 0, 200, 9]]), 800, 1300)
    assert moved[0, 2] == 1203.375


@given(st.integers(0, 2**128))
def test_a_drawn_change_is_known_and_maps_the_image_onto_all_of_the_view(seed):
    change = ViewChange.drawn(seed)
    height, width = change.shape(33, 71)
    whole = clip_boxes(change.boxes(torch.tensor([[0, 0, 71, 33]]), 33, 71), height, width)
    assert change in EVERY_CHANGE and whole[0].tolist() == pytest.approx([0, 0, width, height])
