"""Running a frozen model at its device's best speed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from mmwsod.ops.int8 import Int8Layers, has_int8
from mmwsod.ops.precision import fast_dtype, fast_precision

_CACHED_SCORES = 2**19  # So many bfloat16 values fit a core's own cache.


def attention_in_blocks(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """``scaled_dot_product_attention`` by plain products, a few heads at a time."""
    step = max(1, _CACHED_SCORES // (query.shape[-2] * key.shape[-2]))
    blocks = (part.flatten(0, -3).split(step) for part in (query * query.shape[-1] ** -0.5, key, value))
    mixed = [(queries @ keys.mT).softmax(2) @ values for queries, keys, values in zip(*blocks, strict=True)]
    return torch.cat(mixed).unflatten(0, query.shape[:-2])


class _PlainAttention(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = kwargs or {}
        plain = len(args) == 3 and all(not isinstance(value, Tensor) and not value for value in options.values())
        if func is functional.scaled_dot_product_attention and plain:
            return attention_in_blocks(*args)
        return func(*args, **options)


def _fused_attention_pays(device: torch.device) -> bool:
    """Not on a CPU with bfloat16 but no AMX: torch's fused kernel then takes twice as long as plain products."""
    has_amx = getattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    return device.type != "cpu" or fast_dtype(device) is torch.float32 or has_amx()


@contextmanager
def frozen_pass(device: torch.device, int8: bool = False) -> Iterator[None]:
    """No gradients, the fast precision, and the faster attention. ``int8`` replaces only float32."""
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(fast_precision(device))
        if not _fused_attention_pays(device):
            stack.enter_context(_PlainAttention())
        if int8 and fast_dtype(device) is torch.float32 and has_int8(device):
            stack.enter_context(Int8Layers())
        yield


def store_fast(model: nn.Module, device: torch.device) -> None:
    """Keep the layers' weights in the fast precision, to which autocast would convert them at every pass."""
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.to(fast_dtype(device))
