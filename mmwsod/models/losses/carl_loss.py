"""PISA's classification-aware regression loss."""

import functools
from typing import Any

from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from mmwsod.errors import UserError
from mmwsod.models.pisa_settings import HOW_TO_ADD, Shaping
from mmwsod.ops.prime_samples import carl_weights

_HOW_TO_USE = "It is added to a head's own box loss, so leave that as it was. " + HOW_TO_ADD.format(
    "isr_p=None, isr_n=None, carl=dict(k=1, bias=0.2)"
)


@MODELS.register_module()
class CARLLoss(nn.Module):
    """The positives' box losses, weighted by the scores of their true classes.

    ``PISA`` builds it from ``pisa.carl``. A head of your own may hold one as ``loss_carl`` and call it. In place
    of a head's ordinary loss it would never see the scores, so that is refused when the head is built.

    Args:
        k: The power of the score. 0 weights all boxes alike.
        bias: The share of the weight that a score of 0 keeps, before the power.
        loss_weight: Multiplies the result.
    """

    def __init__(self, k: float = 1.0, bias: float = 0.2, loss_weight: float = 1.0, **unknown: Any) -> None:
        super().__init__()
        if unknown:  # Most likely inherited from the loss that it replaced.
            raise UserError(f"CARLLoss takes k, bias and loss_weight, not {', '.join(unknown)}. {_HOW_TO_USE}")
        self.shaping = Shaping.checked("carl", k, bias)
        self.loss_weight = loss_weight
        _watch_heads()

    def forward(self, scores: Tensor, box_losses: Tensor, avg_factor: Tensor | float) -> Tensor:
        """``scores`` is (P,), with its gradient. ``box_losses`` is (P,), or (P, 4) for a loss per coordinate."""
        per_box = box_losses.sum(1) if box_losses.ndim > 1 else box_losses
        weights = carl_weights(scores, self.shaping.k, self.shaping.bias)
        return self.loss_weight * (weights * per_box).sum() / avg_factor


@functools.cache
def _watch_heads() -> None:
    """A loss is built without a word of who will hold it. torch tells when it is put in place."""
    register_module_module_registration_hook(_refuse_as_ordinary_loss)


def _refuse_as_ordinary_loss(owner: nn.Module, name: str, part: nn.Module) -> None:
    if isinstance(part, CARLLoss) and name.startswith("loss_") and name != "loss_carl":
        raise UserError(f"CARLLoss cannot be {type(owner).__name__}'s {name}. {_HOW_TO_USE}")
