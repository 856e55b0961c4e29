import numpy as np
import pytest

from mmwsod.formats.labels import BoxSet, ImageBoxes, TagSet
from mmwsod.inspection.doubts import box_doubts, tag_doubts


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ([[1, -1], [-1, 1], [1, 1]], []),
        ([[1, -1], [1, 1], [0, -1]], ["'boat' is in every image"]),
        ([[1, 1], [-1, -1]], ["'boat' always comes with 'sail', so its boxes may be swapped", "'sail' always"]),
        ([[1, 1], [1, -1], [-1, -1]], ["'sail' always comes with 'boat', so its boxes may be on that"]),
        ([[1, -1], [-1, -1]], ["No image is tagged 'sail'"]),
        ([[1, 0], [-1, 1], [-1, -1]], []),
    ],
)
def test_tags_that_cannot_locate_a_class(tags, expected):
    doubts = tag_doubts(TagSet(["boat", "sail"], [], [], np.array(tags)))
    assert len(doubts) == len(expected) and all(map(str.startswith, doubts, expected))


def test_only_a_class_whose_best_boxes_mostly_fill_the_image_is_named():
    whole, small = [0, 0, 100, 45], [0, 0, 10, 10]
    rows = [
        [[*whole, 0, 0.9, 0], [*small, 1, 0.9, 0], [*whole, 1, 0.5, 0]],
        [[*whole, 0, 0.2, 0], [*whole, 1, 0.9, 0]],
        [[*small, 0, 0.9, 0]],
        [],
    ]
    (doubt,) = box_doubts(BoxSet(["sky", "kite"], [ImageBoxes.from_rows("", one, (50, 100)) for one in rows]))
    assert doubt.startswith("The boxes of 'sky' cover the whole scene in 2 of its 3 images")
