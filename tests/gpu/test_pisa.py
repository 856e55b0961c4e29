"""A step of each detector with PISA gives the CPU's results on the device."""

import pytest
import torch

from tests.helpers import skip_without_half_nms
from tests.models.pisa.builders import DETECTORS, build, step


@pytest.mark.parametrize("name", DETECTORS)
def test_a_step_matches_the_cpu(name, device, amp):
    skip_without_half_nms(name, device, amp)
    # Everything is sampled, since the devices draw other random numbers.
    rcnn = dict(sampler=dict(num=200))
    options = {"faster-rcnn": dict(train_cfg__rcnn=rcnn), "mask-rcnn": dict(train_cfg__rcnn=rcnn)}.get(name, {})
    expected, expected_gradients = step(build(name, **options), (2, 0, 3))
    with torch.autocast(device.type, enabled=amp):
        losses, gradients = step(build(name, **options).to(device), (2, 0, 3))
    assert gradients.keys() == expected_gradients.keys()
    assert all(gradient.isfinite().all() for gradient in gradients.values())
    assert losses["loss"].item() == pytest.approx(expected["loss"].item(), rel=0.15)
