"""Remedies for faults in the host stack, one per file, each applied only where its fault is present."""

import sys

import wrapt

from mmwsod.compat.missing_extension import StandInFinder
from mmwsod.compat.stack_check import BrokenStackError, check_stack

__all__ = ["BrokenStackError", "check_stack", "install"]

# The host's module, and the file whose ``apply`` is called with it once it has been imported.
_REMEDIES = {
    "mmcv.ops.roi_align": "roi_align",
    "mmcv.utils.ext_loader": "find_loader",
    "mmengine.utils.dl_utils.misc": "find_loader",
    "mmdet.models.dense_heads.ssd_head": "ssd_head",
    "mmengine.config.config": "package_lookup",
    "mmengine.runner.checkpoint": "safe_checkpoints",
}


def install() -> None:
    """Arrange for every remedy, without importing anything heavy."""
    sys.meta_path.append(StandInFinder())
    for host_module, remedy in _REMEDIES.items():
        wrapt.register_post_import_hook(f"{__name__}.{remedy}:apply", host_module)
