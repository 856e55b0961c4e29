"""The hook that moves C-MIL's lambda from 0 to 1."""

from collections.abc import Callable
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmwsod.errors import UserError
from mmwsod.models import CMILRoIHead
from mmwsod.ops.schedules import SCHEDULES


@HOOKS.register_module()
class ContinuationHook(Hook):
    """Sets lambda on every ``CMILRoIHead`` before each step, and logs it.

    Lambda depends only on the share of the steps done, so it is right after a resume and under both loops.

    Args:
        schedule: ``linear``, ``piecewise``, ``sigmoid``, ``exp``, ``log``, or ``constant`` for plain MIL.
    """

    def __init__(self, schedule: str = "log") -> None:
        if schedule not in SCHEDULES:
            raise UserError(f"ContinuationHook's schedule is {schedule!r}, not one of {', '.join(SCHEDULES)}.")
        self.schedule: Callable[[float], float] = SCHEDULES[schedule]
        self.heads: list[CMILRoIHead] = []

    def before_train(self, runner: Runner) -> None:
        self.heads = [module for module in runner.model.modules() if isinstance(module, CMILRoIHead)]
        if not self.heads:
            raise UserError("custom_hooks has a ContinuationHook, but the model has no CMILRoIHead.")

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        value = self.schedule(runner.iter / runner.max_iters)
        for head in self.heads:
            head.continuation_lambda = value
        runner.message_hub.update_scalar("train/lambda", value)
