"""Linear layers in 8-bit integers, which an x86 CPU multiplies at least twice as fast as float32."""

from collections.abc import Callable
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

_GROUP = 16
_MIXING = torch.from_numpy(hadamard(_GROUP)).float() / _GROUP**0.5
_MAX_INPUT, _ZERO = 127, 128
_MAX_WEIGHT = 63  # AVX2 adds pairs of products in 16 bits, which larger weights would overflow.
_packed = WeakIdKeyDictionary()


def has_int8(device: torch.device) -> bool:
    if device.type != "cpu" or torch.__version__ < "2.6" or not torch.backends.mkldnn.is_available():
        return False
    return torch.backends.cpu.get_cpu_capability().startswith("AVX")


def _in_steps(rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Each row, mixed, as multiples of a step of its own, from ``-most`` to ``most``; and those steps.

    A transformer has a few huge tokens and channels, beside which all others would round to 0. The mixing spreads
    a channel over its group. It is orthogonal, so it changes no product of two rows.
    """
    mixed = (rows.reshape(-1, _GROUP) @ _MIXING).view(-1, rows.shape[-1])
    steps = torch.maximum(mixed.amax(1, keepdim=True), -mixed.amin(1, keepdim=True)).clamp(min=1e-20) / most
    return mixed.mul_(1 / steps), steps


def int8_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``functional.linear``, to about 2%. ``weight`` must never change, since its rounded form is remembered."""
    if weight not in _packed:
        values, steps = _in_steps(weight.detach(), _MAX_WEIGHT)
        rounded = torch.ops.onednn.qlinear_prepack(values.round().to(torch.int8), None)
        _packed[weight] = rounded, steps[:, 0], torch.zeros(len(weight), dtype=torch.long)
    values, steps = _in_steps(inputs, _MAX_INPUT)
    rounded = values.add_(_ZERO + 0.5).to(torch.uint8)
    outputs = torch.ops.onednn.qlinear_pointwise(
        rounded, 1.0, _ZERO, *_packed[weight], None, 1.0, 0, torch.float32, "none", [], ""
    )
    outputs = outputs.mul_(steps) if bias is None else torch.addcmul(bias, outputs, steps, out=outputs)
    return outputs.view(*inputs.shape[:-1], len(weight))


class Int8Layers(TorchFunctionMode):
    """Within it, a frozen float32 model's linear layers are :func:`int8_linear`."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.linear and not kwargs and args[0].shape[-1] % _GROUP == 0:
            return int8_linear(*args)
        return func(*args, **(kwargs or {}))
