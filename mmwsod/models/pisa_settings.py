"""What PISA's parts check and say alike."""

from dataclasses import dataclass

from mmwsod.errors import UserError

HOW_TO_ADD = """Add to the config:
    custom_imports = dict(imports=["mmwsod"])
    model = dict(type="PISA", base="FasterRCNN", pisa=dict({}))
with the model's own type as base."""


@dataclass(frozen=True)
class Shaping:
    """How an importance ``u`` from 0 to 1 becomes a weight: ``(bias + (1 - bias) * u) ** k``."""

    k: float
    bias: float

    @classmethod
    def checked(cls, part: str, k: float, bias: float) -> "Shaping":
        if not (isinstance(k, int | float) and k >= 0):
            raise UserError(f"{part}.k is {k!r}, but must be a number from 0.")
        if not (isinstance(bias, int | float) and 0 <= bias <= 1):
            raise UserError(f"{part}.bias is {bias!r}, but must be a number from 0 to 1.")
        return cls(k, bias)
