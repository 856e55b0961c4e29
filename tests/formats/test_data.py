import csv
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmwsod import UserError
from mmwsod.formats.coco import read_boxes, write_boxes
from mmwsod.formats.data import read_tags, read_truth
from mmwsod.formats.labels import BoxSet, ImageBoxes
from mmwsod.formats.stored_tags import to_stored_tags
from tests.helpers import save_image, write_coco, write_voc

TAGS = [[1, 1], [-1, 1], [-1, -1]]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in "abc":
        save_image(folder / f"{name}.jpg")
    return folder


@pytest.mark.parametrize(
    "text",
    [
        "image,tags\na.jpg,cat;sea lion\nb.jpg,sea lion\nc.jpg,\n",
        '\ufeffImage;Tags\r\na.jpg;"cat; sea lion"\r\n\r\nb.jpg;Sea  Lion \r\nc.jpg\r\n',
        "image\ttags\na\tcat|sea lion\nb\tsea lion\nc\t\n",
        "a.jpg,cat,sea lion\nb.jpg,sea lion\nc.jpg,\n",
        "file,label\na.jpg,cat\nb.jpg,sea lion\na.jpg,sea lion\nc.jpg,\n",
        "file,tags,note\na.jpg,cat;sea lion,blurry\nb.jpg,sea lion,\nc.jpg,,\n",
        "image,tags\na.jpg,\"['cat', 'sea lion']\"\nb.jpg,['sea lion']\nc.jpg,[]\n",
        ",tags,image\n0,cat;sea lion,a.jpg\n1,sea lion,b.jpg\n2,,c.jpg\n",
        "image, cat, sea lion\na.jpg, 1, 1.0\nb.jpg, 0, 1\nc.jpg, 0, 0\n",
        "image,cat,sea lion\na.jpg,1,1\nb.jpg,,1\nc.jpg,,\n",
    ],
)
def test_tables(photos, tmp_path, text):
    (tmp_path / "tags.csv").write_bytes(text.encode())
    tags = read_tags(tmp_path / "tags.csv", photos)
    assert (tags.classes, tags.names, tags.tags.tolist()) == (
        ["cat", "sea lion"],
        ["a.jpg", "b.jpg", "c.jpg"],
        TAGS,
    )


def test_accents_make_one_class_however_they_are_encoded(photos, tmp_path):
    (tmp_path / "tags.csv").write_text("image,tags\na.jpg,cafe\u0301\nb.jpg,caf\u00e9\n", encoding="utf-8")
    assert read_tags(tmp_path, photos).classes == ["caf\u00e9"]


def test_a_blank_among_ones_and_zeros_is_unknown(photos, tmp_path):
    (tmp_path / "tags.csv").write_text("image,cat,dog\na.jpg,1,\nb.jpg,0,1\n")
    assert read_tags(tmp_path, photos).tags.tolist() == [[1, 0], [-1, 1]]


@given(
    rows=st.lists(
        st.sets(st.sampled_from(["007", "été", "猫", 'o"dd', "sea lion", "=1+1"])), min_size=3, max_size=3
    ),
    delimiter=st.sampled_from(",;\t"),
    separator=st.sampled_from([",", "; ", "|"]),
)
def test_any_table_that_csv_writes_comes_back(photos, rows, delimiter, separator):
    rows = [rows[0] | {"cat"}, *rows[1:]]
    with (photos / "table.csv").open("w", newline="", encoding="utf-8") as file:
        cells = [(f"{name}.jpg", separator.join(sorted(row))) for name, row in zip("abc", rows, strict=True)]
        csv.writer(file, delimiter=delimiter).writerows([("image", "tags"), *cells])
    tags = read_tags(photos / "table.csv")
    assert [set(tags.classes_of(index)) for index in range(3)] == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"image,tags\na.jpg,cat\nz.jpg,cat\n", r"tags\.csv, row 3: the image 'z\.jpg'.*--images"),
        (b"image,source,name\na.jpg,web,cat\n", "row 2: expected 1 or 0"),
        (b'image,tags\na.jpg,"cat\nb.jpg,dog\n', r"tags\.csv, row"),
        (b"image,tags\na.jpg,caf\xe9\n", "not UTF-8"),
        (b"image,tags\na.jpg,\n", "no image a tag"),
        (b"image,tags\n", "no image a tag"),
        (b"z.jpg,cat\na.jpg,dog\n", r"row 1: the image 'z\.jpg'"),
        (b"", "two columns"),
    ],
)
def test_bad_tables_name_the_cause(photos, tmp_path, content, message):
    (tmp_path / "tags.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_tags(tmp_path / "tags.csv", photos)


def test_class_folders_merge_copies_but_not_namesakes(tmp_path):
    for name, seed in (("cat/1.jpg", 0), ("dog/1.jpg", 0), ("cat/2.jpg", 1), ("dog/more/2.jpg", 2)):
        save_image(tmp_path / name, seed=seed)
    tags = read_tags(tmp_path)
    assert dict(zip(tags.names, tags.tags.tolist(), strict=True)) == {
        "cat/1.jpg": [1, 1],
        "cat/2.jpg": [1, -1],
        "dog/more/2.jpg": [-1, 1],
    }


@pytest.mark.parametrize(
    "folders", [("train", "test"), ("train2017", "val2017"), ("VOC2007", "VOC2012"), ("photos",)]
)
def test_splits_are_not_taken_for_classes(tmp_path, folders):
    for folder in folders:
        save_image(tmp_path / folder / "cat" / "1.jpg")
    with pytest.raises(UserError, match="no tags"):
        read_tags(tmp_path)


def test_voc(tmp_path):
    write_voc(tmp_path, {"9": [("dog", (1, 1, 5, 5), 0)]}, split="test")
    listing = write_voc(tmp_path, {"1": [("cat", (1, 3, 10, 20), 0), ("dog", (1, 1, 5, 5), 1)], "2": []})
    for data in (tmp_path, listing):  # The test split is never trained on.
        assert read_tags(data).tags.tolist() == [[1, 0], [-1, -1]]
    truth, folder = read_truth(tmp_path / "Annotations")
    assert (truth.names, folder) == (["1", "2", "9"], tmp_path / "JPEGImages")
    assert truth.images[0].boxes[0].tolist() == [0, 2, 10, 20]


def test_coco(tmp_path):
    path = write_coco(tmp_path, {"a": [("dog", [1, 2, 3, 4], 0), ("cat", [0, 0, 9, 9], 1)], "b": []})
    save_image(tmp_path / "val2017" / "a.jpg")
    tags = read_tags(path)
    assert (tags.tags.tolist(), tags.paths[0]) == ([[0, 1], [-1, -1]], tmp_path / "train2017" / "a.jpg")
    assert read_truth(path)[0].images[0].boxes[0].tolist() == [1, 2, 4, 6]


def test_a_truth_needs_its_boxes(tmp_path):
    with pytest.raises(UserError, match=r"a\.jpg has no box"):
        read_truth(write_coco(tmp_path, {"a": [("dog", None, 0)]}))


@pytest.mark.parametrize("train", ["/Users/someone/set/train/images", "../train/images", "train/images"])
def test_yolo(tmp_path, train):
    (tmp_path / "data.yaml").write_text(f"train: {train}\nnames: {{0: cat, 1: no}}\n")
    for name, lines in (
        ("train/images/a", "0 .5 .5 .5 .25\n1 0 0 .5 0 .25 1\n"),
        ("valid/images/v", "1 .5 .5 1 1"),
    ):
        save_image(tmp_path / f"{name}.jpg")
        label = tmp_path / f"{name.replace('images', 'labels')}.txt"
        label.parent.mkdir()
        label.write_text(lines)
    save_image(tmp_path / "train/images/empty.jpg")
    for data in (tmp_path, tmp_path / "data.yaml", tmp_path / "train"):
        tags = read_tags(data)
        assert (tags.classes, tags.tags.tolist()) == (["cat", "no"], [[1, 1], [-1, -1]])
    assert read_truth(tmp_path)[0].images[0].boxes.tolist() == [[15, 15, 45, 25], [0, 0, 30, 40]]
    label.write_text("\n2 .5 .5 1 1")
    with pytest.raises(UserError, match=r"v\.txt, line 2: class 2"):
        read_tags(tmp_path / "valid")


def test_yolo_path_key_leads_to_the_images(tmp_path):
    (tmp_path / "data.yaml").write_text("path: sets/pets\ntrain: images/train\nnames: [cat]")
    image = save_image(tmp_path / "sets/pets/images/train/a.jpg")
    (tmp_path / "sets/pets/labels/train").mkdir(parents=True)
    (tmp_path / "sets/pets/labels/train/a.txt").write_text("0 .5 .5 1 1")
    assert read_tags(tmp_path).paths == [image]


def test_stored_tags_come_back_and_follow_moved_images(tmp_path):
    tags = read_tags(write_voc(tmp_path, {"1": [("cat", None, 0), ("dog", None, 1)], "2": []}))
    (tmp_path / "tags.json").write_text(json.dumps(to_stored_tags(tags)))
    again = read_tags(tmp_path / "tags.json")
    assert (again.classes, again.paths, again.tags.tolist()) == (tags.classes, tags.paths, tags.tags.tolist())
    shutil.move(tmp_path / "JPEGImages", tmp_path / "moved")
    assert read_tags(tmp_path / "tags.json", tmp_path / "moved").paths[0] == tmp_path / "moved" / "1.jpg"


def test_boxes_files_come_back_and_carry_a_version(tmp_path):
    path = tmp_path / "boxes.json"
    images = [
        ImageBoxes.from_rows("a.jpg", [[1.5, 2, 3, 4, 1, 0.25, 0]], (9, 9)),
        ImageBoxes.from_rows("b.jpg", []),
    ]
    write_boxes(path, BoxSet(["cat", "dog"], images))
    again = read_boxes(path)
    assert (again.classes, again.names) == (["cat", "dog"], ["a.jpg", "b.jpg"])
    np.testing.assert_equal(vars(again.images[0]), vars(images[0]))
    path.write_text(path.read_text().replace('"mmwsod_boxes": 1', '"mmwsod_boxes": 2'))
    with pytest.raises(UserError, match="format version 2"):
        read_boxes(path)
