"""The shipped memory configs, with tiny backbones."""

import numpy as np
import pytest
import torch
from PIL import Image

from mmwsod import UserError
from mmwsod.apis import runs
from mmwsod.datasets import WebImageDataset
from tests.helpers import (
    REPOSITORY,
    free_port,
    logged,
    run_process,
    shorten,
    small_config,
    weights,
)

pytestmark = pytest.mark.filterwarnings("ignore:The memory has only")


@pytest.fixture
def small(tmp_path, monkeypatch, unformatted):
    """Red and blue images, of which one is filed wrongly, and a function that saves a tiny config."""
    random = np.random.default_rng(0)
    for split, count in (("train", 4), ("test", 2)):
        for name, colour in {"blue": (40, 40, 200), "$red$": (200, 40, 40)}.items():
            (folder := tmp_path / "data" / "web" / split / name).mkdir(parents=True)
            for index in range(count):
                shade = colour[:: -1 if (split, name, index) == ("train", "blue", 0) else 1]
                pixels = (shade + random.integers(-30, 30, (4, 6, 3))).astype(np.uint8)
                Image.fromarray(pixels).resize((60, 40), Image.Resampling.NEAREST).save(folder / f"{index}.png")
    monkeypatch.chdir(tmp_path)

    def save(name="memory_dinov2-s_web", **options):
        cfg = shorten(small_config(name, num_classes=2), sam=None)
        cfg.model.update(in_channels=32, backbone=dict(embed_dim=32, num_heads=2)) if "dino" in name else None
        cfg.merge_from_dict(
            {"train_cfg.max_epochs": 4, "train_dataloader.batch_size": 4, "optim_wrapper.optimizer.lr": 0.03}
        )
        cfg.merge_from_dict({key.replace("__", "."): value for key, value in options.items()})
        cfg.dump("small.py")
        return "small.py"

    return save


def test_it_learns_draws_and_resumes_exactly(small, tmp_path, device):
    config = small(default_hooks__checkpoint__max_keep_ckpts=4)
    runs.train(config, "run")
    assert logged(tmp_path / "run", "kept_share")[::2] == pytest.approx([0, 0, 0.1, 0.15])
    assert runs.test(config, "run/model.pth", "run") == {"accuracy/top1": 1, "accuracy/balanced": 1}
    sizes = {path.name: Image.open(path).size for path in (tmp_path / "run" / "pictures").glob("*.*g")}
    assert sizes.keys() == {"d-scores.png", "r-scores.png", "slots.jpg"} and sizes["slots.jpg"] == (
        6 * 230 + 6,
        4 * 266 + 6,
    )

    runs.train(config, "resumed", resume="run/epoch_2.pth")
    tolerance = 0 if device.type == "cpu" else 1e-3  # A GPU sums in any order.
    found = (weights(tmp_path / name / "model.pth") for name in ("run", "resumed"))
    torch.testing.assert_close(*found, rtol=tolerance, atol=tolerance)


def test_the_backbone_is_fine_tuned(small, tmp_path, device):
    options = dict(model__backbone__model_name="resnet10t", model__in_channels=512, train_cfg__max_epochs=2)
    runs.train(small("memory_r50_web", optim_wrapper__optimizer__lr=1e-3, **options), "run")
    key = "backbone.model.layer4.0.conv1.weight"
    assert not torch.equal(*(weights(tmp_path / "run" / f"epoch_{epoch}.pth")[key] for epoch in (1, 2)))


def test_two_cpu_ranks_keep_the_same_memory(small, tmp_path):
    config = small(
        custom_imports__imports=["mmwsod", "tests.engine.rank_probe"],
        default_hooks__probe=dict(type="RankProbeHook"),
    )
    environment = dict(PORT=str(free_port()), PYTHONPATH=str(REPOSITORY))
    done = run_process(REPOSITORY / "tools" / "dist_train.sh", config, 2, "--work-dir", "run", env=environment)
    assert done.returncode == 0, done.stderr
    first, second = (torch.load(tmp_path / "run" / f"rank{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first["end"], second["end"], rtol=0, atol=0)
    assert first["images"] != second["images"] and len(first["images"]) == len(second["images"]) == 16
    assert first["end"]["memory.counts"].sum() == pytest.approx(sum(0.75**age for age in range(16)))


def test_refusals(small, tmp_path):
    for options, message in [
        (dict(train_dataloader__batch_size=3), "multiple of it"),
        (dict(model__num_classes=3), r"model\.num_classes is 3"),
        (dict(custom_hooks=[]), "MemoryHook"),
    ]:
        with pytest.raises(UserError, match=message):
            runs.train(small(**options), "run")
    (tmp_path / "data" / "web" / "train" / "green").mkdir()
    with pytest.raises(UserError, match="no image of the class 'green'"):
        WebImageDataset(ann_file="data/web/train")
