import os

import pytest
import torch
from hypothesis import settings
from mmengine import init_default_scope
from mmengine.device import utils as mmengine_devices

import mmwsod  # noqa: F401  Before mmdet, as in a user's script.
from mmwsod.memory import spare_the_collector
from tests.helpers import TINY_RECIPE, narrow, random_sam, shorten, small_config, write_coco, write_voc

# Each core has a worker of its own. Commands that the tests start must round as they do.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    spare_the_collector()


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


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test on each device. The CPU's cases keep it working without a GPU."""
    return torch.device(request.param)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def float32_only(monkeypatch):
    """Hardware with no bfloat16, for exact comparisons."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False, raising=False)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device=None: (7, 0))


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


@pytest.fixture(scope="session")
def tiny_sam(tmp_path_factory):
    """The folder of a SAM 2 with few, random weights."""
    pytest.importorskip("transformers", "5", reason="transformers 5 makes the model, and needs a newer torch")
    return random_sam(tmp_path_factory.mktemp("sam"))


@pytest.fixture(scope="session")
def tiny_default(tiny_sam, tmp_path_factory):
    """The path of the default recipe with tiny models."""
    cfg = narrow(shorten(small_config("default"), tiny_sam))
    cfg.train_dataloader.batch_size = 2
    path = tmp_path_factory.mktemp("recipe") / "tiny_default.py"
    cfg.dump(path)
    return path


@pytest.fixture(scope="session")
def retrained_run(shapes, tiny_default, tmp_path_factory):
    """A run folder of the tiny default recipe. Tests must not change it."""
    from mmwsod.apis.fit import fit

    return fit(shapes / "tags.csv", tmp_path_factory.mktemp("run"), tiny_default).folder


@pytest.fixture
def in_data_folder(tmp_path, monkeypatch, unformatted):
    voc = {"1": [("cat", (5, 5, 40, 30), 0)], "2": [("dog", (1, 1, 60, 40), 0)]}
    for year, split in (("2007", "trainval"), ("2007", "test"), ("2012", "train"), ("2012", "val")):
        write_voc(tmp_path / "data" / "VOCdevkit" / f"VOC{year}", voc, split)
    for split in ("train2017", "val2017"):
        write_coco(tmp_path / "data" / "coco", voc, split)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def unformatted(monkeypatch):
    """yapf takes up to a second each time that a config is printed."""
    monkeypatch.setattr("mmengine.config.config.FormatCode", lambda text, **_: (text, False))
