"""The stage that trains the head's prior before anything relies on it."""

import math

import numpy as np
from mmengine import Config
from mmengine.dist import get_world_size

from mmwsod.datasets.pipelines import inner_datasets, type_name, without
from mmwsod.engine.stages.base import RUNTIME_KEYS, STAGES, Run
from mmwsod.engine.stages.train import TrainStage
from mmwsod.formats.labels import ABSENT, PRESENT

_SHARED_KEYS = (*RUNTIME_KEYS, "model", "train_dataloader")


@STAGES.register_module()
class PriorStage(TrainStage):
    """Trains ``model.roi_head.prior`` alone, with AdamW. It is left out when there is no prior.

    Args:
        epochs: Passes over the data.
        min_images: Train for longer if that many passes would see fewer images.
        batch_size: Images per step, over all ranks.
        lr: The learning rate.
    """

    name = "prior"

    def __init__(self, epochs: int = 3, min_images: int = 12_000, batch_size: int = 16, lr: float = 3e-3) -> None:
        self.epochs = epochs
        self.min_images = min_images
        self.batch_size = batch_size
        self.lr = lr

    def applies(self, run: Run) -> bool:
        return bool(run.cfg.model.get("roi_head", {}).get("prior"))

    def training_cfg(self, run: Run) -> Config:
        whole = run.copy_cfg()
        cfg = Config({key: whole[key] for key in _SHARED_KEYS if key in whole}, format_python_code=False)
        keep_only_prior(cfg.model, cfg.train_dataloader)
        loader = cfg.train_dataloader
        if type_name(cfg.model.roi_head.prior) in ("ClassMapPrior", "MaskPrior"):
            tags = np.stack([item["tags"] for item in run.all_items(loader.dataset) if "tags" in item] or [[0]])
            if ((tags == PRESENT).any(0) & ~(tags == ABSENT).any(0)).any():
                cfg.model.roi_head.prior.setdefault("salient_objects", True)
        per_rank = max(1, self.batch_size // get_world_size())
        loader.update(batch_size=per_rank, sampler=dict(type="InfiniteSampler"), batch_sampler=None)
        images = max(self.min_images, self.epochs * run.count_images(loader.dataset))
        steps = math.ceil(images / (per_rank * get_world_size()))
        cfg.train_cfg = dict(type="IterBasedTrainLoop", max_iters=steps)
        cfg.custom_hooks = [dict(type="ContinuationHook", schedule="linear")]
        cfg.log_processor = dict(by_epoch=False)
        cfg.default_hooks.checkpoint = dict(
            type="CheckpointHook", by_epoch=False, interval=1000, max_keep_ckpts=2, save_param_scheduler=False
        )
        cfg.optim_wrapper = dict(run.precision(), optimizer=dict(type="AdamW", lr=self.lr))

        if not _features_are_fixed(cfg.model):
            cfg.find_unused_parameters = True  # The backbone and neck get no gradient from the prior.
            if cfg.get("model_wrapper_cfg"):
                cfg.model_wrapper_cfg.find_unused_parameters = True
        return cfg

    def configure(self, run: Run) -> None:
        head, run.weights = run.cfg.model.roi_head, self.outputs(run)[0]
        head.prior.init_cfg = dict(type="Pretrained", checkpoint=str(run.weights), prefix="roi_head.prior.")
        head.setdefault("train_prior", not _features_are_fixed(run.cfg.model))


def keep_only_prior(model: Config, loader: Config) -> None:
    """Strip a model of all that needs proposals, and a data loader of the proposals."""
    model.roi_head = {
        key: model.roi_head[key] for key in ("type", "num_classes", "in_channels", "stride", "prior")
    }
    for dataset in inner_datasets(loader.dataset):
        dataset.pipeline = without(dataset.pipeline, "LoadRegionProposals")


def _features_are_fixed(model: Config) -> bool:
    return not model.get("neck") and (model.backbone.get("frozen") or model.backbone.type == "CachedBackbone")
