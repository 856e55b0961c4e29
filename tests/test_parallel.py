import pytest
import torch

from mmwsod.parallel import model_map


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(("cores", "each"), [(1, 1), (3, 1), (16, 2)])
def test_workers_share_torchs_threads_and_give_them_back(threads, cores, each):
    threads(cores)
    assert list(model_map(lambda item: (item, torch.get_num_threads()), range(20))) == [
        (item, each) for item in range(20)
    ]
    assert torch.get_num_threads() == cores


def test_an_error_gives_the_threads_back_too(threads):
    threads(2)
    with pytest.raises(ZeroDivisionError):
        list(model_map(lambda item: 1 / item, [1, 0]))
    assert torch.get_num_threads() == 2
