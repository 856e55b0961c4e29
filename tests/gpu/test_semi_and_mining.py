"""S4OD, negative mining and the memory give the CPU's results on the device."""

import numpy as np
import pytest
import torch
from mmengine import MessageHub

from mmwsod.models.classifiers.memory import SelfOrganizingMemory
from mmwsod.ops.cell_regions import cell_regions
from mmwsod.ops.negative_mining import evidence
from mmwsod.ops.neighbours import similarity_table
from tests.helpers import skip_without_half_nms
from tests.models.pisa.builders import build, step
from tests.models.s4od.builders import losses_of, pool_batch, student, teacher_files


@pytest.mark.parametrize("name", ["faster-rcnn", "atss", "cell"])
def test_a_students_step_matches_the_cpu(name, device, amp, tmp_path):
    skip_without_half_nms(name, device, amp)
    MessageHub.get_instance(str(tmp_path))
    files, results = teacher_files(name, tmp_path), []
    for place, low_precision in (("cpu", False), (device.type, amp)):
        np.random.seed(0)
        model = student(name, **files).to(place)
        with torch.autocast(place, enabled=low_precision):
            total, logged = model.parse_losses(losses_of(model, pool_batch([2, None])))
        total.backward()
        results.append((total.item(), logged["positive_boxes"].item()))
    assert results[1] == pytest.approx(results[0], rel=0.2)


def test_the_samplers_step_matches_the_cpu(device, amp):
    skip_without_half_nms("faster-rcnn", device, amp)
    options = dict(train_cfg__rcnn__sampler=dict(type="NegativeMiningSampler", min_bank=16))
    expected = step(build("faster-rcnn", stock=True, **options), (1, 0, 3))[0]
    with torch.autocast(device.type, enabled=amp):
        losses = step(build("faster-rcnn", stock=True, **options).to(device), (1, 0, 3))[0]
    assert losses["loss"].item() == pytest.approx(expected["loss"].item(), rel=0.2)


@pytest.mark.parametrize("l1", [False, True])
def test_evidence_matches_the_cpu(l1, device):
    inputs = torch.randn(8, 6, 6), torch.randn(9, 4, 8) / 9, torch.arange(9)[None] < 5

    def run(maps, references, negatives):
        return evidence(similarity_table(cell_regions(maps, 3).features, references, l1), negatives, ~negatives, 2)

    torch.testing.assert_close(run(*(one.to(device) for one in inputs)).cpu(), run(*inputs))


def test_the_memory_matches_the_cpu(device, amp):
    inputs, states = (torch.randn(6, 2, 3, 8), torch.rand(6, 2, 3), torch.arange(6) % 2), []
    for place, low_precision in (("cpu", False), (device.type, amp)):
        memory = SelfOrganizingMemory(8, 2).to(place)
        memory.prepare(12, 6)
        with torch.autocast(place, enabled=low_precision):
            for memory.share in (0, 0.5):
                memory(*(one.to(place) for one in inputs))
        states.append(memory.cpu().state_dict())
    torch.testing.assert_close(*states, rtol=1e-4, atol=1e-4)
