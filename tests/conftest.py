import os

import pytest
import torch
from hypothesis import settings
from mmengine import init_default_scope
from mmengine.device import utils as mmengine_devices

import mmwsod  # noqa: F401  Before mmdet, as in a user's script.
from tests.helpers import TINY_RECIPE

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def _session(tmp_path_factory):
    os.environ["MMWSOD_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    init_default_scope("mmdet")
    mmengine_devices.DEVICE = "cpu"  # Only there are runs exactly repeatable.


@pytest.fixture(autouse=True)
def _cuda_if_marked(request, monkeypatch):
    if request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(mmengine_devices, "DEVICE", "cuda")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MMWSOD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A folder with train/, test/, tags.csv and truth.json. Tests must not change it."""
    from mmwsod.datasets.generated import generate_shapes

    folder = tmp_path_factory.mktemp("shapes")
    generate_shapes(folder, num_train=8, num_test=3, size=84)
    return folder


@pytest.fixture(scope="session")
def finished_run(shapes, tmp_path_factory):
    """A run folder of the tiny recipe. Tests must not change it."""
    from mmwsod.apis.fit import fit

    return fit(shapes / "tags.csv", tmp_path_factory.mktemp("run"), TINY_RECIPE).folder
