"""S4OD's settings, which its model and its stages share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from mmwsod.errors import UserError, refuse_unknown_keys

_VARIANTS = ("sod", "s2od", "s4od")


@dataclass(frozen=True)
class S4ODSettings:
    """The keys of ``s4od``.

    Attributes:
        variant: ``sod`` keeps the teacher's boxes above ``score_thr``. ``s2od`` has the selective net group
            them, and shields the ambiguous ones. ``s4od`` adds the consistency term.
        score_thr: For ``sod``.
        min_score: The teacher's boxes up to this score are in no group.
        safe_zone: ``threshold`` and ``measure``, as for ``SafeZoneAssigner``.
        consistency_weight: The weight of that term.
        teacher: The checkpoint of a trained teacher.
        selective_net: The file of its selective net.
    """

    variant: str = "s4od"
    score_thr: float = 0.7
    min_score: float = 0.05
    safe_zone: Mapping[str, Any] = field(default_factory=dict)
    consistency_weight: float = 1.0
    teacher: str | None = None
    selective_net: str | None = None

    @classmethod
    def checked(cls, given: Mapping[str, Any] | None) -> "S4ODSettings":
        refuse_unknown_keys("s4od", given, [one.name for one in fields(cls)])
        settings = cls(**given or {})
        refuse_unknown_keys("s4od.safe_zone", settings.safe_zone, ("threshold", "measure"))
        if settings.variant not in _VARIANTS:
            raise UserError(f"s4od.variant is {settings.variant!r}, but must be one of {', '.join(_VARIANTS)}.")
        for key in ("score_thr", "min_score", "consistency_weight"):
            if not (isinstance(value := getattr(settings, key), int | float) and value >= 0):
                raise UserError(f"s4od.{key} is {value!r}, but must be a number from 0.")
        return settings

    @property
    def selective(self) -> bool:
        return self.variant != "sod"

    @property
    def consistent(self) -> bool:
        return self.variant == "s4od"

    def why_no_boxes(self, images: int, best_score: float) -> str:
        reason = "the selective net called none positive"
        if not self.selective or best_score <= self.min_score:
            key = "min_score" if self.selective else "score_thr"
            reason = f"no score is above s4od.{key}, {getattr(self, key)}"
        return (
            f"The teacher gave no positive box on {images} unlabelled images: {reason}. Train the teacher for "
            "longer or on more boxes, and check that these images show its classes."
        )
