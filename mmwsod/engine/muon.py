"""The optimiser that lets a small convolutional head learn in a few hundred steps."""

from typing import Any

import torch
from mmdet.registry import OPTIMIZERS
from torch import Tensor

from mmwsod.ops.precision import full_precision


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of (..., M, N) near 1, by five Newton-Schulz steps with the coefficients of Muon.

    The steps run on the small Gram matrix, which takes a third of the arithmetic but needs float32.
    """
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalise(matrices.mT).mT
    wide = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    product = identity = torch.eye(wide.shape[-2], device=wide.device)
    gram = wide @ wide.mT
    for remaining in reversed(range(5)):
        step = 3.4445 * identity - 4.775 * gram + 2.0315 * gram @ gram
        product, gram = step @ product, step @ gram @ step if remaining else gram
    return product @ wide


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon (Jordan et al., 2024) for convolution kernels, and AdamW for all else.

    torch's own Muon refuses kernels, and computes in bfloat16 even on CPUs that only emulate it.

    Args:
        params: The parameters.
        lr: AdamW's learning rate.
        kernel_lr_ratio: The kernels' learning rate over ``lr``.
        weight_decay: Decoupled, for both.
    """

    def __init__(
        self, params: Any, lr: float = 3e-3, kernel_lr_ratio: float = 7.0, weight_decay: float = 0.05
    ) -> None:
        super().__init__(params, lr=lr, weight_decay=weight_decay)
        self.kernel_lr_ratio = kernel_lr_ratio

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike: dict[torch.Size, list[Tensor]] = {}
            for weight in group["params"]:
                if weight.ndim == 4 and weight.grad is not None:
                    alike.setdefault(weight.shape, []).append(weight)
            for kernels in alike.values():
                self._step_kernels(kernels, group["lr"] * self.kernel_lr_ratio, group["weight_decay"])
        super().step()

    def _step_kernels(self, kernels: list[Any], rate: float, weight_decay: float) -> None:
        ahead = []
        for kernel in kernels:
            if not (state := self.state[kernel]):  # AdamW expects a step in every state that it loads.
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(kernel))
            ahead.append(kernel.grad.lerp(state["momentum"].lerp_(kernel.grad, 0.1), 0.9).flatten(1))
            kernel.grad = None  # AdamW passes over it.
        with full_precision(kernels[0].device):
            updates = orthogonalise(torch.stack(ahead).float())
        for kernel, update in zip(kernels, updates, strict=True):
            kernel.mul_(1 - rate * weight_decay).sub_(update.reshape(kernel.shape), alpha=rate)
