"""The commands that have no peer."""

import argparse
import os
import statistics
from pathlib import Path

from inputs import many_images, recipe, tagged_images
from timing import command, header, row, seconds

import mmwsod
from mmwsod.formats.data import read_tags


def start(options: argparse.Namespace, folder: Path) -> None:
    header("Command", "Seconds")
    for argument in ("--help", "zoo"):
        row(f"`mmwsod {argument}`", statistics.median(command(argument) for _ in range(5)))


def inspect(options: argparse.Namespace, folder: Path) -> None:
    header("Rows", "Command, s", "Python, s")
    for count in (1000, 100_000):
        table = many_images(folder / str(count), count)
        row(count, command("inspect", table), seconds(mmwsod.inspect, table))


def others(options: argparse.Namespace, folder: Path) -> None:
    """The first call of each fills the cache, and the command finds it full."""
    header("Work", "Images", "Python, empty cache, s", "Command, full cache, s")
    names = "annotate_dinov2-s_voc07", "audit_dinov2-s_voc07"
    annotating, auditing = (recipe(options, folder, name) for name in names)
    for count in options.images:
        work = folder / str(count)
        table, boxes, listing = tagged_images(options, work, count), work / "boxes.json", work / "images.txt"
        paths = read_tags(table).paths
        listing.write_text("\n".join(map(str, paths[1:])))
        (query := work / "query.txt").write_text(str(paths[0]))
        calls = {
            "propose": ([paths, work / "a.npz"], [*paths, "--out", work / "b.npz"]),
            "annotate": ([table, boxes, annotating], [table, "--out", boxes, "--recipe", annotating]),
            "audit": ([table, work / "audit", auditing], [table, "--out", work / "audit", "--recipe", auditing]),
            "retrieve": (
                [query, listing, work / "pool.json", (), 20, auditing],
                [query, listing, "--out", work / "pool.json", "--recipe", auditing],
            ),
            "export": ([boxes, "yolo", work / "a"], [boxes, "--format", "yolo", "--out", work / "b"]),
        }
        for name, (arguments, words) in calls.items():
            os.environ["MMWSOD_CACHE"] = str(work / f"cache-{name}")
            row(f"`{name}`", count, seconds(getattr(mmwsod, name), *arguments), command(name, *words))
