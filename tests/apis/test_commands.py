"""The ``mmwsod`` command, as a user calls it."""

import json
import pickle
import shutil

import numpy as np
import pytest
from mmengine import Config
from PIL import Image
from pycocotools.coco import COCO

from mmwsod.apis.detect import detect
from mmwsod.cli import main
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.data import read_tags
from mmwsod.proposals import ProposalFile, SelectiveSearch
from tests.helpers import REPOSITORY, TINY_RECIPE, run_process


@pytest.fixture
def command(capsys):
    def call(*arguments, status=0):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == status
        output = capsys.readouterr()
        return output.err if status else output.out

    return call


def test_inspect(command, shapes):
    found = json.loads(command("inspect", shapes / "tags.csv", "--json"))
    rows = [line.split(",") for line in (shapes / "tags.csv").read_text().split()[1:]]
    assert (found["classes"], found["errors"]) == (["ball", "star", "tile"], [])
    assert found["images"] == {name: tags.split(";") for name, tags in rows}
    assert command("inspect", shapes / "tags.csv").startswith("8 images, 0 with no tag, 3 classes")


def test_help_and_inspect_do_not_load_torch(shapes):
    script = "import sys, mmwsod.cli as cli; cli.main(sys.argv[1:]); assert 'torch' not in sys.modules"
    assert run_process("python", "-c", script, "inspect", shapes / "tags.csv").returncode == 0


def test_training_boxes_have_every_tag_and_no_other_class(finished_run, shapes):
    tags, boxes = read_tags(shapes / "tags.csv"), read_boxes(finished_run / "boxes.json")
    assert (boxes.classes, boxes.names) == (tags.classes, tags.names)
    np.testing.assert_array_equal(boxes.tags(), tags.tags)
    assert len(COCO(finished_run / "boxes.json").imgs) == 8
    assert "_base_" not in (finished_run / "config.py").read_text()


def test_a_moved_run_detects_the_same_from_pixels(command, finished_run, shapes, tmp_path, empty_cache):
    (tmp_path / "moved").mkdir()
    for name in ("config.py", "model.pth"):
        shutil.copy(finished_run / name, tmp_path / "moved")
    out = tmp_path / "found.json"
    command(
        "detect", tmp_path / "moved", shapes / "test", "--out", out, "--draw", tmp_path / "drawn", "--min-score", 0
    )
    assert not (empty_cache / "features").exists()

    found = read_boxes(out)
    expected = detect(finished_run / "config.py", shapes / "test", checkpoint=finished_run / "epoch_2.pth")
    assert found.names == [f"shapes-{number:03}.jpg" for number in (8, 9, 10)]
    for image, other in zip(found.images, expected.images, strict=True):
        assert len(image.boxes)
        np.testing.assert_allclose(image.boxes, other.boxes, atol=0.01)
        drawn, plain = (np.array(Image.open(f / image.name), int) for f in (tmp_path / "drawn", shapes / "test"))
        assert abs(drawn - plain).max() > 60


def test_detect_prints_boxes_and_takes_tta(command, finished_run, shapes):
    image = shapes / "test" / "shapes-008.jpg"
    best = detect(finished_run, image, tta=True).images[0]
    assert best.scores[0] != detect(finished_run, image).images[0].scores[0]
    lines = command("detect", finished_run, image, "--tta", "--min-score", 0).splitlines()
    assert len(lines) == 1 + len(best.boxes)
    assert lines[1].split()[3:] == [f"{edge:.0f}" for edge in best.boxes[0]]


def test_drawing_never_overwrites_the_images(command, finished_run, shapes):
    assert "would overwrite" in command(
        "detect", finished_run, shapes / "test", "--draw", shapes / "test", status=1
    )


def test_evaluate_scores_the_truth_itself_as_perfect(command, shapes, tmp_path):
    coco = json.loads((shapes / "truth.json").read_text())
    coco["annotations"] = [dict(item, score=1) for item in coco["annotations"]]
    (tmp_path / "boxes.json").write_text(json.dumps(coco))
    assert command("evaluate", tmp_path / "boxes.json", shapes / "truth.json").endswith(
        "mAP 100.0, CorLoc 100.0\n"
    )
    assert "no score" in command("evaluate", shapes / "truth.json", shapes / "truth.json", status=1)


def test_fit_scores_training_and_held_out_images_apart(command, shapes, tmp_path):
    output = command(
        "fit", shapes / "tags.csv", "--out", tmp_path, "--recipe", TINY_RECIPE, "--val", shapes / "truth.json"
    )
    scores = json.loads(command("evaluate", tmp_path / "boxes.json", shapes / "truth.json", "--json"))
    assert f"CorLoc on 8 training images: {100 * scores['mean_corloc']:.1f}" in output
    assert "mAP on 3 held-out images" in output


def test_fit_replaces_nothing_unasked(command, finished_run, shapes, tmp_path):
    fit = "fit", shapes / "tags.csv", "--recipe", TINY_RECIPE, "--out"
    before = (finished_run / "model.pth").stat().st_mtime_ns
    command(*fit, finished_run)
    assert "--overwrite" in command(*fit, finished_run, "--cfg-options", "randomness.seed=1", status=1)
    assert (finished_run / "model.pth").stat().st_mtime_ns == before
    (tmp_path / "config.py").write_text("mine = 1")
    assert "--overwrite" in command(*fit, tmp_path, status=1)
    assert (tmp_path / "config.py").read_text() == "mine = 1"


def test_odd_names_stay_text(command, shapes, tmp_path):
    odd = "it's {{$HOME:x}} 猫"
    (tmp_path / "tags.csv").write_text((shapes / "tags.csv").read_text().replace("ball", odd), encoding="utf-8")
    run = tmp_path / 'Zoë\'s "run" {{fileDirname}}'
    command("fit", tmp_path / "tags.csv", "--images", shapes, "--out", run, "--recipe", TINY_RECIPE)
    assert Config.fromfile(run / "config.py").train_dataloader.dataset.ann_file == str(run / "tags.json")
    assert odd in detect(run, shapes / "test").classes


def test_propose(command, shapes, tmp_path):
    output = command("propose", shapes / "test", "--out", tmp_path / "p.npz", "--truth", shapes / "truth.json")
    assert "Recall at IoU 0.5: 1.000" in output
    image = shapes / "test" / "shapes-009.jpg"
    np.testing.assert_array_equal(ProposalFile(str(tmp_path / "p.npz"))(image), SelectiveSearch()(image))


def test_a_stock_data_set_reads_our_pickle(command, shapes, tmp_path):
    from mmdet.datasets import CocoDataset

    command("propose", shapes / "train", shapes / "test", "--out", tmp_path / "p.pkl", "--max-boxes", 3)
    dataset = CocoDataset(
        ann_file="truth.json",
        data_root=str(shapes),
        data_prefix=dict(img=""),
        proposal_file=str(tmp_path / "p.pkl"),
        pipeline=[dict(type="LoadProposals")],
    )
    np.testing.assert_array_equal(
        dataset[0]["proposals"], SelectiveSearch()(shapes / "train" / "shapes-000.jpg")[:3]
    )


def test_test_takes_mmdets_flags(command, finished_run, tmp_path):
    flags = "--work-dir", tmp_path, "--out", tmp_path / "r.pkl", "--show-dir", "shown", "--local-rank", 0
    command("test", finished_run / "config.py", finished_run / "model.pth", *flags)
    assert len(pickle.loads((tmp_path / "r.pkl").read_bytes())) == len(list(tmp_path.glob("*/shown/*.jpg"))) == 8


def test_a_test_set_with_the_classes_in_another_order_is_refused(command, finished_run, tmp_path):
    order = "--cfg-options", "test_dataloader.dataset.metainfo.classes=(star,ball,tile)", "--work-dir", tmp_path
    assert "another order" in command(
        "test", finished_run / "config.py", finished_run / "model.pth", *order, status=1
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect", "nowhere.csv"], "nowhere.csv does not exist"),
        (["detect", "nowhere", REPOSITORY / "README.md"], "not a run folder"),
        (["train", "nothing"], "No config is called 'nothing'"),
        (["test", TINY_RECIPE, "none.pth"], "none.pth does not exist"),
        (["propose", ".", "--out", "p.txt"], ".npz or .pkl"),
    ],
)
def test_mistakes_get_one_line(command, arguments, message):
    (line,) = command(*arguments, status=1).splitlines()
    assert message in line


def test_slurm_script_passes_mmdets_arguments(tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    environment = dict(PATH=f"{tmp_path}:/usr/bin:/bin", GPUS="16", SRUN_ARGS="--time 5")
    words = run_process(
        REPOSITORY / "tools" / "slurm_train.sh", "p", "j", "c.py", "w", "--amp", env=environment
    ).stdout
    assert "--partition=p --job-name=j --gres=gpu:8 --ntasks=16" in words
    assert "--time 5 python" in words and words.endswith("train.py c.py --work-dir=w --launcher=slurm --amp\n")
