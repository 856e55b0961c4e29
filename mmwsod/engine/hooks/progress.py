"""A progress bar in place of the log on the console."""

import logging
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmwsod.progress import progress_bar


@HOOKS.register_module()
class ProgressHook(Hook):
    """Shows steps done and time left, for a run with ``log_level='WARNING'``. The log file stays complete."""

    def __init__(self, label: str) -> None:
        self.label = label

    def before_run(self, runner: Runner) -> None:
        for handler in runner.logger.handlers:
            if isinstance(handler, logging.FileHandler):
                handler.setLevel(logging.INFO)
            else:  # mmengine warns about its own use of its deprecated parts.
                handler.addFilter(lambda record: "will be deprecated" not in record.getMessage())

    def before_train(self, runner: Runner) -> None:
        self.bar = progress_bar(self.label, runner.max_iters, "step", runner.iter)

    def before_test(self, runner: Runner) -> None:
        self.bar = progress_bar(self.label, len(runner.test_dataloader), "batch")

    def _after_iter(self, runner: Runner, *args: Any, mode: str = "train", **kwargs: Any) -> None:
        if mode != "val":
            self.bar.update()

    def after_run(self, runner: Runner) -> None:
        self.bar.close()
