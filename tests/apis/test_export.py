"""Each export, read by another library, and by fit."""

import csv
import json
import shutil
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import mmwsod
from mmwsod.apis.export import FORMATS
from mmwsod.apis.supervision import Supervision
from mmwsod.formats.checks import Checks
from mmwsod.formats.coco import read_boxes, write_boxes
from mmwsod.formats.images import read_image
from mmwsod.formats.labels import BoxSet, ImageBoxes
from tests.helpers import save_image

CLASSES = ["=1+1", 'no <b> & "猫"']
KEPT = {
    "a/1.jpg": [[10.3, 5.6, 30.2, 20.9, 0, 0.9, 0], [0, 0, 60, 40, 1, 0.6, 0]],
    "b/1.JPG": [[2, 45, 38, 59, 1, 0.5, 0]],
    "c d.webp": [],
}


@pytest.fixture
def boxes(tmp_path):
    """Namesakes in two folders, of which one is turned by EXIF, and a box that is below its threshold."""
    exif, images = Image.Exif(), []
    exif[274] = 6
    for seed, (name, rows) in enumerate(KEPT.items()):
        save_image(tmp_path / "photos" / name, seed=seed, **dict(exif=exif) if seed == 1 else {})
        images.append(
            ImageBoxes.from_rows(name, [*rows, [1, 1, 9, 9, 0, 0.55, 0]], (60, 40) if seed == 1 else (40, 60))
        )
    write_boxes(
        tmp_path / "found.json",
        BoxSet(CLASSES, images, dict(zip(CLASSES, (0.7, 0.5), strict=True)), tmp_path / "photos"),
    )
    return tmp_path / "found.json"


def by_pycocotools(out):
    coco = COCO(out / "annotations" / "instances_default.json")
    for image in coco.imgs.values():
        found = [(coco.cats[one["category_id"]]["name"], one["bbox"]) for one in coco.imgToAnns[image["id"]]]
        yield (
            out / "images" / "default" / image["file_name"],
            [(name, [x, y, x + w, y + h]) for name, (x, y, w, h) in found],
        )


def by_supervision(out):
    datasets = pytest.importorskip("supervision").DetectionDataset
    if (out / "data.yaml").exists():
        data = datasets.from_yolo(*(str(out / name) for name in ("images", "labels", "data.yaml")))
    else:
        data = datasets.from_pascal_voc(str(out / "JPEGImages"), str(out / "Annotations"))
    for path, _, found in sorted(data, key=lambda item: item[0]):
        yield path, [(data.classes[label], box) for label, box in zip(found.class_id, found.xyxy, strict=True)]


def by_cvats_schema(out):
    for image in ElementTree.parse(out / "annotations.xml").iter("image"):
        found = [
            (box.get("label"), [float(box.get(key)) for key in ("xtl", "ytl", "xbr", "ybr")]) for box in image
        ]
        yield out / "images" / image.get("name"), found


def by_label_studios_schema(out):
    for task in json.loads((out / "tasks.json").read_text()):
        path, found = out / unquote(task["data"]["image"].partition("?d=")[2]), []
        for value in (result["value"] for result in task["predictions"][0]["result"]):
            box = np.array([value["x"], value["y"], value["x"] + value["width"], value["y"] + value["height"]])
            found.append((*value["rectanglelabels"], box * np.tile(Image.open(path).size, 2) / 100))
        yield path, found


READERS = {
    "coco": by_pycocotools,
    "yolo": by_supervision,
    "voc": by_supervision,
    "cvat": by_cvats_schema,
    "label-studio": by_label_studios_schema,
}


@pytest.mark.parametrize("kind", READERS)
def test_another_reader_finds_the_boxes_on_upright_pixels(kind, boxes, tmp_path):
    mmwsod.export(boxes, kind, tmp_path / "out")
    for (path, found), (name, rows) in zip(READERS[kind](tmp_path / "out"), KEPT.items(), strict=True):
        assert abs(np.array(Image.open(path), int) - read_image(tmp_path / "photos" / name)).mean() < 8
        assert [label for label, _ in found] == [CLASSES[row[4]] for row in rows]
        np.testing.assert_allclose(
            [box for _, box in found], [row[:4] for row in rows], atol=1 if kind == "voc" else 0.02
        )


@pytest.mark.parametrize("kind", FORMATS)
def test_an_export_comes_back_as_boxes_on_the_tagged_images(kind, boxes, tmp_path):
    mmwsod.export(boxes, kind, tmp_path / "out")
    (table := tmp_path / "photos" / "tags.csv").write_text("image,tags\na/1.jpg,=1+1\nb/1.JPG,\nc d.webp,\n")
    labels = Supervision.read(table, None, tmp_path / "out", None, [], 0.25)
    assert labels.tags.names == labels.boxes.names == list(KEPT) and labels.boxes.classes == CLASSES
    for image, rows in zip(labels.boxes.images, KEPT.values(), strict=True):
        np.testing.assert_allclose(
            image.rows()[:, :5], np.reshape(rows, (-1, 7))[:, :5], atol=1 if kind == "voc" else 0.02
        )


def test_csv_counts_and_keeps_formulas_as_text(boxes, tmp_path):
    mmwsod.export(boxes, "csv", tmp_path / "out", min_score=0.52)
    counts, rows = (
        list(csv.reader((tmp_path / "out" / name).read_text("utf-8-sig").splitlines()))
        for name in ("counts.csv", "boxes.csv")
    )
    assert counts == [
        ["image", "'=1+1", CLASSES[1]],
        ["a/1.jpg", "2", "1"],
        ["b/1.JPG", "1", "0"],
        ["c d.webp", "1", "0"],
    ]
    assert rows[1] == ["a/1.jpg", "'=1+1", "0.9", "10.3", "5.6", "30.2", "20.9"]


@pytest.mark.parametrize("kind", ["yolo", "cvat"])
def test_names_stay_apart_and_inside_the_folder(kind, tmp_path):
    names = ["../../up.jpg", "/etc/x.jpg", "a.jpg", "A.png", "C:\\b\\.hidden.jpg"]
    write_boxes(
        tmp_path / "found.json", BoxSet(["cat"], [ImageBoxes.from_rows(name, [], (9, 9)) for name in names])
    )
    found = mmwsod.export(tmp_path / "found.json", kind, tmp_path / "out", copy_images=False)
    assert found.names == [
        "up.jpg",
        "x.jpg",
        "a.jpg",
        "A-2.png",
        "hidden.jpg" if kind == "yolo" else "C_/b/hidden.jpg",
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["found.json", "out"]


def test_nothing_is_replaced_or_left_half_written(boxes, tmp_path):
    with pytest.raises(mmwsod.UserError, match="not an empty folder"):
        mmwsod.export(boxes, "coco", tmp_path / "photos")
    shutil.move(tmp_path / "photos", tmp_path / ".moved")
    with pytest.raises(mmwsod.UserError, match=r"--images.*--no-images"):
        mmwsod.export(boxes, "coco", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert len(mmwsod.export(boxes, "coco", tmp_path / "out", images=tmp_path / ".moved").images) == 3


def test_a_runs_own_boxes_use_its_thresholds_and_keep_each_tag(finished_run, tmp_path):
    found, thresholds = read_boxes(finished_run / "boxes.json"), Checks.read(finished_run / "model.pth").thresholds
    kept = mmwsod.export(finished_run, "yolo", tmp_path / "out")
    assert np.array_equal(kept.tags(), found.tags()) and len(list((tmp_path / "out" / "images").iterdir())) == 8
    for image, before in zip(kept.images, found.images, strict=True):
        wanted = (before.scores >= [thresholds[found.classes[label]] for label in before.labels]) | (
            before.shares_of_best() == 1
        )
        assert np.array_equal(image.boxes, before.boxes[wanted])


def test_faint_boxes_stay_out_even_if_the_file_has_no_thresholds(tmp_path):
    rows = [[0, 0, 5, 5, 0, score, 0] for score in (0.2, 0.1)]
    write_boxes(tmp_path / "found.json", BoxSet(["cat"], [ImageBoxes.from_rows("a.jpg", rows)]))
    assert mmwsod.export(tmp_path / "found.json", "csv", tmp_path / "out").images[0].scores.tolist() == [0.2]
