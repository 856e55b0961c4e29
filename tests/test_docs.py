"""The manual's commands work, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import mmwsod
from mmwsod.apis.configs import load_config
from mmwsod.cli import main
from mmwsod.cli.parser import build_parser
from tests.helpers import REPOSITORY, save_image, some_truth

PAGES = sorted(
    path.relative_to(REPOSITORY).as_posix()
    for pattern in ("*.md", "docs/*.md", "configs/*/*.md", "projects/**/*.md", "weights/*.md")
    for path in REPOSITORY.glob(pattern)
)
# The other pages' commands need a public data set, or a cluster. Other tests train their configs.
FOR_USERS_DATA = [
    "README.md",
    "weights/README.md",
    *(f"docs/{name}.md" for name in ("data", "outputs", "proposals", "negative-mining", "s4od", "scale")),
]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)


def commands(page):
    """Each one's words, less any variables before it."""
    for line in "".join(blocks(page, "bash")).replace("\\\n", " ").splitlines():
        for command in re.split(r"&&|\|", line.partition(" #")[0]):
            if words := shlex.split(re.sub(r"^\s*(\w+=\S+\s+)*", "", command)):
                yield words


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse_and_name_files_that_exist(page):
    for words in commands(page):
        for word in words:
            if re.match(r"(tools|configs|benchmarks|projects|requirements)/", word):
                assert (REPOSITORY / word).exists(), word
        if words[0] == "python" and (tool := re.fullmatch(r"tools/(train|test)\.py", words[1])):
            words = ["mmwsod", tool[1], *words[2:]]
        if words[0] == "mmwsod" and "OPTIONS" not in words:
            build_parser().parse_args(words[1:])


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (REPOSITORY / page).read_text()):
        target = (REPOSITORY / page).parent / file if file else REPOSITORY / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.fixture
def users_folder(shapes, retrained_run, tiny_default, tmp_path, monkeypatch, empty_cache, unformatted):
    """The files that the manual speaks of, with a tiny default recipe."""
    monkeypatch.chdir(shutil.copytree(shapes, tmp_path / "user"))
    any_score = {"s4od.score_thr": 0, "s4od.min_score": 0, "model.test_cfg.score_thr": 0}
    load_config(tiny_default, any_score).dump(tmp_path / "default.py")
    monkeypatch.setitem(mmwsod._ALIASES, "default", str(tmp_path / "default.py"))
    for name in ("photos", "new-photos", "more-photos", "pool"):
        shutil.copytree("test", name)
    shutil.copytree("train", "labelled")
    shutil.copy(next(Path("test").iterdir()), "photo.jpg")
    save_image(Path("validation", "1.jpg"))
    shutil.copytree(retrained_run, "run")
    some_truth(shapes, Path("corrected", "boxes.json"), 3)


@pytest.mark.download
@pytest.mark.parametrize("page", FOR_USERS_DATA)
def test_commands_run(page, users_folder, capsys):
    lines = [words[1:] for words in commands(page) if words[0] == "mmwsod" and words[1] != "demo"]
    assert lines
    for words in lines:
        if words[0] == "fit":
            shutil.rmtree("run")
        assert main(words) == 0, words
        for option in {"--out", "--draw"} & set(words):
            assert Path(words[words.index(option) + 1]).exists()
    assert "Loads checkpoint" not in capsys.readouterr().out
    for code in blocks(page, "python"):
        if code.startswith("import mmwsod"):
            shutil.rmtree("run")
            exec(code, {})
