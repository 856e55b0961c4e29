"""Time each feature through each interface, on small and large inputs, with its peer in the same run.

    python benchmarks/speed [--only NAME ...] [--data TAGS] [--before CHECKOUT] [--opencv-python PYTHON]

It needs `pip install ".[dev]"`. Without --data it needs no network: images are generated, and weights random.
"""

import argparse
import platform
import sys
import tempfile
from pathlib import Path

sys.path[1:1] = [str(Path(__file__).parents[level]) for level in (1, 2)]

import commands
import detecting
import fitting
import int8
import scale
import scoring
import torch
import vgg_step
from timing import run

from mmwsod.device import current_device
from mmwsod.ops.precision import fast_dtype
from mmwsod.parallel import cores_per_process


def pisa(options: argparse.Namespace, folder: Path) -> None:
    print(run(Path(__file__).parents[1] / "pisa_speed.py"))


def selective_search(options: argparse.Namespace, folder: Path) -> None:
    if not (options.data and options.opencv_python):
        print("Left out: it needs --data with boxes, and --opencv-python.")
        return
    script = Path(__file__).parents[1] / "selective_search.py"
    print(run(script, options.data, "--opencv-python", options.opencv_python))


PARTS = {
    "start": commands.start,
    "inspect": commands.inspect,
    "scores": scoring.scores,
    "detect": detecting.detect,
    "int8": int8.backbones,
    "vgg-step": vgg_step.step,
    "fit": fitting.fit,
    "others": commands.others,
    "pisa": pisa,
    "selective-search": selective_search,
    "scale": scale.scale,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    usual = [name for name in PARTS if name != "scale"]
    parser.add_argument("--only", nargs="+", choices=PARTS, default=usual, help="(default: all but scale)")
    parser.add_argument("--data", type=Path, help="real tagged images, which then meet the pretrained models")
    parser.add_argument("--images", type=int, nargs="+", default=[32, 256], help="the sizes for fit and others")
    parser.add_argument("--no-repeats", action="store_true", help="fit with the schedule of a large data set")
    parser.add_argument("--before", type=Path, help="also fit with this checkout of another version")
    parser.add_argument("--opencv-python", help="see benchmarks/selective_search.py")
    options, device = parser.parse_args(), current_device()
    name = torch.cuda.get_device_name() if device.type == "cuda" else platform.machine()
    print(f"torch {torch.__version__}, {name}, {cores_per_process()} cores, {fast_dtype(device)}")
    for part in options.only:
        print(f"\n## {part}\n", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](options, Path(folder))


if __name__ == "__main__":
    main()
