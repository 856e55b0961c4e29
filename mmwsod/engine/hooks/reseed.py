"""The hook that makes a resumed training draw the same random numbers as an unbroken one."""

from typing import Any

import numpy as np
from mmdet.registry import HOOKS
from mmengine.hooks import CheckpointHook, Hook
from mmengine.runner import Runner, set_random_seed


@HOOKS.register_module()
class ReseedHook(Hook):
    """Seeds every generator anew wherever a run could resume, from its seed, its rank and the step."""

    interval = 0

    def before_train(self, runner: Runner) -> None:
        saving = (hook for hook in runner.hooks if isinstance(hook, CheckpointHook) and not hook.by_epoch)
        self.interval = next((hook.interval for hook in saving), 0)

    def before_train_epoch(self, runner: Runner) -> None:
        self._reseed(runner)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if self.interval > 0 and runner.iter % self.interval == 0:
            self._reseed(runner)

    def _reseed(self, runner: Runner) -> None:
        if runner.iter:
            set_random_seed(
                int(np.random.SeedSequence([runner.seed, runner.rank, runner.iter]).generate_state(1)[0])
            )
