"""The stage that makes or checks every image's proposals ahead of training."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import TASK_UTILS

from mmwsod.datasets.pipelines import find_steps
from mmwsod.engine.stages.base import STAGES, CacheStage, Run
from mmwsod.formats.cache import settings_digest


@STAGES.register_module()
class ProposalStage(CacheStage):
    """Asks each ``LoadRegionProposals`` source for every image, on all cores."""

    name = "proposals"

    def missing(self, run: Run) -> Sequence[Any]:
        jobs = {}
        for dataset in run.datasets():
            for step in find_steps(dataset.pipeline, "LoadRegionProposals"):
                source, key, items = (
                    TASK_UTILS.build(step.source),
                    settings_digest(step.source),
                    run.items(dataset),
                )
                source.check_length(len(items))
                for position, item in enumerate(items):
                    if not source.is_ready(image := Path(item["img_path"])):
                        jobs[key, image] = source, image, position
        return list(jobs.values())

    def bytes_needed(self, run: Run) -> int:
        return sum(source.bytes_per_image for source, *_ in self.missing(run))

    def work(self, run: Run, jobs: Sequence[Any]) -> Iterator[Any]:
        for source, its_jobs in itertools.groupby(jobs, key=lambda job: job[0]):
            yield from source.prepare([job[1:] for job in its_jobs])
