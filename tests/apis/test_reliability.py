"""Odd images, interruptions, full disks and missing networks."""

import errno
import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from PIL import Image
from safetensors.torch import save_file

import mmwsod
from mmwsod.cli import main
from mmwsod.engine import MuonAdamW
from mmwsod.engine.stages import train
from mmwsod.formats.checks import Checks
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.images import read_image
from mmwsod.models.backbones.timm_backbone import create_timm_model
from tests.helpers import TINY_RECIPE, assert_same_weights, logged, save_image

ODD = "<img src=x onerror='a()'>{{7*7}}"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_a_run_on_untidy_photos_and_its_report(shapes, tiny_default, tmp_path, monkeypatch, unformatted, capsys):
    monkeypatch.setattr(train, "_FEWEST_HELD_OUT", 1)
    data, exif = shutil.copytree(shapes, tmp_path / "data"), Image.Exif()
    exif[274] = 8
    odd = {
        "dot.png": dict(height=1, width=1),
        "strip.WEBP": dict(height=3, width=900),
        "turned.jpg": dict(exif=exif),
        "phone.heic": {},
    }
    for name, options in odd.items():
        save_image(data / name, **options)
    (data / "cut.jpg").write_bytes((data / "train" / "shapes-000.jpg").read_bytes()[:900])
    table = (data / "tags.csv").read_text() + "".join(f"{name},star\n" for name in (*odd, "cut.jpg"))
    (data / "tags.csv").write_text(table.replace("star", ODD))
    (data / "truth.json").write_text((data / "truth.json").read_text().replace('"star"', json.dumps(ODD)))

    result = mmwsod.fit(
        data / "tags.csv",
        tmp_path / "run",
        tiny_default,
        val=data / "truth.json",
        cfg_options={"train_dataloader.batch_size": 1},
    )
    assert "Skipped as unreadable: 1 of 13" in capsys.readouterr().err and "cut.jpg" in result.warnings[0]
    found = read_boxes(result.folder / "boxes.json")
    assert [image.shape for image in found.images[8:]] == [(1, 1), (3, 900), (60, 40), (40, 60)]
    assert all(len(image.boxes) and (image.boxes[:, 2:] <= image.shape[::-1]).all() for image in found.images)
    checks = Checks.read(result.folder / "model.pth")
    assert (checks.held_out, checks.images) == (True, 1)
    assert [logged(result.folder / stage, "iter")[-1] for stage in ("draft", ".")] == [11, 12]

    page = Page(result.report)
    assert not {"img", "script", "link"} & set(page.tags) and all(
        link.startswith(("#", "data:image/jpeg")) for link in page.links
    )
    for text in (
        ODD,
        "cut.jpg",
        "held-out tags of 1 images",
        "On 3 held-out images",
        "Correct these first",
        "Class maps",
        "select: train, λ",
        "draft, loss",
    ):
        assert text in page.text


def test_an_interrupted_run_ends_as_an_unbroken_one(shapes, tiny_default, tmp_path, monkeypatch, unformatted):
    """It is stopped within an epoch of each training, and by a full disk as the model is saved."""
    options = {"train_cfg.max_epochs": 3, "model.neck.dropout": 0.5}
    mmwsod.fit(shapes / "tags.csv", tmp_path / "whole", tiny_default, cfg_options=options)
    steps, step, write = iter(range(999)), MuonAdamW.step, Path.write_bytes

    def stop_at_times(self):
        if next(steps) in (6, 23):
            (tmp_path / "run" / "epoch_3.pth").write_text("half of a checkpoint")
            raise KeyboardInterrupt
        step(self)

    def fill_the_disk(path, content):
        if content.startswith(b"PK") and path.parent.name == "run":
            write(path, content[:99])
            monkeypatch.setattr(Path, "write_bytes", write)
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(MuonAdamW, "step", stop_at_times)
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    command = ["fit", shapes / "tags.csv", "--out", tmp_path / "run", "--recipe", tiny_default, "--cfg-options"]
    command = [*map(str, command), *(f"{key}={value}" for key, value in options.items())]
    assert [main(command) for _ in range(3)] == [130, 130, 1]
    assert not (tmp_path / "run" / "model.pth").exists() and main(command) == 0
    assert next(steps) == 24 + 3 + 1  # Only the steps since each last checkpoint were repeated.
    assert_same_weights(*(tmp_path / name / "model.pth" for name in ("whole", "run")))
    assert len({(tmp_path / name / "boxes.json").read_text() for name in ("whole", "run")}) == 1


def test_two_runs_cannot_share_a_folder(shapes, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(mmwsod.UserError, match="Another fit"):
        mmwsod.fit(shapes / "tags.csv", tmp_path, TINY_RECIPE)


def test_detect_replaces_only_its_own_files(finished_run, shapes, tmp_path):
    (tmp_path / "truth.json").write_text("{}")
    save_image(tmp_path / "mine" / "shapes-008.jpg")
    for arguments in (
        dict(out=tmp_path / "truth.json"),
        dict(out=finished_run / "boxes.json"),
        dict(draw=tmp_path / "mine"),
    ):
        with pytest.raises(mmwsod.UserError, match="Choose another"):
            mmwsod.detect(finished_run, shapes / "test", **arguments)
    for _ in range(2):
        found = mmwsod.detect(finished_run, shapes / "test", tmp_path / "found.json", tmp_path / "drawn")
    assert (
        read_boxes(tmp_path / "found.json").thresholds
        == found.thresholds
        == Checks.read(finished_run / "model.pth").thresholds
    )


def test_the_inferencer_takes_paths_arrays_and_images(finished_run, shapes):
    path, infer = shapes / "test" / "shapes-008.jpg", mmwsod.Inferencer(finished_run)
    expected, exif = infer(path, min_score=0), Image.Exif()
    exif[274] = 3
    turned = Image.open(path).rotate(180)
    turned.info["exif"] = exif.tobytes()
    for found in (
        infer(read_image(path), 0),
        *infer([str(path), Image.open(path), turned], 0),
        *infer(read_image(path)[None], 0),
    ):
        assert np.array_equal(found.boxes, expected.boxes) and found.classes == expected.classes != []
    wanted = expected.scores >= [infer.detector.thresholds[name] for name in expected.classes]
    assert np.array_equal(infer(path).boxes, expected.boxes[wanted])
    with pytest.raises(mmwsod.UserError, match="uint8"):
        infer(np.zeros((9, 9, 3)))


def test_inspect_finds_trouble(tmp_path, capsys):
    for name, seed in dict(a=0, b=0, c=1).items():
        save_image(tmp_path / f"{name}.jpg", seed=seed)
    (tmp_path / "bad.jpg").write_text("no")
    (tmp_path / "tags.csv").write_text(
        "image,tags\na,sea lion;sky\nb,Sea_Lions;sky\nc,sky;lot 1;lot 2\nbad,sky\ngone,sky\n"
    )
    assert main(["inspect", str(tmp_path)]) == 1
    printed = capsys.readouterr()
    for text in (
        "bad.jpg",
        "'sea lion' and 'Sea_Lions' look alike",
        "different tags: a.jpg = b.jpg",
        "'sky' is in every image",
        "Fewer than 10",
        "minutes",
    ):
        assert text in printed.out
    assert "'lot 1' and" not in printed.out and "row 6: the image 'gone'" in printed.err
    assert main(["inspect", str(tmp_path), "--skip-missing"]) == 0


def test_without_a_network_weights_come_from_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("MMWSOD_WEIGHTS", str(tmp_path))
    name = "test_vit.r160_in1k"
    with pytest.raises(mmwsod.UserError, match=re.escape(f"save it as {tmp_path / name / 'model.safetensors'}")):
        create_timm_model(name, True)
    (tmp_path / name).mkdir()
    save_file(state := create_timm_model(name, False).state_dict(), tmp_path / name / "model.safetensors")
    torch.testing.assert_close(create_timm_model(name, True).state_dict(), state)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("model.roi_head.colour=1", "colour"),
        ("model.roi_head.scorer.type=Nothing", "Nothing"),
        ("stages.9.name=x", "stages.9"),
        ("train_cfg.max_epoch=1", "max_epoch"),
    ],
)
def test_a_wrong_setting_gets_no_traceback(option, message, shapes, tmp_path, capsys, unformatted):
    assert (
        main(
            [
                "fit",
                str(shapes / "tags.csv"),
                "--out",
                str(tmp_path),
                "--recipe",
                str(TINY_RECIPE),
                "--cfg-options",
                option,
            ]
        )
        == 1
    )
    assert message in capsys.readouterr().err.splitlines()[-1]
