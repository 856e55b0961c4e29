import pytest
import torch


@pytest.fixture(autouse=True)
def _exact_convolutions():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """The device to compare with float32 on the CPU. The CPU's cases keep the tests working without a GPU."""
    return torch.device(request.param)


@pytest.fixture(params=[False, True], ids=["float32", "amp"])
def amp(request):
    return request.param
