"""Remedies for faults in the host stack, one per file, each applied only where its fault is present."""

import sys

import wrapt

from mmwsod.compat.missing_extension import StandInFinder
from mmwsod.compat.stack_check import BrokenStackError, check_stack

__all__ = ["BrokenStackError", "check_stack", "install"]

# Each file, and the host's modules with which its ``apply`` is called once they have been imported.
_REMEDIES = dict(
    checkpoint_messages=["mmengine.runner.checkpoint"],
    find_loader=["mmcv.utils.ext_loader", "mmengine.utils.dl_utils.misc"],
    package_lookup=["mmengine.config.config"],
    roi_align=["mmcv.ops.roi_align"],
    safe_checkpoints=["mmengine.runner.checkpoint"],
    ssd_head=["mmdet.models.dense_heads.ssd_head"],
)


def install() -> None:
    """Arrange for every remedy, without importing anything heavy."""
    sys.meta_path.append(StandInFinder())
    for remedy, host_modules in _REMEDIES.items():
        for host_module in host_modules:
            wrapt.register_post_import_hook(f"{__name__}.{remedy}:apply", host_module)
