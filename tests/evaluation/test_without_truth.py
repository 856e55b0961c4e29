import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmwsod.evaluation.mistakes import KINDS, count_mistakes
from mmwsod.evaluation.tag_checks import choose_thresholds, tag_counts
from mmwsod.formats.labels import BoxSet, ImageBoxes


def test_thresholds_by_hand():
    scores = np.array([[0.9, 0.8, 0.5, 0.45, 0.2, 0.99], [0.9, 0.9, 0, 0, 0, 0], [0.9] * 6]).T
    tags = np.array([[1, -1, 1, 1, -1, 0], [1, 1, -1, -1, -1, -1], [1] * 6]).T
    thresholds = choose_thresholds(scores, tags, 0.25)
    assert thresholds.tolist() == pytest.approx([0.3, 0.2, 0.25])
    assert tag_counts(scores, tags, thresholds).tolist() == [[3, 1, 0], [2, 0, 0], [6, 0, 0]]


@given(
    st.lists(st.tuples(st.sampled_from([0.3, 0.4, 0.5, 0.6]), st.sampled_from([1, -1])), min_size=2).filter(
        lambda rows: len({tag for _, tag in rows}) > 1
    )
)
def test_no_threshold_has_a_better_f1(rows):
    scores, tags = np.array(rows).T[:, :, None]

    def f1(threshold):
        right, wrong, missed = tag_counts(scores, tags, threshold)[0]
        return 2 * right / (2 * right + wrong + missed)

    assert f1(choose_thresholds(scores, tags, 0.25)) == max(map(f1, (0.3, 0.4, 0.5, 0.6)))


def test_each_kind_of_mistake():
    objects = [[0, 0, 10, 10, 0], [20, 0, 30, 10, 0], [50, 0, 60, 10, 1]]
    boxes = {
        "right": [0, 0, 10, 10],
        "part": [21, 1, 25, 5],
        "too large": [15, 0, 40, 20],
        "merged": [0, 0, 30, 10],
        "wrong class": [50, 0, 60, 10],
        "repeated": [0, 0, 10, 9],
        "misplaced": [25, 0, 35, 10],
        "background": [80, 80, 90, 90],
    }
    truth = BoxSet(["a", "b"], [ImageBoxes.from_rows("x", [[*one, np.nan, 0] for one in objects])])
    for kind, box in boxes.items():
        found = BoxSet(
            ["a", "b"],
            [
                ImageBoxes.from_rows(
                    "x", [[0, 0, 10, 10, 0, 1, 0], [*box, 0, 0.5, 0]][: 1 if kind == "right" else 2]
                )
            ],
        )
        counts = count_mistakes(found, truth)
        assert {name for name, count in zip(KINDS, counts[0], strict=True) if count == 1} == {
            "right",
            kind,
            "missed",
        }
        assert counts[1].tolist() == [0] * 8 + [1]
