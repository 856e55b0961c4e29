import torch
from hypothesis import given
from hypothesis import strategies as st

from mmwsod.ops.ranks import hierarchical_ranks, interleave_groups, places_within, true_indices


def test_places_and_interleaving():
    groups = torch.tensor([7, 7, 2, 7, 2, 9])
    assert places_within(groups).tolist() == [0, 1, 0, 2, 1, 0]
    assert interleave_groups(groups).tolist() == [0, 2, 5, 1, 4, 3]


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 5)), max_size=30))
def test_hierarchical_ranks_match_plain_sorting(items):
    keys = [(-value, at) for at, (value, _) in enumerate(items)]
    groups = [group for _, group in items]
    local = [
        sum(groups[j] == groups[i] and keys[j] < keys[i] for j in range(len(items))) for i in range(len(items))
    ]
    expected = [
        sum(
            groups[j] % 2 == groups[i] % 2 and (local[j], keys[j]) < (local[i], keys[i]) for j in range(len(items))
        )
        for i in range(len(items))
    ]
    values, groups = torch.tensor(items).reshape(-1, 2).T
    assert hierarchical_ranks(values.float(), groups, groups % 2).tolist() == expected


@given(st.lists(st.booleans(), max_size=20))
def test_true_indices(flags):
    mask = torch.tensor(flags, dtype=torch.bool)
    assert torch.equal(true_indices(mask, sum(flags)), mask.nonzero()[:, 0])
