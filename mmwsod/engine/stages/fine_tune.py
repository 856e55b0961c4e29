"""The stage that ends a training on the boxes that are true."""

from typing import Any

from mmengine import Config

from mmwsod.datasets.pipelines import inner_datasets
from mmwsod.engine.stages.base import STAGES, Run
from mmwsod.engine.stages.train import TrainStage


@STAGES.register_module()
class FineTuneStage(TrainStage):
    """Goes on from the stage before, without the pool or, if the config has ``given_boxes``, most mined boxes.

    Args:
        lr_ratio: The learning rate over the config's.
        **kwargs: As for ``TrainStage``.
    """

    def __init__(self, lr_ratio: float = 1 / 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lr_ratio = lr_ratio

    def dataset(self, run: Run, cfg: Config) -> Any:
        for dataset in inner_datasets(cfg.train_dataloader.dataset):
            if dataset.get("given_boxes"):
                dataset.mostly_given = True
        return cfg.train_dataloader.dataset

    def training_cfg(self, run: Run) -> Config:
        cfg = super().training_cfg(run)
        cfg.optim_wrapper.optimizer.lr *= self.lr_ratio
        return cfg
