"""What labelling tools export."""

import json

import numpy as np
import pytest

from mmwsod import UserError
from mmwsod.formats.data import read_tags, read_truth
from tests.helpers import save_image


def tags_in(path):
    tags = read_tags(path)
    return {name: tags.classes_of(row) for row, name in enumerate(tags.names)}


def test_cvat(tmp_path):
    for name in "ab":
        save_image(tmp_path / "images" / f"{name}.jpg")
    text = """<?xml version="1.0" encoding="utf-8"?><annotations><version>1.1</version>
    <image id="0" name="a.jpg" width="60" height="40"><tag label="cat"/>
      <box label="cat" xtl="10" ytl="10" xbr="30" ybr="20" rotation="90"/>
      <polygon label="dog" points="1,2;9,3;4,8"/>
      <ellipse label="dog" cx="9" cy="9" rx="2" ry="1"/>
      <mask label="dog" left="1" top="2" width="3" height="4"/></image>
    <image id="1" name="b.jpg" width="60" height="40">{}</image></annotations>"""
    (tmp_path / "annotations.xml").write_text(text.format(""))
    boxes = [[15, 5, 25, 25], [1, 2, 9, 8], [7, 8, 11, 10], [1, 2, 4, 6]]
    np.testing.assert_allclose(read_truth(tmp_path)[0].images[0].boxes, boxes)
    (tmp_path / "annotations.xml").write_text(text.format('<tag label="dog"/>'))
    assert tags_in(tmp_path) == {"images/a.jpg": ["cat", "dog"], "images/b.jpg": ["dog"]}
    with pytest.raises(UserError, match=r"b\.jpg has no box"):
        read_truth(tmp_path)


def test_label_studio_gives_the_latest_annotation_and_no_prediction(tmp_path):
    def task(name, *annotations, **more):
        save_image(tmp_path / f"{name}.jpg")
        return dict(data=dict(img=f"/data/upload/1/0123abcd-{name}.jpg"), annotations=list(annotations), **more)

    def box(label, **more):
        value = dict(x=50, y=25, width=20, height=50, rectanglelabels=[label], **more)
        return dict(original_width=60, original_height=40, value=value)

    newer, older = (
        dict(result=[box("cat", rotation=90)], updated_at="2"),
        dict(result=[box("dog")], updated_at="1"),
    )
    tasks = [
        task("a", newer, older),
        task("b", dict(result=[])),
        task("c", predictions=[older]),
        task("d", dict(older, was_cancelled=True)),
    ]
    (tmp_path / "project.json").write_text(json.dumps(tasks))
    np.testing.assert_allclose(read_truth(tmp_path)[0].images[0].boxes, [[10, 10, 30, 22]])
    (tmp_path / "project.json").write_text(
        json.dumps([*tasks, task("e", dict(result=[dict(value=dict(choices=["dog"]))]))])
    )
    assert tags_in(tmp_path) == {"a.jpg": ["cat"], "b.jpg": [], "e.jpg": ["dog"]}


@pytest.mark.parametrize("name", ["_annotations.coco.json", "_classes.csv"])
def test_roboflow_means_its_training_split(tmp_path, name):
    categories = [dict(id=0, name="pets", supercategory="none"), dict(id=1, name="cat", supercategory="pets")]
    for split in ("train", "valid"):
        image = save_image(tmp_path / split / f"{split}_jpg.rf.12ab.jpg").name
        coco = dict(
            categories=categories,
            images=[dict(id=0, file_name=image)],
            annotations=[dict(image_id=0, category_id=1)],
        )
        (tmp_path / split / name).write_text(
            json.dumps(coco) if "coco" in name else f"filename, Unlabeled, cat\n{image}, 0, 1\n"
        )
    (tmp_path / "README.roboflow.txt").write_text("About")
    assert (tags_in(tmp_path), read_tags(tmp_path).classes) == ({"train_jpg.rf.12ab.jpg": ["cat"]}, ["cat"])
