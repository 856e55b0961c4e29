import shutil

import pytest
import torch
import yaml

import mmwsod
from mmwsod.apis.detect import Detector
from mmwsod.cli import main
from tests.helpers import REPOSITORY, weights

ZOO = mmwsod.zoo()


def test_every_weights_folder_is_listed_and_all_are_small(capsys):
    assert {path.name for path in (REPOSITORY / "weights").iterdir() if path.is_dir()} == ZOO.keys()
    assert sum(path.stat().st_size for path in (REPOSITORY / "weights").rglob("*")) <= 25e6
    assert main(["zoo"]) == 0
    listing = capsys.readouterr().out
    for name, model in ZOO.items():
        assert f"{name}\n" in listing and "mAP" in model.metrics
        assert all(f"{measure} {value}" in listing for measure, value in model.metrics.items())


def test_the_index_imports_every_metafile_and_their_configs_exist():
    files = [REPOSITORY / name for name in yaml.safe_load((REPOSITORY / "model-index.yml").read_text())["Import"]]
    assert sorted(files) == sorted(REPOSITORY.glob("configs/*/metafile.yml"))
    assert all(
        (REPOSITORY / row["Config"]).is_file()
        for file in files
        for row in yaml.safe_load(file.read_text())["Models"]
    )


@pytest.mark.parametrize("name", ZOO)
def test_a_model_fits_its_config_and_detects(name, shapes):
    options = {"model.backbone.pretrained": False, "model.backbone.depth": 1}
    detector = Detector(name, cfg_options=options)
    model = getattr(detector.model, "module", detector.model)  # Test-time augmentation wraps it.
    torch.testing.assert_close(
        {key: one.cpu() for key, one in model.state_dict().items()}, weights(ZOO[name].weights)
    )
    found = detector([next((shapes / "test").iterdir())], ["a.jpg"])
    assert (len(found.classes), found.classes[7], found.images[0].shape) == (20, "cat", (84, 84))


def test_a_run_folder_of_the_same_name_comes_first(finished_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(finished_run, "voc07")
    assert Detector("voc07").classes == ["ball", "star", "tile"]
