"""The fast precision of a device."""

import torch


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it, float32 otherwise (emulating it is slower)."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if native else torch.float32


def fast_precision(device: torch.device) -> torch.autocast:
    """A context that computes in :func:`fast_dtype`, whatever the surrounding autocast says."""
    if fast_dtype(device) is torch.float32:
        return full_precision(device)
    return torch.autocast(device.type, torch.bfloat16)


def full_precision(device: torch.device) -> torch.autocast:
    """A context with autocast off, for geometry, softmaxes over boxes and losses."""
    return torch.autocast(device.type, enabled=False)
