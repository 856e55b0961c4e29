"""Fault: mmengine selects a GPU for every distributed run, even on a machine with none."""

from mmengine import Config
from mmengine.device import get_device
from torch import distributed


def join_cpu_ranks(cfg: Config) -> None:
    """Under torchrun with no accelerator, start a gloo group and keep the model wrapper off GPUs."""
    if cfg.get("launcher") != "pytorch" or get_device() != "cpu":
        return
    if not distributed.is_initialized():
        distributed.init_process_group("gloo")
    if cfg.get("model_wrapper_cfg") is None:
        cfg.model_wrapper_cfg = dict(
            type="MMDistributedDataParallel",
            device_ids=None,
            broadcast_buffers=False,
            find_unused_parameters=cfg.get("find_unused_parameters", False),
        )
