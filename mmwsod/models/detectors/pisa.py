"""PISA, added to a stock detector by two keys of its config."""

from collections.abc import Mapping
from typing import Any

from mmdet.models.task_modules.samplers import RandomSampler
from mmdet.registry import MODELS
from mmengine import ConfigDict
from torch import nn

from mmwsod.errors import UserError, refuse_unknown_keys
from mmwsod.models.adapters import dense, roi
from mmwsod.models.adapters.base import main_head
from mmwsod.models.losses.carl_loss import CARLLoss
from mmwsod.models.pisa_settings import HOW_TO_ADD, Shaping
from mmwsod.models.task_modules.isr_sampler import ISRSampler

_KEYS = dict(isr_p=("k", "bias"), isr_n=("k", "bias", "score_thr", "iou_thr"), carl=("k", "bias", "loss_weight"))
_CLASSES = dict(isr_n="ISRSampler", carl="CARLLoss")


@MODELS.register_module()
def PISA(base: Any = None, pisa: Mapping[str, Any] | None = None, **settings: Any) -> nn.Module:
    """Build the detector ``base`` from the other keys, have its heads train with PISA, and return it.

    Its class, weights and predictions are the stock ones, so its checkpoints load in plain mmdet.

    Args:
        base: The detector's own ``type``.
        pisa: Settings for ``isr_p`` (``k=2, bias=0``), ``isr_n`` (as ``ISRSampler``; two-stage detectors only)
            and ``carl`` (as ``CARLLoss``). A part that is left out is on, and ``None`` switches it off.
        **settings: The detector's own.
    """
    if base is None:
        raise UserError(f"model.base is missing. {HOW_TO_ADD.format('')}")
    given = dict(pisa or {})
    refuse_unknown_keys("model.pisa", given, _KEYS)
    isr_p, isr_n, carl = (_part_settings(name, given.get(name, {})) for name in _KEYS)
    detector = MODELS.build(ConfigDict(type=base, **settings))

    head = main_head(detector)
    adapter: Any = roi.RoIAdapter if roi.is_supported(head) else dense.adapter_class(head)
    if adapter is None:
        supported = ", ".join(stock.__name__ for stock in (*roi.ROI_HEADS, *dense.DENSE_HEADS))
        raise UserError(f"PISA does not support {type(head).__name__}. It supports {supported}.")
    stages = head.train_cfg if isinstance(head.train_cfg, list | tuple) else [head.train_cfg or {}]
    if upstream := [key for stage in stages for key in ("isr", "carl") if stage.get(key)]:
        raise UserError(f"train_cfg's {upstream[0]} is read only by mmdet's own PISA heads. Use model.pisa.")
    if adapter is roi.RoIAdapter:
        if isr_n is not None and head.train_cfg:
            _use_isr_samplers(head, isr_n)
    elif isr_n is not None and "isr_n" in given:
        raise UserError(f"model.pisa.isr_n needs a two-stage detector. {type(head).__name__} samples no RoIs.")

    if isr_p is not None or carl is not None:
        for attached in map(adapter.of, roi.box_heads(head) if adapter is roi.RoIAdapter else [head]):
            if isr_p is not None:
                attached.isr_p = Shaping.checked("isr_p", isr_p.get("k", 2.0), isr_p.get("bias", 0.0))
            if carl is not None:
                attached.carl = CARLLoss(**carl)
    return detector


def _part_settings(name: str, value: Any) -> dict[str, Any] | None:
    if value is None or isinstance(value, bool):
        return {} if value else None
    if not isinstance(value, Mapping):
        raise UserError(f"model.pisa.{name} is {value!r}, but must be a dict, or None to switch it off.")
    settings = dict(value)
    if name in _CLASSES and _CLASSES[name] in str(settings.get("type")):
        del settings["type"]
    refuse_unknown_keys(f"model.pisa.{name}", settings, _KEYS[name])
    return settings


def _use_isr_samplers(roi_head: Any, settings: dict[str, Any]) -> None:
    if isinstance(roi_head.bbox_sampler, list):
        for stage, sampler in enumerate(roi_head.bbox_sampler):
            roi_head.current_stage = stage  # How mmdet tells a sampler its stage.
            roi_head.bbox_sampler[stage] = _isr_sampler(sampler, roi_head, settings)
    else:
        roi_head.bbox_sampler = _isr_sampler(roi_head.bbox_sampler, roi_head, settings)


def _isr_sampler(sampler: Any, roi_head: Any, settings: dict[str, Any]) -> ISRSampler:
    if isinstance(sampler, ISRSampler) and not settings:
        return sampler
    if type(sampler) is not RandomSampler:
        raise UserError(
            f"Both model.pisa.isr_n and train_cfg.rcnn's {type(sampler).__name__} would choose the negatives. "
            "Set model.pisa.isr_n=None, or use RandomSampler."
        )
    sizes = {key: getattr(sampler, key) for key in ("num", "pos_fraction", "neg_pos_ub", "add_gt_as_proposals")}
    return ISRSampler(context=roi_head, **sizes, **settings)
