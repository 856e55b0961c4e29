import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.evaluation.functional import average_precision as mmdet_average_precision
from mmdet.evaluation.functional.mean_ap import tpfp_default

from mmwsod import UserError
from mmwsod.evaluation.coco_ap import coco_ap
from mmwsod.evaluation.metrics import ContinuousVOCMetric
from mmwsod.evaluation.scores import align, average_precision, corloc, proposal_recall, voc_ap
from mmwsod.formats.labels import BoxSet, ImageBoxes
from tests.helpers import random_boxes


def box_set(*images, classes=("cat",)):
    """Each image is rows of (x2, score, ignored): a box from (0, 0) to (x2, 10) of the first class."""
    rows = [[[0, 0, x2, 10, 0, score, ignored] for x2, score, ignored in image] for image in images]
    return BoxSet(list(classes), [ImageBoxes.from_rows(f"{i}.jpg", image) for i, image in enumerate(rows)])


def test_worked_ap():
    hits = np.array([1, 0, 0, 1, 1, 0])
    assert average_precision(hits, 4) == pytest.approx(6 / 11)
    assert average_precision(hits, 4, eleven_points=False) == pytest.approx(0.55)


def test_worked_corloc():
    found, truth = box_set([(7, 1, 0)], [(5, 1, 0)], [(2, 1, 0), (10, 0.5, 0)]), box_set(*[[(10, np.nan, 0)]] * 3)
    assert corloc(found, truth) == {"cat": pytest.approx(2 / 3)}
    assert corloc(found, truth, strict=True) == {"cat": pytest.approx(1 / 3)}


def test_corloc_of_missing_boxes_and_difficult_objects():
    found, truth = box_set([], [(10, 1, 0)]), box_set([(10, np.nan, 0)], [(10, np.nan, 1)])
    assert corloc(found, truth) == {"cat": 0}
    assert corloc(found, truth, count_difficult=True) == {"cat": 0.5}


@given(st.integers(0, 1000))
def test_ap_agrees_with_mmdet(seed):
    random, found, truth, outcomes = np.random.default_rng(seed), [], [], []
    for index in range(4):
        objects, boxes = random_boxes(3, seed=seed + index).numpy(), random_boxes(25, seed=seed - index).numpy()
        scores, hard = random.random(len(boxes)), np.arange(len(objects)) == 2
        found.append(ImageBoxes("", boxes, np.zeros(len(boxes), int), scores, np.zeros(len(boxes), bool)))
        truth.append(ImageBoxes("", objects, np.zeros(len(objects), int), np.zeros(len(objects)), hard))
        (hits,), (misses,) = tpfp_default(np.column_stack([boxes, scores]), objects[~hard], objects[hard], 0.3)
        outcomes += zip(-scores, hits, misses, strict=True)
    _, hits, misses = np.cumsum(sorted(outcomes), 0).T
    count = sum((~image.ignored).sum() for image in truth)
    expected = mmdet_average_precision(hits / count, hits / np.maximum(hits + misses, 1e-9), "area")
    assert voc_ap(BoxSet(["cat"], found), BoxSet(["cat"], truth), 0.3, False)["cat"] == pytest.approx(expected)


def test_coco_ap_by_hand():
    scores = coco_ap(box_set([(7.2, 1, 0)]), box_set([(10, np.nan, 0)]))
    assert scores == pytest.approx(dict(AP=0.5, AP50=1, AP75=0))


def test_sets_are_aligned_by_name():
    found, truth = box_set([(10, 1, 0)], classes=("Cat", "yak")), box_set([], [], classes=("ant", "cat"))
    found.images[0].name = "test/1.png"
    found, truth = align(found, truth, "truth")
    assert (found.classes, found.images[0].labels.tolist(), truth.names) == (["ant", "cat", "yak"], [1], ["1.jpg"])
    with pytest.raises(UserError, match=r"no truth for the image 0\.jpg"):
        align(box_set([]), truth, "truth")


def test_proposal_recall():
    truth = box_set([(10, np.nan, 0), (20, np.nan, 0), (99, np.nan, 1)]).images
    assert proposal_recall([np.array([[0, 0, 11.0, 10]])], truth) == {0.5: 1, 0.7: 0.5}


def test_continuous_voc_metric_reads_our_boxes_as_we_mean_them():
    def instances(*boxes):
        boxes = torch.tensor(boxes).reshape(-1, 4).float()
        return dict(bboxes=boxes, labels=torch.zeros(len(boxes), dtype=torch.long), scores=torch.ones(len(boxes)))

    metric = ContinuousVOCMetric(iou_thrs=0.9)
    metric.dataset_meta = dict(classes=("cat",))
    sample = dict(gt_instances=instances([0, 0, 3, 3]), ignored_instances=instances())
    metric.process({}, [sample | dict(pred_instances=instances([0, 0, 4, 4]))])
    assert metric.evaluate(1)["pascal_voc/mAP"] == pytest.approx(1)


@pytest.mark.parametrize("mode", ["11points", "area"])
def test_continuous_voc_metric_agrees_with_mmdets_arithmetic(mode):
    def instances(count, seed):
        boxes = random_boxes(count, seed=seed)
        return dict(bboxes=boxes, labels=torch.randint(2, (len(boxes),)), scores=torch.rand(len(boxes)))

    keys = dict(pred_instances=30, gt_instances=4, ignored_instances=1)
    samples = [{key: instances(count, 31 * image + count) for key, count in keys.items()} for image in range(12)]
    found = []
    for plain in (True, False):
        metric = ContinuousVOCMetric(iou_thrs=0.41, eval_mode=mode)
        metric._is_plain = lambda plain=plain: plain
        metric.dataset_meta = dict(classes=("cat", "dog"))
        metric.process({}, samples)
        found.append(metric.compute_metrics(metric.results)["mAP"])
    assert found[0] == pytest.approx(found[1], abs=1e-6) and found[0] > 0.01
