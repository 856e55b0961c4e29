import os
import pickle

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmengine import Config
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader
from mmengine.structures import InstanceData

import mmwsod
from mmwsod.compat import BrokenStackError, check_stack, stack_check
from mmwsod.compat.missing_extension import standing_in
from tests.helpers import make_sample, run_process

safe_loading = pytest.mark.skipif(torch.__version__ < "2.6", reason="older torch unpickles freely")


@pytest.mark.parametrize(
    ("base", "changes"),
    [
        ("faster_rcnn/faster-rcnn_r18_fpn_8xb8-amp-lsj-200e_coco.py", dict(data_preprocessor=None)),
        ("ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py", {}),
    ],
)
def test_stock_detectors_inherit_train_and_predict(tmp_path, base, changes):
    (tmp_path / "child.py").write_text(f"_base_ = 'mmdet::{base}'")
    detector = MODELS.build(dict(Config.fromfile(tmp_path / "child.py").model, **changes))
    samples = [make_sample(torch.zeros(0, 4), shape=(96, 96)) for _ in range(2)]
    for sample in samples:
        sample.set_metainfo(dict(pad_shape=(96, 96), scale_factor=(1, 1)))
        sample.gt_instances = InstanceData(bboxes=torch.tensor([[8.0, 8, 60, 70]]), labels=torch.tensor([3]))
        del sample.proposals
    images = torch.randn(2, 3, 96, 96)
    detector.parse_losses(detector.loss(images, samples))[0].backward()
    assert next(weight for weight in detector.backbone.parameters() if weight.requires_grad).grad.abs().sum() > 0
    detector.eval()
    (detector.roi_head if hasattr(detector, "roi_head") else detector.bbox_head).test_cfg.score_thr = 0
    found = detector.predict(images, samples)[0].pred_instances
    assert len(found) and torch.equal(found.scores, found.scores.sort(descending=True).values)


STOCK_STEP = """
import sys, torch
if sys.argv[1] == "with":
    import mmwsod
import mmdet
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import Config, init_default_scope
from mmengine.structures import InstanceData
init_default_scope("mmdet")
config = Config.fromfile(mmdet.__path__[0] + "/.mim/configs/_base_/models/faster-rcnn_r50_fpn.py").model
torch.manual_seed(0)
model, sample = MODELS.build(config), DetDataSample(metainfo=dict(img_shape=(64, 64), pad_shape=(64, 64)))
sample.gt_instances = InstanceData(bboxes=torch.tensor([[8.0, 8, 40, 50]]), labels=torch.tensor([3]))
losses = model.loss(torch.randn(1, 3, 64, 64), [sample])
print(model.parse_losses(losses)[0].item(), torch.rand(1).item())
"""


def test_a_stock_step_is_the_same_with_and_without_us():
    if standing_in():
        pytest.skip("without us, mmdet needs a compiled mmcv")
    outputs = [run_process("python", "-c", STOCK_STEP, word, check=True).stdout for word in ("with", "without")]
    assert outputs[0] == outputs[1] != ""


def test_loading_our_parts_leaves_the_hosts_parts_and_torchs_state_alone():
    program = """
import mmwsod, torch, numpy, mmdet.models, mmdet.datasets, mmdet.engine, mmdet.evaluation, mmdet.registry as host
def state():
    backends = torch.backends.cudnn.benchmark, torch.backends.cuda.matmul.allow_tf32, torch.get_default_dtype()
    return torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist(), torch.get_num_threads(), backends
registries = [getattr(host, name) for name in mmwsod._REGISTRY_PACKAGES]
before, stock = state(), [dict(registry.module_dict) for registry in registries]
assert mmwsod.StageRunner and state() == before
for registry, parts in zip(registries, stock):
    assert parts.items() <= registry.module_dict.items()
    ours = {name for name, part in registry.module_dict.items() if part.__module__.startswith("mmwsod")}
    assert not ours & registry.parent.module_dict.keys(), ours
"""
    done = run_process("python", "-c", program)
    assert done.returncode == 0, done.stderr


def test_checkpoints_with_log_history_and_numpy_values_load(tmp_path):
    history = HistoryBuffer([1.0, 3.0], [1, 1])
    torch.save(dict(history=history, array=np.arange(3), scalar=np.float32(2)), tmp_path / "c.pth")
    loaded = CheckpointLoader.load_checkpoint(str(tmp_path / "c.pth"))
    assert (loaded["history"].statistics("mean"), loaded["array"].tolist(), loaded["scalar"]) == (2, [0, 1, 2], 2)


@safe_loading
@pytest.mark.parametrize("call", [(os.getcwd, ()), (getattr, (HistoryBuffer, "__init__"))])
def test_checkpoints_cannot_reach_anything_else(tmp_path, call):
    class Hostile:
        def __reduce__(self):
            return call

    torch.save(dict(payload=Hostile()), tmp_path / "c.pth")
    allowed = set(torch.serialization.get_safe_globals())
    with pytest.raises(pickle.UnpicklingError):
        CheckpointLoader.load_checkpoint(str(tmp_path / "c.pth"))
    assert set(torch.serialization.get_safe_globals()) == allowed


def test_parts_answer_to_their_bare_and_prefixed_names():
    assert MODELS.get("CMILRoIHead") is MODELS.get("mmwsod.CMILRoIHead") is mmwsod.CMILRoIHead


def test_mmdets_own_train_script_runs_our_configs(finished_run, tmp_path):
    import mmdet

    script = os.path.join(os.path.dirname(mmdet.__file__), ".mim", "tools", "train.py")
    if not os.path.exists(script):
        pytest.skip("this mmdet ships no tools")
    done = run_process("python", script, finished_run / "config.py", "--work-dir", tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "boxes.json").read_text() == (finished_run / "boxes.json").read_text()


def test_a_missing_system_library_gets_one_line(tmp_path):
    message = "libGL.so.1: cannot open shared object file: No such file or directory"
    (tmp_path / "cv2.py").write_text(f"raise ImportError({message!r})")
    done = run_process("python", "-m", "mmwsod", "demo", env=dict(PYTHONPATH=str(tmp_path)))
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "libGL.so.1" in line and "apt-get install libgl1" in line


def test_mmcv_lite_over_another_version_is_reported_with_its_repair(monkeypatch):
    monkeypatch.setattr(stack_check, "_version", {"mmcv-lite": "2.1.0", "mmcv": "2.0.1"}.get)
    with pytest.raises(BrokenStackError, match=r"pip uninstall -y mmcv-lite && pip install .* mmcv==2\.0\.1"):
        check_stack()


@pytest.mark.parametrize("extension", [None, "raise ImportError('undefined symbol: _ZN2at')"])
def test_a_compiled_mmcv_that_cannot_load_is_not_hidden_by_the_stand_in(tmp_path, extension):
    for name, text in {
        "mmcv/__init__.py": "",
        "mmcv-2.1.0.dist-info/METADATA": "Name: mmcv\nVersion: 2.1.0",
        "mmcv/_ext.py": extension,
    }.items():
        if text is not None:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
    (line,) = run_process("python", "-m", "mmwsod", "demo", env=dict(PYTHONPATH=str(tmp_path))).stderr.splitlines()
    assert "mmcv 2.1.0 cannot load" in line and line.endswith("mmcv==2.1.0")
