"""Fault: mmcv-lite's RoIAlign has no kernel. The whole function is replaced, to use torchvision's autograd."""

from types import ModuleType
from typing import Any

import torchvision
from torch import Tensor

from mmwsod.compat.missing_extension import needs_compiled_mmcv, standing_in


def roi_align(
    features: Tensor,
    rois: Tensor,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = "avg",
    aligned: bool = True,
) -> Tensor:
    if pool_mode != "avg":
        raise NotImplementedError(needs_compiled_mmcv(f"roi_align with pool_mode={pool_mode!r}"))
    rois = rois.to(features.dtype)
    return torchvision.ops.roi_align(features, rois, output_size, spatial_scale, sampling_ratio, aligned)


def apply(module: ModuleType) -> None:
    if standing_in():
        vars(module)["roi_align"] = roi_align
