import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmwsod.parallel import alike_batches, model_map

CPU = torch.device("cpu")


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(("cores", "each"), [(1, 1), (3, 1), (16, 2)])
def test_workers_share_torchs_threads_and_give_them_back(threads, cores, each):
    threads(cores)
    assert list(model_map(lambda item: (item, torch.get_num_threads()), range(20), CPU)) == [
        (item, each) for item in range(20)
    ]
    assert torch.get_num_threads() == cores


def test_an_error_gives_the_threads_back_too(threads):
    threads(2)
    with pytest.raises(ZeroDivisionError):
        list(model_map(lambda item: 1 / item, [1, 0], CPU))
    assert torch.get_num_threads() == 2


def test_batches_leave_as_soon_as_they_are_full():
    assert list(alike_batches([1, 2, 4, 3, 6, 5], lambda number: number % 2, 2)) == [[2, 4], [1, 3], [6], [5]]


@given(st.lists(st.integers(0, 30), max_size=80), st.integers(1, 5))
def test_every_item_is_in_one_batch_of_its_own_kind(items, size):
    batches = list(alike_batches(items, lambda number: number % 12, size))
    assert sorted(item for batch in batches for item in batch) == sorted(items)
    assert all(len(batch) <= size and len({item % 12 for item in batch}) == 1 for batch in batches)
