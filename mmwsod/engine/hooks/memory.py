"""The hook that takes a self-organizing memory through its curriculum."""

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import EpochBasedTrainLoop, Runner

from mmwsod.errors import UserError
from mmwsod.ops.memory import kept_share


@HOOKS.register_module()
class MemoryHook(Hook):
    """Sizes the memory for the data, and sets the share of RoIs to keep from the epoch alone, so resuming is safe.

    Args:
        warm_up: Epochs on whole images.
        first: The share in the next epoch.
        last: The largest share.
        step: How much it grows in an epoch.
    """

    def __init__(self, warm_up: int = 2, first: float = 0.1, last: float = 0.4, step: float = 0.05) -> None:
        self.curriculum = warm_up, first, last, step

    def before_train(self, runner: Runner) -> None:
        model, loader = (
            runner.model.module if is_model_wrapper(runner.model) else runner.model,
            runner.train_dataloader,
        )
        if not (hasattr(model, "memory") and isinstance(runner.train_loop, EpochBasedTrainLoop)):
            raise UserError("MemoryHook needs a MemoryClassifier and an EpochBasedTrainLoop.")
        if getattr(loader.sampler, "bag_size", 0) != model.bag_size or (loader.batch_size or 1) % model.bag_size:
            raise UserError(
                f"model.bag_size is {model.bag_size}, so train_dataloader needs a BagSampler with that bag_size, "
                "and a batch_size that is a multiple of it."
            )
        self.memory = model.memory
        self.memory.prepare(len(loader.dataset), loader.sampler.bags_per_rank * runner.world_size)

    def before_train_epoch(self, runner: Runner) -> None:
        self.memory.share = kept_share(runner.epoch, *self.curriculum)
        runner.message_hub.update_scalar("train/kept_share", self.memory.share)
