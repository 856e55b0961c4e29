"""The base of stages that read something off each training image's class maps."""

from abc import abstractmethod
from typing import Any

from mmengine import dist
from torch import Tensor

from mmwsod.engine.stages.base import Run, Stage
from mmwsod.engine.stages.label import declare_label_loader
from mmwsod.engine.stages.prior import keep_only_prior
from mmwsod.engine.stages.reading import read_images, trained_model
from mmwsod.errors import UserError


class ClassMapStage(Stage):
    """Shares the images among the ranks, and has the first one write the results. It follows ``PriorStage``."""

    @abstractmethod
    def read(self, run: Run, maps: Tensor) -> Any:
        """An image's result, from the maps (K, H, W) of its tags."""

    @abstractmethod
    def write(self, run: Run, results: dict[str, Any]) -> None:
        """``results`` is keyed by the images' paths, in order."""

    def declare(self, run: Run) -> None:
        declare_label_loader(run)

    def _model_and_loader(self, run: Run) -> tuple[Any, Any]:
        cfg = run.copy_cfg()
        cfg.model.pop("test_cfg", None)
        keep_only_prior(cfg.model, cfg.label_dataloader)
        return cfg.model, cfg.label_dataloader

    def inputs(self, run: Run) -> Any:
        model, loader = self._model_and_loader(run)
        return vars(self), model, loader, run.data_digest(loader.dataset)

    def run(self, run: Run, interrupted: bool) -> None:
        model_cfg, loader_cfg = self._model_and_loader(run)
        if run.weights is None:
            raise UserError(f"{type(self).__name__} needs a PriorStage before it in stages.")
        model = trained_model(model_cfg, run.weights)

        def read(inputs: Any, samples: list[Any]) -> list[Any]:
            class_maps = model.roi_head.class_maps(model.extract_feat(inputs), samples)
            return [self.read(run, maps.cpu()) for maps in class_maps]

        results = read_images(run.label, loader_cfg, model, read, threads=True)
        if dist.is_main_process():
            self.write(run, results)
