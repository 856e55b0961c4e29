"""The stage that has doubtful tags count less."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mmwsod.datasets.pipelines import type_name, without
from mmwsod.engine.stages.audit import WEIGHTS, AuditStage
from mmwsod.engine.stages.base import STAGES, Run


@STAGES.register_module()
class TrustStage(AuditStage):
    """Audits the tags on a C-MIL config's own features, and gives later stages the result as ``tag_weights``.

    It is left out when the data set has such weights, or is not one ``TagDataset``. The arguments are
    ``AuditStage``'s.
    """

    name = "trust"

    def applies(self, run: Run) -> bool:
        dataset = run.cfg.train_dataloader.dataset
        return type_name(dataset) == "TagDataset" and not dataset.get("tag_weights")

    def _as_audit(self, run: Run) -> Run:
        cfg = run.copy_cfg()
        frozen = {key: cfg.model[key] for key in ("data_preprocessor", "backbone")}
        cfg.model = dict(
            frozen, type="NegativeMiner", stride=cfg.model.roi_head.stride, score=dict(type="RegionScore")
        )
        cfg.train_dataloader.batch_size = 16
        cfg.train_dataloader.dataset.pipeline = without(
            cfg.train_dataloader.dataset.pipeline, "LoadRegionProposals"
        )
        return replace(run, cfg=cfg, work_dir=run.work_dir / self.name)

    def inputs(self, run: Run) -> Any:
        return super().inputs(self._as_audit(run))

    def outputs(self, run: Run) -> list[Path]:
        return super().outputs(self._as_audit(run))

    def run(self, run: Run, interrupted: bool) -> None:
        super().run(self._as_audit(run), interrupted)

    def configure(self, run: Run) -> None:
        run.cfg.train_dataloader.dataset.tag_weights = str(run.work_dir / self.name / WEIGHTS)
