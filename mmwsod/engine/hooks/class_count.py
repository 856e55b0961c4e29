"""A start-up check that the model and the data agree on the number of classes."""

from collections.abc import Mapping
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner

from mmwsod.errors import UserError


@HOOKS.register_module()
class ClassCountHook(Hook):
    """Like mmdet's ``NumClassCheckHook``, but it names the config key and checks testing too."""

    trained_classes: list[str] | None = None
    trained_shapes: Mapping[str, Any] = {}

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if classes := checkpoint.get("meta", {}).get("dataset_meta", {}).get("classes"):
            self.trained_classes = list(classes)
        self.trained_shapes = {name: weight.shape for name, weight in checkpoint.get("state_dict", {}).items()}

    def before_train(self, runner: Runner) -> None:
        self._check(runner.model, runner.train_dataloader.dataset)

    def before_test(self, runner: Runner) -> None:
        self._check(runner.model, runner.test_dataloader.dataset)
        model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        for name, weight in model.state_dict().items():  # mmengine only warns, and tests random weights.
            if self.trained_shapes.get(name, weight.shape) != weight.shape:
                raise UserError(f"The checkpoint's {name} does not fit this config. Test its run's config.py.")
        trained, classes = self.trained_classes, list(runner.test_dataloader.dataset.metainfo.get("classes", ()))
        if trained and trained != classes and sorted(trained) == sorted(classes):
            raise UserError(
                "The checkpoint has the test set's classes in another order. "
                f"Set test_dataloader.dataset.metainfo.classes to {tuple(trained)}."
            )

    def _check(self, model: Any, dataset: Any) -> None:
        classes = dataset.metainfo.get("classes")
        for name, module in (model.module if is_model_wrapper(model) else model).named_modules():
            is_head = (not name or name.endswith(("roi_head", "bbox_head"))) and hasattr(module, "num_classes")
            if is_head and classes is not None and module.num_classes != len(classes):
                raise UserError(
                    f"{f'model.{name}'.rstrip('.')}.num_classes is {module.num_classes}, but the data has "
                    f"{len(classes)} classes."
                )
