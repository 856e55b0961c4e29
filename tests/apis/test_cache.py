import os

import pytest

import mmwsod
from mmwsod import UserError
from mmwsod.apis import runs
from mmwsod.cli import main
from mmwsod.formats import cache_space
from mmwsod.formats.cache import cache_folder, is_cached


@pytest.fixture
def entries(empty_cache):
    """Three of 1,000 bytes, oldest first, and two files of the user's."""
    paths = [cache_folder("features", dict(a=1)) / "ab" / f"{age:032x}.npy" for age in (1, 2, 3)]
    paths += [paths[0].with_name("notes.npy"), empty_cache / "photos" / "2024" / "ab" / paths[0].name]
    for time, path in enumerate(paths, 1):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(1000))
        os.utime(path, (time, time))
    return paths


def left(paths):
    return [place for place, path in enumerate(paths) if path.exists()]


def test_a_cap_deletes_what_was_unused_for_longest_and_clearing_spares_other_files(entries, capsys):
    assert [(part.entries, part.gigabytes) for part in mmwsod.cache().parts] == [(3, 3e-6)]
    assert is_cached(entries[0])
    assert mmwsod.cache(max_gb=2e-6).max_gb == 2e-6 and left(entries) == [0, 2, 3, 4]
    assert main(["cache", "--clear", "--max-gb", "inf"]) == 0 and left(entries) == [3, 4]
    assert "with no cap" in capsys.readouterr().out
    with pytest.raises(UserError, match="--max-gb is 0"):
        mmwsod.cache(max_gb=0)


def test_a_run_makes_room_but_not_at_its_own_cost(entries):
    mmwsod.cache(max_gb=3e-6)
    with pytest.raises(UserError, match=r"needs 3\.5e-06 GB of cache, but the cap is 3e-06"):
        cache_space.make_room(1500, in_use_since=2)
    assert left(entries) == [0, 1, 2, 3, 4]
    cache_space.make_room(1500, in_use_since=3)
    assert left(entries) == [2, 3, 4]


def test_a_run_that_would_not_fit_the_disk_stops_before_any_work(finished_run, tmp_path, empty_cache, monkeypatch):
    needed = 8 * (16 * 1500 + 2 * 32 * (4 * 5 + 1))  # Each image's proposals, cells and class token.
    monkeypatch.setattr(cache_space, "free_bytes", lambda: needed - 1)
    with pytest.raises(UserError, match=f"needs {needed / 1e9:.3g} GB more in"):
        runs.train(finished_run / "config.py", tmp_path / "run")
    assert not mmwsod.cache().parts
