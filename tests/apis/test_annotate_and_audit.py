"""With a backbone whose cells are their pixels' colours, so that the answers are known."""

import csv
import json

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from PIL import Image
from torch import nn
from torch.nn import functional
from torchvision.ops import box_convert

from mmwsod import UserError
from mmwsod.apis import runs
from mmwsod.apis.annotate import annotate
from mmwsod.apis.audit import audit
from mmwsod.apis.configs import load_config
from mmwsod.apis.evaluate import evaluate
from mmwsod.apis.export import export
from mmwsod.apis.fit import fit
from mmwsod.cli import main
from mmwsod.datasets import PackWeakInputs, PseudoBoxDataset
from mmwsod.datasets.generated import generate_shapes
from mmwsod.engine.stages.references import sample_references
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.data import read_tags, read_truth
from mmwsod.models.annotators.mi_svm import refine_picks
from tests.helpers import REPOSITORY, TINY_RECIPE, assert_same_weights, free_port, run_process, weights


@MODELS.register_module()
class ColourBackbone(nn.Module):
    def __init__(self, frozen):
        super().__init__()

    def forward(self, images):
        cells = functional.avg_pool2d(images, 4)
        return (functional.pad(cells - cells.mean(1, keepdim=True), (0, 0, 0, 0, 0, 1), value=0.7),)


def colours(view=1):
    backbone = dict(type="ColourBackbone", frozen=True, _delete_=True)
    return {
        "model.backbone": backbone,
        "model.stride": 4,
        f"train_dataloader.dataset.pipeline.{view}.shapes": [(84, 84)],
    }


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    generate_shapes(folder := tmp_path_factory.mktemp("scenes"), num_train=36, num_test=0, size=84)
    return folder


@pytest.mark.parametrize(
    ("recipe", "options", "lowest"),
    [
        ("annotate_dinov2-s_voc07", {}, 0.75),
        ("annotate_dinov2-s_voc07", {"stages.2.svm_rounds": 2, "stages.2.max_reference_rows": 160}, 0.75),
        ("annotate-boxes_dinov2-s_voc07", {}, 0.6),
        ("annotate-boxes_dinov2-s_voc07", {"model.score.contrast": False}, 0.6),
    ],
)
def test_each_tag_gets_its_objects_box(recipe, options, lowest, scenes, tmp_path, device):
    found = annotate(scenes / "tags.csv", tmp_path / "boxes.json", recipe, cfg_options=colours() | options)
    tags = read_tags(scenes / "tags.csv")
    assert [image.labels.tolist() for image in found.images] == [
        np.flatnonzero(row > 0).tolist() for row in tags.tags
    ]
    assert evaluate(tmp_path / "boxes.json", scenes / "truth.json").mean_corloc >= lowest
    assert np.array_equal(export(tmp_path / "boxes.json", "yolo", tmp_path / "out").tags(), tags.tags)
    for annotation in json.loads((tmp_path / "boxes.json").read_text())["annotations"]:
        assert (
            tags.tags[tags.names.index(annotation["nearest_negative"]["file_name"]), annotation["category_id"] - 1]
            < 0
        )


def test_the_papers_score_finds_the_texture_that_negatives_lack(tmp_path, device):
    rows, columns = np.mgrid[:96, :96]
    for index in range(4):
        pixels = 128 + 20 * np.sin(rows / 2 + index)
        if index < 2:
            pixels[8:56, 40:88] = (255 * (columns // 4 % 2))[8:56, 40:88]
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{index}.png")
    (tmp_path / "tags.csv").write_text("image,tags\n0.png,bars\n1.png,bars\n2.png,\n3.png,\n")
    boxes = [[0, 48, 48, 96], [40, 8, 88, 56], [60, 20, 68, 28], [0, 0, 96, 96]]
    (tmp_path / "proposals").mkdir()
    for index in range(4):
        np.save(tmp_path / "proposals" / f"{index}.npy", box_convert(torch.tensor(boxes), "xyxy", "xywh").numpy())
    options = {
        "train_dataloader.dataset.pipeline.0.source": dict(
            type="ProposalFile", path=str(tmp_path / "proposals"), _delete_=True
        ),
        "train_dataloader.dataset.pipeline.1.shapes": [(96, 96)],
        "model.score.words": 8,
    }
    found = annotate(tmp_path / "tags.csv", recipe="annotate-paper_sift_voc07", cfg_options=options)
    assert [image.boxes.tolist() for image in found.images] == [[boxes[1]]] * 2 + [[]] * 2


def test_mi_svm_corrects_a_pick_that_is_unlike_the_others():
    thing, clutter, ground = torch.eye(3)
    features = [torch.stack([thing, ground, ground])] * 4 + [torch.stack([clutter, thing, ground])]
    negatives = torch.stack([torch.stack([ground, clutter])] * 6)
    assert refine_picks(features, [torch.tensor([1, 0.9, 0])] * 5, negatives, 5) == [0, 0, 0, 0, 1]


def test_a_rare_class_is_among_the_references():
    tags = np.full((500, 2), -1, np.int8)
    tags[[7, 400], 0], tags[np.arange(500) != 90, 1] = 1, 1
    assert len(places := sample_references(tags, 20)) == 20 and {7, 90, 400} <= set(places)


def test_what_annotate_refuses(scenes, tmp_path):
    (tmp_path / "tags.csv").write_text("image,tags\nshapes-000.jpg,a\nshapes-001.jpg,a;b\n")
    with pytest.raises(UserError, match="No image is without 'a'"):
        annotate(tmp_path / "tags.csv", images=scenes)
    with pytest.raises(UserError, match="not from this command"):
        annotate(scenes / "tags.csv", scenes / "truth.json")
    with pytest.raises(UserError, match="do not end in AnnotateStage"):
        annotate(scenes / "tags.csv", recipe="default")


@pytest.fixture
def noisy(scenes, tmp_path):
    """A table in which the one tag of an image is swapped, and the class ``ball`` is a formula."""
    tags = read_tags(scenes / "tags.csv")
    image = next(index for index in range(36) if tags.classes_of(index) == ["star"])
    cells = {name: ";".join(tags.classes_of(index)) for index, name in enumerate(tags.names)} | {
        tags.names[image]: "ball"
    }
    (tmp_path / "tags.csv").write_text(
        "image,tags\n" + "".join(f"{name},{cell.replace('ball', '=ball')}\n" for name, cell in cells.items())
    )
    return tmp_path / "tags.csv", tags.names[image]


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_audit_finds_the_wrong_tag_and_the_missing_one(noisy, scenes, tmp_path, device):
    table, name = noisy
    before = table.read_bytes()
    for _ in range(2):
        found = audit(table, tmp_path / "out", images=scenes, cfg_options=colours(0))
    assert ([row[:2] for row in found.wrong], [row[:2] for row in found.missing]) == (
        [(name, "=ball")],
        [(name, "star")],
    )
    suspects, (missing,) = rows_of(tmp_path / "out" / "suspects.csv"), rows_of(tmp_path / "out" / "missing.csv")
    assert len(suspects) == (read_tags(table, scenes).tags > 0).sum() and table.read_bytes() == before
    assert (suspects[0]["tag"], suspects[0]["suggested"]) == ("'=ball", "star")
    assert (trust := [float(row["trust"]) for row in suspects]) == sorted(trust)
    ((x1, y1, x2, y2),) = next(
        image for image in read_truth(scenes / "truth.json")[0].images if image.name == name
    ).boxes
    assert (
        x1 < (int(missing["x1"]) + int(missing["x2"])) / 2 < x2
        and y1 < (int(missing["y1"]) + int(missing["y2"])) / 2 < y2
    )
    assert Image.open(tmp_path / "out" / "missing.jpg").width < Image.open(tmp_path / "out" / "suspects.jpg").width
    assert max(json.loads((tmp_path / "out" / "tag_weights.json").read_text())["images"][name].values()) < 0.5


@pytest.mark.filterwarnings("ignore:The memory has only")
@pytest.mark.parametrize("method", ["knn", "memory"])
def test_the_other_methods_rank_it_among_the_least_trusted(method, noisy, scenes, tmp_path, device):
    audit(noisy[0], tmp_path / "out", images=scenes, cfg_options=colours(0) | {"stages.1.methods": method})
    assert noisy[1] in [row["image"] for row in rows_of(tmp_path / "out" / "suspects.csv")[:10]]


def test_two_cpu_ranks_annotate_and_audit_as_one_does(noisy, scenes, tmp_path):
    cfg = load_config("annotate_dinov2-s_voc07", colours() | {"label_evaluator": None})
    cfg.stages.append(dict(type="AuditStage"))
    cfg.train_dataloader.dataset.update(data_root=None, ann_file=str(noisy[0]), data_prefix=dict(img=str(scenes)))
    cfg.custom_imports = dict(imports=["mmwsod", __name__])
    cfg.dump(config := tmp_path / "both.py")
    runs.train(config, tmp_path / "one")
    environment = dict(PORT=str(free_port()), PYTHONPATH=str(REPOSITORY))
    script = REPOSITORY / "tools" / "dist_train.sh"
    done = run_process(script, config, 2, "--work-dir", tmp_path / "two", env=environment)
    assert done.returncode == 0, done.stderr
    one, two = (read_boxes(tmp_path / name / "boxes.json").images for name in ("one", "two"))
    np.testing.assert_allclose(*(np.vstack([image.rows() for image in its]) for its in (one, two)), atol=1e-4)
    assert len({(tmp_path / name / "tag_weights.json").read_text() for name in ("one", "two")}) == 1


def test_audit_leaves_users_files_alone(scenes, tmp_path, capsys):
    (tmp_path / "suspects.csv").write_text("mine")
    assert main(["audit", str(scenes / "tags.csv"), "--out", str(tmp_path)]) == 1
    assert "is not from audit" in capsys.readouterr().err
    with pytest.raises(UserError, match="would be taken for data"):
        audit(scenes, scenes / "audit")


def test_weights_of_one_change_nothing_and_others_do(shapes, finished_run, tmp_path):
    for weight in (1, 0.1):
        (tmp_path / "weights.json").write_text(json.dumps({"shapes-000": {"Ball": weight}}))
        fit(shapes / "tags.csv", tmp_path / str(weight), TINY_RECIPE, tag_weights=tmp_path / "weights.json")
    assert_same_weights(tmp_path / "1" / "model.pth", finished_run / "model.pth")
    for key in (
        "roi_head.prior.classify.weight",
        "roi_head.scorer.classify.weight",
        "roi_head.branches.0.classify.weight",
    ):
        assert not torch.equal(*(weights(run / "model.pth")[key] for run in (finished_run, tmp_path / "0.1")))

    files = dict(ann_file=str(shapes / "tags.csv"), boxes_file=str(finished_run / "boxes.json"))
    item = PseudoBoxDataset(tag_weights=str(tmp_path / "weights.json"), **files).get_data_info(0)
    balls = [one["bbox_label"] == 0 for one in item["instances"]]
    assert (
        item["gt_weights"][balls].max()
        == PackWeakInputs()(item)["data_samples"].gt_tags.score[0]
        == np.float32(0.1)
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [([1], "not a file of tag weights"), ({"x": {}}, "none of the"), ({"shapes-000": {"ball": "1"}}, "above 0")],
)
def test_bad_weights_are_refused(content, message, shapes, tmp_path):
    (tmp_path / "weights.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match=message):
        fit(shapes / "tags.csv", tmp_path / "run", tag_weights=tmp_path / "weights.json")
