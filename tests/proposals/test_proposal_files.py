import os
import pickle

import numpy as np
import pytest
import torch
from mmengine.structures import InstanceData
from scipy.io import savemat

from mmwsod import UserError
from mmwsod.formats.proposal_files import image_number, write_proposals
from mmwsod.formats.safe_pickle import read_pickle
from mmwsod.proposals import ProposalFile
from tests.helpers import save_image

# The same two boxes in each format's own terms. The second has the better score.
CONTINUOUS = np.array([[0, 4, 30, 40], [10, 0, 60, 20]], np.float32)
INCLUSIVE = np.array([[0, 4, 29, 39], [10, 0, 59, 19]], np.int16)
MATLAB = np.array([[5, 1, 40, 30], [1, 11, 20, 60]], np.uint16)
EDGE_BOXES = np.array([[1, 5, 30, 36, 0.1], [11, 1, 50, 20, 0.9]])
SCORES = np.array([0.1, 0.9])
OTHER = np.array([[1, 1, 2, 2]])


def cells(*values):
    array = np.empty(len(values), object)
    array[:] = values
    return array


@pytest.fixture
def image(tmp_path):
    return save_image(tmp_path / "JPEGImages" / "000005.jpg")


def pickled(tmp_path, content, protocol=4):
    (tmp_path / "proposals.pkl").write_bytes(pickle.dumps(content, protocol))
    return ProposalFile(str(tmp_path / "proposals.pkl"))


@pytest.mark.parametrize("scored", [False, True])
def test_split_mat(tmp_path, image, scored):
    content = dict(images=cells("000001", "000005"), boxes=cells(OTHER, MATLAB))
    savemat(
        tmp_path / "p.mat", content | (dict(boxScores=cells(np.ones((1, 1)), SCORES[:, None])) if scored else {})
    )
    np.testing.assert_array_equal(ProposalFile(str(tmp_path / "p.mat"))(image), CONTINUOUS[:: -1 if scored else 1])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("000005.mat", lambda path: savemat(path, dict(boxes=MATLAB, scores=SCORES))),
        ("000005.mat", lambda path: savemat(path, dict(bboxes=MATLAB, bboxes_scores=SCORES))),
        ("000005.mat", lambda path: savemat(path, dict(bbs=EDGE_BOXES))),
        ("000005.txt", lambda path: np.savetxt(path, EDGE_BOXES)),
        ("000005.npy", lambda path: np.save(path, [[10, 0, 50, 20], [0, 4, 30, 36]])),
    ],
)
def test_a_file_per_image(tmp_path, image, name, write):
    (tmp_path / "boxes").mkdir()
    write(tmp_path / "boxes" / name)
    np.testing.assert_array_equal(ProposalFile(str(tmp_path / "boxes"))(image), CONTINUOUS[::-1])


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize(
    "content",
    [
        dict(boxes=[OTHER, INCLUSIVE], scores=[np.ones(1), SCORES], indexes=[1, 5]),
        dict(boxes=[INCLUSIVE], scores=[SCORES[:, None]], ids=["000005"]),
        dict(boxes=[INCLUSIVE[::-1]], indexes=np.array([5])),
        dict(boxes=[INCLUSIVE[::-1]], scores=[np.zeros(2)], ids=[np.int64(5)]),
        {"JPEGImages/000005.jpg": dict(bboxes=CONTINUOUS, scores=SCORES), "other/000005.jpg": dict(bboxes=OTHER)},
        {"JPEGImages/000005.jpg": InstanceData(bboxes=CONTINUOUS, scores=SCORES)},
        [OTHER, np.column_stack([CONTINUOUS, SCORES])],
    ],
)
def test_pickles(tmp_path, image, content, protocol):
    np.testing.assert_array_equal(pickled(tmp_path, content, protocol)(image, 1), CONTINUOUS[::-1])


def test_pickled_tensors(tmp_path, image):
    content = {"JPEGImages/000005.jpg": InstanceData(bboxes=torch.tensor(CONTINUOUS), scores=torch.tensor(SCORES))}
    np.testing.assert_array_equal(pickled(tmp_path, content)(image), CONTINUOUS[::-1])


@pytest.mark.parametrize(
    "kind", [torch.half, torch.double, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
)
def test_a_pickled_view_keeps_its_values(tmp_path, kind):
    views = [torch.arange(24).reshape(4, 6).to(kind).T[1::2, 1:], torch.zeros(0, 4, dtype=kind)]
    (tmp_path / "views.pkl").write_bytes(pickle.dumps(views))
    for found, view in zip(read_pickle(tmp_path / "views.pkl"), views, strict=True):
        np.testing.assert_array_equal(found, view.numpy(), strict=True)


@pytest.mark.parametrize("name", ["own.npz", "mmdet.pkl"])
def test_what_we_write_comes_back(tmp_path, image, name):
    write_proposals(tmp_path / name, [image], [image.name], [(40, 60)], [CONTINUOUS])
    np.testing.assert_array_equal(ProposalFile(str(tmp_path / name))(image), CONTINUOUS)


def test_boxes_are_clipped_and_repeats_and_empty_ones_dropped(tmp_path, image):
    boxes = np.array([[9, 9, 61, 41], [1, 1, 5, 5], [9, 9, 60, 40], [3, 3, 3, 8]])
    assert pickled(tmp_path, [boxes])(image, 0).tolist() == [[9, 9, 60, 40], [1, 1, 5, 5]]


def test_image_numbers():
    stems = ("000005", "2008_000001", "COCO_val2014_000000000042", "img5")
    assert list(map(image_number, stems)) == [5, 2008000001, 42, None]


def test_a_pickle_cannot_run_code(tmp_path, image):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UserError, match="mkdir"):
        pickled(tmp_path, [Hostile()])(image, 0)
    assert not (tmp_path / "made").exists()


def test_mismatches_name_the_file_and_the_image(tmp_path, image):
    with pytest.raises(UserError, match=r"proposals\.pkl has no proposals for .*000005\.jpg"):
        pickled(tmp_path, dict(boxes=[OTHER], ids=[6]))(image)
    with pytest.raises(UserError, match=r"proposals\.pkl does not match .*000005\.jpg.*swapped"):
        pickled(tmp_path, dict(boxes=[INCLUSIVE[:, [1, 0, 3, 2]]], ids=[5]))(image)
    with pytest.raises(UserError, match="1 images by position alone, but the data set has 2"):
        pickled(tmp_path, [OTHER]).check_length(2)
    with pytest.raises(UserError, match="not in a known proposal format"):
        pickled(tmp_path, dict(something=1))(image)
    write_proposals(tmp_path / "own.npz", [image], [image.name], [(20, 30)], [OTHER])
    with pytest.raises(UserError, match="for a 30x20 image"):
        ProposalFile(str(tmp_path / "own.npz"))(image)
