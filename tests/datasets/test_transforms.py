import numpy as np
import pytest
from mmengine.dataset import Compose
from PIL import Image

from mmwsod import UserError
from mmwsod.datasets import TagDataset
from mmwsod.formats.proposal_files import write_proposals
from tests.helpers import write_voc

OBJECT = [20, 10, 50, 30]
PACK = dict(type="PackWeakInputs")
FLIP = dict(type="RandomFlip", prob=1.0)


@pytest.fixture
def run(tmp_path):
    """Runs steps on a black image with a red object, whose proposals are the object and a corner."""
    pixels = np.zeros((60, 80, 3), np.uint8)
    pixels[10:30, 20:50, 0] = 255
    image = tmp_path / "a.png"
    Image.fromarray(pixels).save(image)
    write_proposals(tmp_path / "p.npz", [image], ["a.png"], [(60, 80)], [np.float32([[0, 0, 3, 3], OBJECT])])

    def through(*steps, item=None, **options):
        load = dict(
            type="LoadRegionProposals", source=dict(type="ProposalFile", path=tmp_path / "p.npz"), **options
        )
        return Compose([load, *steps, PACK])(dict(img_path=str(image), **item or {}))

    return through


def red_box(packed):
    rows, columns = np.nonzero((packed["inputs"][2] > 128).numpy() & (packed["inputs"][0] < 50).numpy())
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] if len(rows) else None


@pytest.mark.parametrize(
    ("view", "shape"),
    [
        (dict(shapes=[(100, 50), (90, 160)]), (90, 160)),
        (dict(shapes=[(90, 160)], flip_prob=1), (90, 160)),
        (dict(bounds=[(200, 120)], flip_prob=1), (90, 120)),
    ],
)
def test_load_view_moves_proposals_and_boxes_with_the_pixels(run, view, shape):
    item = dict(instances=[dict(bbox=OBJECT, bbox_label=0, ignore_flag=0)])
    packed = run(dict(type="LoadAnnotations"), dict(type="LoadView", **view), item=item)
    sample = packed["data_samples"]
    assert packed["inputs"].shape[1:] == sample.img_shape == shape
    np.testing.assert_allclose(sample.proposals.bboxes[1], red_box(packed), atol=0.51)
    np.testing.assert_allclose(sample.gt_instances.bboxes.tensor[0], sample.proposals.bboxes[1])


@pytest.mark.parametrize(
    "transform",
    [
        dict(type="Resize", scale=(200, 90)),
        dict(type="RandomChoiceResize", scales=[(100, 100), (160, 120)], keep_ratio=True),
        dict(type="RandomFlip", prob=[0.5, 0.5], direction=["horizontal", "vertical"]),
        dict(type="RandomCrop", crop_size=(45, 60), allow_negative_crop=True),
        dict(type="RandomShift", prob=1.0, max_shift_px=8),
        dict(type="RandomAffine", max_rotate_degree=0, max_shear_degree=0, scaling_ratio_range=(0.8, 1.1)),
        dict(type="Rotate", min_mag=20.0, max_mag=20.0),
        dict(type="Expand", prob=1.0),
        dict(type="MinIoURandomCrop", min_ious=(0.0,), min_crop_size=0.8),
    ],
    ids=lambda transform: transform["type"],
)
def test_stock_transforms_move_proposals_and_keep_their_scores(run, transform):
    item = dict(instances=[dict(bbox=OBJECT, bbox_label=7, ignore_flag=0)])
    for seed in range(4):
        np.random.seed(seed)
        loaders = dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")
        packed = run(*loaders, dict(type="MoveProposals", transforms=[transform]), item=item)
        proposals, objects = packed["data_samples"].proposals, packed["data_samples"].gt_instances
        (moved,) = proposals.bboxes[proposals.scores == 0]
        np.testing.assert_allclose(moved, red_box(packed), atol=1.5)
        assert (objects.bboxes.tensor.tolist(), objects.labels.tolist()) == ([moved.tolist()], [7])


def test_moving_proposals_adds_no_ground_truth(run):
    packed = run(dict(type="LoadImageFromFile"), dict(type="MoveProposals", transforms=[FLIP]))
    assert packed["data_samples"].proposals.bboxes[1].tolist() == [30, 10, 60, 30]
    assert packed["data_samples"].gt_instances.keys() == []


@pytest.mark.parametrize("loader", [dict(type="LoadImageFromFile"), dict(type="LoadView", shapes=[(30, 40)])])
@pytest.mark.parametrize("transform", [FLIP, dict(type="Resize", scale=(50, 50))])
def test_a_transform_that_leaves_proposals_behind_is_caught(run, loader, transform):
    with pytest.raises(UserError, match="MoveProposals"):
        run(loader, transform)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (dict(min_size=20), [OBJECT]),
        (dict(min_size=21), [[0, 0, 80, 60]]),
        (dict(whole_image=True, max_boxes=2), [[0, 0, 80, 60], [0, 0, 3, 3]]),
    ],
)
def test_proposal_filters(run, options, expected):
    assert run(dict(type="LoadImageFromFile"), **options)["data_samples"].proposals.bboxes.tolist() == expected


def test_tag_dataset_has_tags_in_the_given_order_and_no_boxes(tmp_path):
    listing = write_voc(tmp_path, {"1": [("cat", (1, 1, 9, 9), 0), ("dog", (1, 1, 9, 9), 1)], "2": []})
    pipeline = [dict(type="LoadView", bounds=[(40, 60)]), PACK]
    dataset = TagDataset(str(listing), metainfo=dict(classes=("dog", "cat")), pipeline=pipeline)
    samples = [dataset[index]["data_samples"] for index in range(len(dataset))]
    assert [(it.gt_tags.score.tolist(), it.gt_tags.label.tolist()) for it in samples] == [
        ([0, 1], [1]),
        ([-1, -1], []),
    ]
    assert set(dataset.get_data_info(0)) == {
        "img_id",
        "img_path",
        "file_name",
        "height",
        "width",
        "tags",
        "sample_idx",
    }
    with pytest.raises(UserError, match=r"metainfo\.classes names 'cow'"):
        TagDataset(str(listing), metainfo=dict(classes=("cow",)))
