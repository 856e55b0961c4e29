import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from mmwsod import UserError
from mmwsod.apis import retrieve as api
from mmwsod.cli import main
from mmwsod.formats.image_lists import read_image_list
from mmwsod.formats.near_copies import first_copies
from tests.helpers import TINY_RECIPE


def texture(path, colour, seed):
    path.parent.mkdir(exist_ok=True)
    pixels = np.clip(colour + np.random.default_rng(seed).integers(-40, 40, (9, 9, 1)), 0, 255).astype(np.uint8)
    Image.fromarray(pixels).resize((120, 90), Image.Resampling.BICUBIC).save(path)
    return Image.open(path)


@pytest.fixture
def folders(tmp_path):
    red, green, blue = np.eye(3, dtype=int) * 150 + 50
    query = texture(tmp_path / "queries" / "red.png", red, 0)
    texture(tmp_path / "queries" / "blue.png", blue, 1)
    held_out = texture(tmp_path / "val" / "red.png", red, 2)
    for seed, (name, colour) in enumerate(
        dict(red1=red, red2=red, blue1=blue, blue2=blue, green1=green).items(), 3
    ):
        last = texture(tmp_path / "pool" / f"{name}.png", colour, seed)
    query.resize((400, 300)).save(tmp_path / "pool" / "larger.jpg", quality=60)
    ImageOps.mirror(held_out).save(tmp_path / "pool" / "mirrored.jpg")
    ImageEnhance.Brightness(last).enhance(0.8).save(tmp_path / "pool" / "shaded.png")
    (tmp_path / "pool" / "broken.jpg").write_text("not an image")
    return tmp_path / "queries", tmp_path / "pool"


def test_like_images_are_kept_and_copies_dropped(folders, tmp_path, monkeypatch, device):
    for name in ("_BATCH", "_BLOCK"):  # So that results are merged over blocks.
        monkeypatch.setattr(api, name, 2 if name == "_BATCH" else 1)
    options = (
        "--val",
        tmp_path / "val",
        "--per-query",
        2,
        "--recipe",
        TINY_RECIPE,
        "--out",
        tmp_path / "found.json",
    )
    for _ in range(2):
        assert main(list(map(str, ["retrieve", *folders, *options]))) == 0
    found = json.loads((tmp_path / "found.json").read_text())
    short = lambda path: path.removeprefix(f"{tmp_path}/")  # noqa: E731
    assert {short(image["file_name"]): short(image["query"]) for image in found["images"]} == {
        f"pool/{colour}{number}.png": f"queries/{colour}.png" for colour in ("red", "blue") for number in (1, 2)
    }
    reasons = {short(image["file_name"]): image["reason"] for image in found["dropped"]}
    assert reasons.pop("pool/broken.jpg").startswith("Cannot read")
    originals = {"larger.jpg": "queries/red.png", "mirrored.jpg": "val/red.png", "shaded.png": "pool/green1.png"}
    assert reasons == {f"pool/{name}": f"A near-copy of {tmp_path / path}" for name, path in originals.items()}
    assert len(read_image_list(tmp_path / "found.json")) == 4


def test_one_class_of_tags_as_the_queries(folders):
    (folders[0] / "tags.csv").write_text("image,tags\nred.png,warm\nblue.png,cold\n")
    found = api.retrieve(folders[0] / "tags.csv", folders[1], per_query=2, recipe=TINY_RECIPE, only_class="cold")
    assert sorted(path.name for path in found.matches) == ["blue1.png", "blue2.png"]
    assert folders[1] / "larger.jpg" in found.dropped


def test_a_users_file_is_not_replaced(folders, tmp_path):
    (tmp_path / "mine.json").write_text("[1]")
    with pytest.raises(UserError, match="not from this command"):
        api.retrieve(*folders, tmp_path / "mine.json")
    with pytest.raises(UserError, match="near-copy of a query"):
        api.retrieve(folders[0], folders[0])


@given(st.lists(st.tuples(*[st.integers(0, 2**14 - 1)] * 2), min_size=1, max_size=12), st.integers(0, 3))
def test_copies_agree_with_a_loop(pairs, protected):
    pairs, expected = [[bits << 50 for bits in pair] for pair in pairs], []
    for row, pair in enumerate(pairs):
        near = (
            other
            for other in range(row * (row >= protected))
            if expected[other] < 0 and min((pairs[other][0] ^ bits).bit_count() for bits in pair) <= 6
        )
        expected.append(next(near, -1))
    assert first_copies(np.array(pairs, np.uint64), protected).tolist() == expected
