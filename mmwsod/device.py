"""The device that models run on. mmengine keeps the choice, so that its runners and our own loops agree."""

import torch
from mmengine.device import utils as mmengine_device

from mmwsod.errors import UserError

_GPU_BATCH = 16


def set_device(name: str) -> None:
    """For the rest of this process: ``cpu``, ``cuda``, or one GPU such as ``cuda:1``."""
    kind, _, index = name.partition(":")
    if name != "cpu":
        if kind != "cuda" or not (name == "cuda" or index.isdecimal()):
            raise UserError(f"--device is {name!r}, but must be cpu, cuda, or one GPU such as cuda:1.")
        if int(index or 0) >= (count := torch.cuda.device_count()):
            raise UserError(f"--device is {name}, but torch sees {count} GPUs.")
        if index:
            torch.cuda.set_device(int(index))
    mmengine_device.DEVICE = kind


def current_device() -> torch.device:
    """With the GPU's index, because a bare ``cuda`` is the first GPU in every new thread, whatever the rank."""
    if (kind := mmengine_device.get_device()) == "mps":  # It lacks float64, and some of torchvision's ops.
        kind = mmengine_device.DEVICE = "cpu"
    return torch.device(kind, torch.cuda.current_device()) if kind == "cuda" else torch.device(kind)


def frozen_batch_size(device: torch.device) -> int:
    """Images per pass of a frozen model. A CPU gains nothing from batches."""
    return 1 if device.type == "cpu" else _GPU_BATCH
