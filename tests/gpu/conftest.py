import pytest
import torch


@pytest.fixture(autouse=True)
def _exact_convolutions():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture(params=[False, True], ids=["float32", "amp"])
def amp(request):
    return request.param
