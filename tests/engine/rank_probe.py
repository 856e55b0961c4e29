"""Parts with which each rank of a distributed test saves what it prepared, saw and learnt."""

import torch
from mmdet.registry import HOOKS
from mmengine import dist
from mmengine.hooks import Hook

from mmwsod.engine import STAGES, FeatureStage


@HOOKS.register_module()
class RankProbeHook(Hook):
    def before_train(self, runner):
        self.record = dict(start=self.weights(runner), images=[])

    def before_train_iter(self, runner, batch_idx, data_batch):
        self.record["images"] += [sample.img_id for sample in data_batch["data_samples"]]

    def after_train(self, runner):
        torch.save(self.record | dict(end=self.weights(runner)), f"{runner.work_dir}/rank{runner.rank}.pt")

    def weights(self, runner):
        return {name: weight.clone() for name, weight in runner.model.module.state_dict().items()}


@STAGES.register_module()
class ProbedFeatureStage(FeatureStage):
    def work(self, run, jobs):
        run.work_dir.mkdir(parents=True, exist_ok=True)
        (run.work_dir / f"prepared{dist.get_rank()}.txt").write_text("\n".join(image for _, image, _ in jobs))
        return super().work(run, jobs)
