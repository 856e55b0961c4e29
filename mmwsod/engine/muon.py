"""The optimiser that lets a small convolutional head learn in a few hundred steps."""

from typing import Any

import torch
from mmdet.registry import OPTIMIZERS
from torch import Tensor

from mmwsod.ops.precision import fast_dtype


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, by five Newton-Schulz steps with the coefficients of Muon."""
    wide = matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
    wide = wide / (wide.norm() + 1e-7)
    for _ in range(5):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445)
    return wide.T if matrix.shape[0] > matrix.shape[1] else wide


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
            rate = group["lr"] * self.kernel_lr_ratio
            for kernel in (weight for weight in group["params"] if weight.ndim == 4 and weight.grad is not None):
                state = self.state[kernel]
                if not state:  # AdamW expects a step in every state that it loads.
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(kernel))
                ahead = kernel.grad.lerp(state["momentum"].lerp_(kernel.grad, 0.1), 0.9)
                kernel.mul_(1 - rate * group["weight_decay"])
                update = orthogonalise(ahead.flatten(1).to(fast_dtype(kernel.device)))
                kernel.sub_(update.reshape(kernel.shape), alpha=rate)
                kernel.grad = None  # AdamW passes over it.
        super().step()
