"""The demo, with its real backbone: in one process, and in two."""

import pytest

from mmwsod.apis.evaluate import evaluate
from mmwsod.cli import main
from mmwsod.formats.data import read_tags
from tests.helpers import REPOSITORY, free_port, run_process


@pytest.mark.download
def test_the_demo_finds_the_shapes_and_two_ranks_do_as_well(tmp_path, capsys):
    demo, two = tmp_path / "demo", tmp_path / "two"
    assert main(["demo", "--out", str(demo)]) == 0
    lines = capsys.readouterr().out.splitlines()
    corloc, mean_ap = (float(line.split()[-1]) for line in lines if line.startswith(("CorLoc", "mAP")))
    assert corloc >= 90 and mean_ap >= 80
    assert len(list((demo / "pictures").iterdir())) == 12

    (tmp_path / "two.py").write_text(
        f"_base_ = {str(demo / 'config.py')!r}\n"
        "custom_imports = dict(imports=['mmwsod', 'tests.engine.rank_probe'])\n"
        "_base_.stages[1].type = 'ProbedFeatureStage'\n"
    )
    environment = dict(PORT=str(free_port()), PYTHONPATH=str(REPOSITORY), MMWSOD_CACHE=str(tmp_path / "empty"))
    script = REPOSITORY / "tools" / "dist_train.sh"
    done = run_process(script, tmp_path / "two.py", 2, "--work-dir", two, env=environment)
    assert done.returncode == 0, done.stderr
    first, second = ((two / f"prepared{rank}.txt").read_text().splitlines() for rank in (0, 1))
    assert len(first) == len(second)
    assert sorted(first + second) == sorted(map(str, read_tags(demo / "tags.json").paths))
    assert 100 * evaluate(two / "boxes.json", demo / "data" / "truth.json").mean_corloc == pytest.approx(
        corloc, abs=5
    )
