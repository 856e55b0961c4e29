"""`stored/VERSION` holds the two files of a run of the tiny recipe, as that release wrote them."""

import pytest
import torch

from mmwsod.apis.detect import Detector
from mmwsod.formats.data import read_tags
from tests.helpers import REPOSITORY, weights


@pytest.mark.parametrize("folder", sorted((REPOSITORY / "tests" / "stored").iterdir()), ids=lambda path: path.name)
def test_a_released_run_opens_whole(folder, shapes):
    detector, tags = Detector(folder), read_tags(shapes / "tags.csv")
    torch.testing.assert_close(dict(detector.model.state_dict()), weights(folder / "model.pth"), rtol=0, atol=0)
    found = detector(tags.paths[:1], tags.names[:1])
    assert found.classes == tags.classes and len(found.images[0].boxes)
