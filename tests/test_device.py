import pytest
import torch
from mmengine.device import get_device, utils

import mmwsod
from mmwsod.cli import main
from mmwsod.device import current_device


@pytest.fixture(autouse=True)
def _restored(monkeypatch):
    monkeypatch.setattr(utils, "DEVICE", "cuda")


def test_the_choice_reaches_mmengines_runners():
    mmwsod.set_device("cpu")
    assert (get_device(), current_device()) == ("cpu", torch.device("cpu"))


def test_apples_gpu_is_passed_over(monkeypatch):
    monkeypatch.setattr(utils, "DEVICE", "mps")
    assert current_device().type == get_device() == "cpu"


@pytest.mark.parametrize(("name", "message"), [("gpu", "must be cpu, cuda"), ("cuda:99", "but torch sees")])
def test_a_device_that_is_not_there_is_refused(name, message, capsys):
    assert main(["detect", "run", "photo.jpg", "--device", name]) == 1
    assert message in capsys.readouterr().err
