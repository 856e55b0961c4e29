import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from mmwsod.models.classifiers.memory import SelfOrganizingMemory
from mmwsod.ops import memory as ops


def at(*degrees):
    angles = torch.tensor(degrees).float().deg2rad()
    return torch.stack([angles.cos(), angles.sin()], 1)


def degrees(vectors):
    return (vectors[:, 1].atan2(vectors[:, 0]).rad2deg() % 360).tolist()


ROIS, AREAS = at(50, 10, -5, 125, 170, 70).view(1, 2, 3, 2), torch.tensor([[[1, 1, 0.25], [1, 1, 0.5]]])
SUIT = torch.tensor([0])


@pytest.fixture
def memory():
    memory = SelfOrganizingMemory(2, 2)
    counts = torch.tensor([[6.0, 3, 1, 0], [0, 3, 4, 3]])
    memory.load_state_dict(dict(keys=at(0, 60, 120, 180), counts=counts, filled=torch.tensor(4)))
    memory.prepare(20, 10)
    memory.share, memory.decay = 0.5, 1
    return memory


def test_the_worked_example(memory):
    d_scores, r_scores = ops.slot_scores(memory.counts)
    torch.testing.assert_close(
        torch.stack([d_scores[0], r_scores[0]]), torch.tensor([[1, 0.5, 0.2, 0], [0.6, 0.3, 0.1, 0]])
    )
    assert ops.winners(ROIS, memory.keys).flatten().tolist() == [1, 0, 0, 2, 3, 1]
    assert memory.tag_scores(ROIS[0], AREAS[0])[:, 0].tolist() == pytest.approx([0.4, 0.038], abs=5e-4)
    eta, keys = ops.neighbourhood(2, 1)[0], memory.keys.clone()

    bags, weights = memory(ROIS, AREAS, SUIT)
    assert weights.flatten().tolist() == pytest.approx([1 / 6, 2 / 3, 1 / 6, 0, 0, 0])
    assert bags[0].tolist() == pytest.approx([0.9297, 0.2289], abs=1e-4)
    assert eta.tolist() == [1, 0.5, 0.5, 0]
    assert float(-eta @ keys @ functional.normalize(bags)[0]) == pytest.approx(-1.178, abs=1e-3)
    assert degrees(memory.keys) == pytest.approx([1.37, 57.93, 117.25, 180], abs=0.01)
    after = ops.slot_scores(memory.counts)
    assert torch.equal(after[0], d_scores) and after[1][0].tolist() == pytest.approx([7 / 11, 3 / 11, 1 / 11, 0])


def test_the_warm_up_and_a_bag_with_no_merit_use_whole_images(memory):
    memory.eval().share = 0
    assert degrees(memory(ROIS, AREAS, SUIT)[0]) == pytest.approx([87.5])
    memory.share = 0.5
    assert memory(at(*[180] * 6).view_as(ROIS), AREAS, SUIT)[1].flatten().tolist() == [0.5, 0, 0, 0.5, 0, 0]
    assert memory.counts.sum() == 20


def test_padding_is_never_kept_and_ties_go_to_the_first():
    areas = ops.area_scores(torch.tensor([[9.0, 4, 2, 0], [9, 0, 0, 0]]))
    assert areas.tolist() == [[1, 1, 0.5, 0], [1, 0, 0, 0]]
    assert ops.roi_weights(torch.ones(2, 4), areas, areas, 0.5).tolist() == [[0.5, 0.5, 0, 0], [1, 0, 0, 0]]


@given(st.integers(0, 999))
def test_a_batch_updates_as_its_bags_would_one_by_one(seed):
    generator = torch.Generator().manual_seed(seed)
    keys, bags = (functional.normalize(torch.randn(count, 5, generator=generator)) for count in (9, 7))
    labels, counts = torch.randint(3, (7,), generator=generator), torch.rand(3, 9, generator=generator)
    slow_keys, slow_counts = keys.clone(), counts.clone()
    for bag, label in zip(bags, labels, strict=True):
        winner = max(range(9), key=lambda slot: slow_keys[slot] @ bag)
        for slot, key in enumerate(slow_keys):
            if (distance := abs(slot // 3 - winner // 3) + abs(slot % 3 - winner % 3)) <= 1:
                slow_keys[slot] = functional.normalize(
                    key + 0.1 / (1 + distance) * (bag - (bag @ key) * key), dim=0
                )
        slow_counts *= 0.9
        slow_counts[label, winner] += 1
    ops.update_memory(keys, counts, bags, labels, 0.1 * ops.neighbourhood(3, 1), 0.9)
    torch.testing.assert_close((keys, counts), (slow_keys, slow_counts))


def test_the_curriculum_and_the_grid():
    assert [round(100 * ops.kept_share(epoch)) for epoch in range(12)] == [
        0,
        0,
        10,
        15,
        20,
        25,
        30,
        35,
        40,
        40,
        40,
        40,
    ]
    assert [ops.grid_side(*sizes) for sizes in ((14, 10**6), (16, 2289), (2, 10))] == [12, 11, 2]


def test_bags_are_of_one_class_and_classes_come_equally_often():
    labels = torch.tensor([0] * 20 + [1] * 3 + [2])
    bags = ops.draw_bags(labels, 12, 2, torch.Generator().manual_seed(0))
    assert torch.equal(*labels[bags].T) and labels[bags[:, 0]].bincount().tolist() == [4, 4, 4]
    assert len(bags[labels[bags] == 0].unique()) == 8
