"""Whole training runs of the tiny recipe, through mmengine's runner."""

import shutil

import pytest
import torch
from mmengine import Config

from mmwsod import UserError
from mmwsod.apis import runs
from mmwsod.apis.detect import detect
from mmwsod.apis.fit import fit
from mmwsod.engine import ContinuationHook
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.proposal_files import write_proposals
from mmwsod.ops.schedules import SCHEDULES
from tests.helpers import (
    REPOSITORY,
    TINY_RECIPE,
    assert_same_weights,
    free_port,
    logged,
    run_process,
    weights,
    write_coco,
    write_voc,
)

BY_EPOCH = {}
BY_ITERATION = {
    "train_cfg": dict(_delete_=True, type="IterBasedTrainLoop", max_iters=16),
    "train_dataloader.sampler.type": "InfiniteSampler",
    "default_hooks.checkpoint": dict(by_epoch=False, interval=8),
    "log_processor.by_epoch": False,
    "param_scheduler": None,
}


@pytest.mark.parametrize("write", [write_voc, write_coco])
def test_moving_or_deleting_the_boxes_changes_no_loss(tmp_path, write):
    losses = []
    for name, box in (("original", [2, 3, 30, 20]), ("moved", [25, 15, 35, 25]), ("deleted", None)):
        objects = {
            "1": [("cat", box, 0)],
            "2": [("dog", box, 0), ("cat", box, 0)],
            "3": [("dog", box, 0)],
            "4": [],
        }
        dataset = dict(data_root=None, ann_file=str(write(tmp_path / name, objects)))
        options = {"train_dataloader.dataset": dataset, "model.roi_head.num_classes": 2, "label_evaluator": None}
        runs.train(TINY_RECIPE, tmp_path / name / "run", cfg_options=options)
        losses.append(logged(tmp_path / name / "run", "loss") + logged(tmp_path / name / "run" / "prior", "loss"))
    assert len(set(losses[0])) == 8 + 4
    assert losses[0] == losses[1] == losses[2]


@pytest.mark.parametrize("loop", [BY_EPOCH, BY_ITERATION], ids=["by epoch", "by iteration"])
@pytest.mark.parametrize("resume", [None, "auto"], ids=["unasked", "with the flag"])
def test_lambda_goes_on_after_a_resume(finished_run, tmp_path, monkeypatch, loop, resume):
    seen, interrupt = [], [KeyboardInterrupt]

    def record(hook, runner, **_):
        seen.append((runner.iter, runner.model.roi_head.continuation_lambda))
        if runner.iter == 10 and interrupt:
            raise interrupt.pop()

    monkeypatch.setattr(ContinuationHook, "after_train_iter", record)
    with pytest.raises(KeyboardInterrupt):
        runs.train(finished_run / "config.py", tmp_path, cfg_options=loop)
    runs.train(finished_run / "config.py", tmp_path, resume=resume, cfg_options=loop)
    of_the_prior = [(step, step / 4) for step in range(4)]
    assert seen == of_the_prior + [(step, SCHEDULES["log"](step / 16)) for step in (*range(11), *range(8, 16))]
    assert logged(tmp_path, "lambda")[-1] == SCHEDULES["log"](15 / 16)


def test_resuming_from_a_named_checkpoint_can_lengthen_a_run(finished_run, tmp_path):
    checkpoint = str(finished_run / "epoch_2.pth")
    runs.train(finished_run / "config.py", tmp_path, resume=checkpoint, cfg_options={"train_cfg.max_epochs": 3})
    assert logged(tmp_path, "iter") == [*range(17, 25)]
    assert Config.fromfile(tmp_path / "config.py").load_from is None


def test_two_cpu_ranks_end_with_equal_weights(finished_run, tmp_path, empty_cache):
    config = tmp_path / "two.py"
    config.write_text(
        f"_base_ = {str(finished_run / 'config.py')!r}\n"
        "custom_imports = dict(imports=['mmwsod', 'tests.engine.rank_probe'])\n"
        "default_hooks = dict(probe=dict(type='RankProbeHook'))\n"
    )
    environment = dict(PORT=str(free_port()), PYTHONPATH=str(REPOSITORY))
    run = tmp_path / "run"
    done = run_process(REPOSITORY / "tools" / "dist_train.sh", config, 2, "--work-dir", run, env=environment)
    assert done.returncode == 0, done.stderr

    first, second = (torch.load(run / f"rank{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first["end"], second["end"], rtol=0, atol=0)
    torch.testing.assert_close(first["end"], weights(run / "model.pth"), rtol=0, atol=0)
    assert not torch.equal(*(first[when]["roi_head.scorer.classify.weight"] for when in ("start", "end")))
    assert sorted(first["images"][:4] + second["images"][:4]) == [*range(8)]
    assert read_boxes(run / "boxes.json").names == read_boxes(finished_run / "boxes.json").names

    arguments = config, run / "model.pth", 2, "--work-dir", run, "--out", run / "test.json"
    done = run_process(REPOSITORY / "tools" / "dist_test.sh", *arguments, env=environment)
    assert done.returncode == 0, done.stderr
    assert (run / "test.json").read_text() == (run / "boxes.json").read_text()


def test_the_stored_config_repeats_the_run(finished_run, tmp_path):
    done = run_process("python", REPOSITORY / "tools" / "train.py", finished_run / "config.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert_same_weights(tmp_path / "work_dirs" / "config" / "model.pth", finished_run / "model.pth")
    assert (tmp_path / "work_dirs" / "config" / "boxes.json").read_text() == (
        finished_run / "boxes.json"
    ).read_text()


def test_the_prior_is_not_trained_further_on_fixed_features(finished_run):
    prior, final = weights(finished_run / "prior" / "model.pth"), weights(finished_run / "model.pth")
    assert len(prior) == 2
    torch.testing.assert_close({name: final[name] for name in prior}, prior, rtol=0, atol=0)


def test_the_same_config_trains_an_unfrozen_backbone_from_pixels(finished_run, tmp_path, empty_cache):
    runs.train(finished_run / "config.py", tmp_path, cfg_options={"model.backbone.frozen": False})
    assert not (empty_cache / "features").exists()
    before, after = weights(tmp_path / "prior" / "model.pth"), weights(tmp_path / "model.pth")
    for name in ("backbone.model.patch_embed.proj.weight", "roi_head.prior.classify.weight"):
        assert not torch.equal(before[name], after[name])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.roi_head.num_classes": 20}, r"model\.roi_head\.num_classes is 20, but the data has 3"),
        ({"custom_hooks": []}, r"ContinuationHook.*custom_hooks"),
        ({"custom_hooks.0.schedule": "cubic"}, "schedule is 'cubic'"),
        ({"optim_wrapper.optimizer.lr": 1e30}, r"NaN.*shapes-00\d\.jpg at step \d"),
    ],
)
def test_wrong_settings_stop_the_run_by_name(shapes, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        fit(shapes / "tags.csv", tmp_path, TINY_RECIPE, cfg_options=options)
    assert not (tmp_path / "model.pth").exists()


def test_proposals_for_other_images_stop_the_run_before_training(shapes, tmp_path):
    image = shutil.copy(shapes / "train" / "shapes-000.jpg", tmp_path)
    write_proposals(tmp_path / "p.npz", [image], ["shapes-000.jpg"], [(84, 84)], [torch.tensor([[0.0, 0, 9, 9]])])
    source = dict(_delete_=True, type="ProposalFile", path=str(tmp_path / "p.npz"))
    with pytest.raises(UserError, match=r"p\.npz has no proposals for .*shapes-001\.jpg"):
        fit(
            shapes / "tags.csv",
            tmp_path / "run",
            TINY_RECIPE,
            cfg_options={"train_dataloader.dataset.pipeline.0.source": source},
        )


def test_training_images_are_labelled_from_the_training_proposals(shapes, tmp_path):
    images = sorted((shapes / "train").iterdir())
    boxes = [torch.tensor([[1.0, 2, 30, 40]])] * 8
    write_proposals(tmp_path / "p.npz", images, [image.name for image in images], [(84, 84)] * 8, boxes)
    options = {
        f"{split}_dataloader.dataset.pipeline.0.source": dict(_delete_=True, type="ProposalFile", path=str(path))
        for split, path in (("train", tmp_path / "p.npz"), ("test", tmp_path / "absent.npz"))
    }
    fit(shapes / "tags.csv", tmp_path / "run", TINY_RECIPE, cfg_options=options)
    labelled = read_boxes(tmp_path / "run" / "boxes.json")
    assert {tuple(box) for image in labelled.images for box in image.boxes} == {(1, 2, 30, 40)}
    assert len(detect(tmp_path / "run", shapes / "test").images[0].boxes) > 3  # From selective search.


def test_amp_on_a_cpu_is_refused_plainly():
    with pytest.raises(UserError, match="--amp needs a GPU"):
        runs.train(TINY_RECIPE, amp=True)
