"""Every stage of the default recipe on more images and more classes, with tiny random models and one epoch."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from inputs import many_images
from timing import header, row

from mmwsod.datasets.pipelines import nested_configs
from tests.helpers import narrow, random_sam, shorten, small_config

SIZES = (5000, 20), (5000, 1000), (50_000, 20)


def anonymous_megabytes(process: int) -> float:
    """Its memory less mapped files, such as the cache and the libraries. Linux only."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1000


def core_seconds() -> float:
    """Of the processes that have ended. Unlike the clock, other work on the machine hardly moves it."""
    return os.times().children_user + os.times().children_system


def scale(options: argparse.Namespace, folder: Path) -> None:
    cfg = narrow(shorten(small_config("default"), random_sam(folder / "sam")))
    for part in nested_configs(list(cfg.values())):
        changes = dict(
            MaskProposals=dict(scale=0.25), PriorStage=dict(batch_size=16), LoggerHook=dict(interval=50)
        )
        part.update(changes.get(part.get("type"), {}))
    cfg.dump(folder / "tiny.py")
    header("Images", "Classes", "Core-milliseconds an image", "Peak memory, MB")
    for count, classes in SIZES:
        work = folder / f"{count}-{classes}"
        table, start, peak = many_images(work, count, classes, (56, 84)), core_seconds(), 0.0
        words = "fit", table, "--recipe", folder / "tiny.py", "--out", work / "run"
        process = subprocess.Popen(
            [sys.executable, "-m", "mmwsod", *words],
            stdout=subprocess.DEVNULL,
            env=os.environ | dict(MMWSOD_CACHE=str(work / "cache")),
        )
        while process.poll() is None:
            peak = max(peak, anonymous_megabytes(process.pid))
            time.sleep(0.2)
        if process.returncode:
            raise SystemExit("fit failed.")
        row(count, classes, 1000 * (core_seconds() - start) / count, peak)
