"""fit with boxes and unlabelled images, beside tags or without them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from mmwsod import UserError
from mmwsod.apis.configs import load_config
from mmwsod.apis.detect import detect
from mmwsod.apis.fit import fit
from mmwsod.apis.recipes import adapt
from mmwsod.apis.supervision import Supervision
from mmwsod.cli import main
from mmwsod.datasets import PseudoBoxDataset
from mmwsod.formats.coco import read_boxes, write_boxes
from mmwsod.formats.data import read_tags, read_truth
from mmwsod.formats.labels import PRESENT, BoxSet, ImageBoxes
from tests.helpers import TINY_RECIPE, logged, save_image, some_truth

ANY_SCORE = {"s4od.variant": "sod", "s4od.score_thr": 0, "s4od.min_score": 0, "test_min_score": 0}


def assert_has_the_true_boxes(run, truth):
    found = {image.name: image for image in read_boxes(run / "boxes.json").images}
    for image in truth:
        np.testing.assert_allclose(found[image.name].rows()[:, :5], image.rows()[:, :5], atol=0.011)
        assert (found[image.name].scores == 1).all()


def test_all_three_kinds(shapes, tiny_default, tmp_path, unformatted, capsys, device):
    truth, run = some_truth(shapes, tmp_path / "boxes.json", 3), tmp_path / "run"
    arguments = dict(boxes=tmp_path / "boxes.json", unlabeled=shapes, cfg_options=ANY_SCORE)
    fit(shapes / "tags.csv", run, tiny_default, **arguments)
    assert "Left out of the unlabelled images: 8" in capsys.readouterr().err
    assert_has_the_true_boxes(run, truth)
    found, tags = read_boxes(run / "boxes.json"), read_tags(shapes / "tags.csv")
    assert found.names == tags.names + sorted(map(str, (shapes / "test").iterdir()))
    assert np.array_equal(found.tags()[:8] == PRESENT, tags.tags == PRESENT)
    assert max(logged(run / "student", "positive_boxes")) > 0
    assert len(detect(run, shapes / "test").images[0].boxes)
    capsys.readouterr()

    fit(shapes / "tags.csv", run, tiny_default, **arguments)
    assert "%|" not in capsys.readouterr().err
    some_truth(shapes, tmp_path / "boxes.json", 4)
    with pytest.raises(UserError, match="other data or settings"):
        fit(shapes / "tags.csv", run, tiny_default, **arguments)


def test_boxes_alone_need_no_selector_and_are_not_scored(shapes, tiny_default, tmp_path, unformatted, capsys):
    truth = some_truth(shapes, tmp_path / "boxes.json", 8)
    arguments = ["--boxes", tmp_path / "boxes.json", "--images", shapes, "--val", shapes / "truth.json"]
    options = ["--cfg-options", "stages.2.min_images_per_epoch=0"]
    assert (
        main(list(map(str, ["fit", "--out", tmp_path / "run", "--recipe", tiny_default, *arguments, *options])))
        == 0
    )
    printed = capsys.readouterr().out
    assert "mAP on 3 held-out images" in printed and "CorLoc" not in printed
    assert_has_the_true_boxes(tmp_path / "run", truth)
    assert not (tmp_path / "run" / "select").exists()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("data boxes", "Zoom Select Trust Feature mine draft remine mined FineTune label"),
        (
            "data unlabeled",
            "Zoom Select Trust Feature mine draft remine teacher "
            "SelectiveNet PseudoBox student FineTune tagged Collect",
        ),
        ("boxes unlabeled", "Zoom Feature teacher SelectiveNet PseudoBox student FineTune Collect"),
    ],
)
def test_the_stages_follow_the_kinds_of_labels(given, expected, shapes, tmp_path):
    some_truth(shapes, tmp_path / "boxes.json", 3)
    sources = dict(data=shapes / "tags.csv", boxes=tmp_path / "boxes.json", unlabeled=shapes / "test")
    sources = {key: path if key in given else None for key, path in sources.items()}
    cfg = adapt(
        load_config("default"), Supervision.read(images=shapes, held_out=[], min_score=0, **sources), tmp_path
    )
    assert [stage.get("name", stage["type"].removesuffix("Stage")) for stage in cfg.stages] == [
        *expected.split(),
        "Check",
    ]


def test_what_makes_no_sense_is_refused(shapes, tmp_path):
    for message, data, arguments in [
        ("alone name no class", None, dict(unlabeled=shapes)),
        ("learns from tags alone", shapes / "tags.csv", dict(unlabeled=shapes, recipe=TINY_RECIPE)),
        ("or one of --val's", shapes / "tags.csv", dict(unlabeled=shapes, val=shapes / "truth.json")),
        (
            "Give them with --unlabeled",
            None,
            dict(boxes=shapes / "truth.json", recipe="s4od_faster-rcnn_dinov2-s_voc07"),
        ),
    ]:
        with pytest.raises(UserError, match=message):
            fit(data, tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


@pytest.fixture
def join(tmp_path):
    """Four tagged images, and a function that joins a tool's export to them."""
    for seed, name in enumerate("abcd"):
        save_image(tmp_path / "photos" / f"{name}.jpg", seed=seed)
    (tmp_path / "photos" / "tags.csv").write_text("image,tags\na.jpg,cat;dog\nb.jpg,cat\nc.jpg,cat\nd.jpg,\n")

    def joined(images, classes=("Cat", "bird", "dog"), shape=(40, 60), score=np.nan):
        boxed = [
            ImageBoxes.from_rows(name, [[*box, classes.index(kind), score, 0] for kind, box in boxes], shape)
            for name, boxes in images.items()
        ]
        write_boxes(tmp_path / "export" / "boxes.json", BoxSet(list(classes), boxed))
        return Supervision.read(
            tmp_path / "photos" / "tags.csv", None, tmp_path / "export" / "boxes.json", None, [], 0.25
        )

    return joined


def test_boxes_correct_tags_as_far_as_they_go(join):
    box = [-5, 0, 30, 20]
    labels = join(
        {"a.jpg": [("Cat", box), ("Cat", [9, 9, 9, 9])], "b.jpg": [("bird", box)], "c.jpg": [], "d.jpg": []}
    )
    assert labels.tags.classes == ["cat", "dog", "bird"]
    # Nobody drew a dog, so a.jpg keeps that tag. Nobody has reached c.jpg, or said if it has a bird.
    assert labels.tags.tags.tolist() == [[1, 1, -1], [-1, -1, 1], [1, -1, 0], [-1, -1, -1]]
    assert {image.name: image.rows().tolist() for image in labels.boxes.images} == {
        "a.jpg": [[0, 0, 30, 20, 0, 1, 0]],
        "b.jpg": [[0, 0, 30, 20, 2, 1, 0]],
        "d.jpg": [],
    }
    assert not labels.all_boxed


def test_an_exported_image_is_known_by_its_content(join, tmp_path):
    save_image(tmp_path / "export" / "a.jpg", seed=9)
    shutil.copy(tmp_path / "photos" / "b.jpg", tmp_path / "export" / "7f3a-b.jpg")
    labels = join({name: [("dog", [0, 0, 9, 9])] for name in ("a.jpg", "7f3a-b.jpg")})
    assert labels.boxes.names == [str(tmp_path / "export" / "a.jpg"), "b.jpg"]
    assert labels.tags.tags.tolist() == [[1, 1], [1, 1], [1, -1], [-1, -1], [0, 1]]


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ({"a.jpg": [("dog", [0, 0, 9, 9])]}, dict(shape=(60, 40)), r"a\.jpg is 40x60, but .* is 60x40"),
        ({"a.jpg": [("dog", [0, 0, 9, 9])]}, dict(score=0.01), "raw output"),
        ({"z.jpg": [("dog", [0, 0, 9, 9])]}, {}, r"'z\.jpg' is not in"),
        ({"a.jpg": [("dog", [0, 0, 9, 9])], "x/a.jpg": [("dog", [0, 0, 9, 9])]}, {}, "twice"),
        ({"a.jpg": []}, {}, "has no boxes"),
    ],
)
def test_boxes_that_would_mislead_are_refused(join, images, options, message):
    with pytest.raises(UserError, match=message):
        join(images, **options)


def test_fine_tuning_keeps_images_of_the_classes_that_nobody_boxed(shapes, tmp_path):
    truth = read_truth(shapes / "truth.json")[0]
    images = [replace(image, scores=np.ones(len(image.boxes))) for image in truth.images[:8]]
    boxed = [image for image in images if 2 not in image.labels]
    write_boxes(tmp_path / "all.json", BoxSet(truth.classes, images))
    write_boxes(tmp_path / "given.json", BoxSet(truth.classes, boxed))
    files = dict(boxes_file=str(tmp_path / "all.json"), given_boxes=str(tmp_path / "given.json"))
    dataset = PseudoBoxDataset(ann_file=str(shapes / "tags.csv"), mostly_given=True, **files)
    others = [item for item in map(dataset.get_data_info, range(len(dataset))) if not item["all_boxed"]]
    assert len(dataset) - len(others) == len(boxed)
    assert len(others) == np.ceil((8 - len(boxed)) / 8 * len(boxed) / 2)
    assert all(item["tags"][2] == PRESENT for item in others)
