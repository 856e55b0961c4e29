"""The stage that has doubtful tags count less, if there are many."""

from mmengine import Config

from mmwsod.datasets.pipelines import type_name, without
from mmwsod.engine.stages.audit import SUSPECTS, WEIGHTS, read_doubtful
from mmwsod.engine.stages.base import STAGES, NestingStage, Run
from mmwsod.engine.stages.references import tagged_items
from mmwsod.engine.stages.select import selector_recipe
from mmwsod.formats.labels import PRESENT
from mmwsod.progress import say


@STAGES.register_module()
class TrustStage(NestingStage):
    """Audits the tags on the selector's features, and may give later stages the result as ``tag_weights``.

    It is left out when the data set has such weights or is not one ``TagDataset``, and when the selector's
    backbone is not frozen.

    Args:
        min_share: The weights are used if at least this share of the tags are probably wrong. The audit has
            doubted up to 4% of a small set's right tags, and those should lose nothing.
        min_count: And at least this many.
    """

    name = "trust"

    def __init__(self, min_share: float = 0.07, min_count: int = 10) -> None:
        self.min_share = min_share
        self.min_count = min_count

    def applies(self, run: Run) -> bool:
        dataset, selector = run.cfg.train_dataloader.dataset, run.cfg.get("selector")
        unweighted = type_name(dataset) == "TagDataset" and not dataset.get("tag_weights")
        return bool(unweighted and selector and selector.model.backbone.get("frozen"))

    def inner_recipe(self, run: Run) -> Config:
        cfg = selector_recipe(run)
        frozen = {key: cfg.model[key] for key in ("data_preprocessor", "backbone")}
        stride, loader = cfg.model.roi_head.stride, cfg.train_dataloader
        cfg.model = dict(frozen, type="NegativeMiner", stride=stride, score=dict(type="RegionScore"))
        loader.batch_size = 16
        loader.dataset.pipeline = without(loader.dataset.pipeline, "LoadRegionProposals")
        cfg.stages = [dict(type="FeatureStage"), dict(type="AuditStage", name_unchecked=False)]
        return Config(cfg.to_dict(), format_python_code=False)

    def configure(self, run: Run) -> None:
        folder = run.work_dir / self.name
        wrong = len(read_doubtful(folder / SUSPECTS))
        given = sum(int((item["tags"] == PRESENT).sum()) for item in tagged_items(run))
        if wrong < max(self.min_count, self.min_share * given):
            say(f"{run.label}: every tag counts in full")
            return
        say(f"{run.label}: {wrong} of {given} tags are probably wrong, and count less. See {folder / SUSPECTS}")
        run.cfg.train_dataloader.dataset.tag_weights = str(folder / WEIGHTS)
