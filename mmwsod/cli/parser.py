"""The commands' arguments. An option that is not given is left out, so ``mmwsod.apis`` sets the defaults."""

import argparse
from collections.abc import Callable
from typing import Any

from mmwsod.cli import commands
from mmwsod.version import __version__

_DATA = "a table of tags, a folder per class, or a VOC, COCO, YOLO, CVAT or Label Studio data set"
_TRUTH = "a data set in any format that export writes"
_LIST = "a folder, a .txt list or a COCO file"


class _ConfigOptions(argparse.Action):
    """mmengine's ``DictAction``, imported only when the option is used."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        from mmengine.config import DictAction

        if malformed := [value for value in values if "=" not in value]:
            parser.error(f"--cfg-options takes KEY=VALUE, but got {malformed[0]!r}")
        DictAction(self.option_strings, self.dest)(parser, namespace, values, option_string)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mmwsod", description="Object detectors from image tags.")
    parser.add_argument("--version", action="version", version=f"mmwsod {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        command: Callable[..., None], configurable: bool = False, runs_models: bool = False
    ) -> argparse.ArgumentParser:
        about = command.__doc__
        sub = subparsers.add_parser(
            command.__name__, help=about, description=about, argument_default=argparse.SUPPRESS
        )
        sub.set_defaults(command=command)
        if configurable or runs_models:
            sub.add_argument("--device", help="cpu, cuda, or such as cuda:1 (default: a GPU, if any)")
        if configurable:
            sub.add_argument(
                "--cfg-options", nargs="+", action=_ConfigOptions, metavar="KEY=VALUE", help="override the config"
            )
        return sub

    add(commands.demo, runs_models=True).add_argument(
        "--out", metavar="RUN", help="the run folder (default: mmwsod-demo)"
    )
    _inspect_arguments(add(commands.inspect))
    _fit_arguments(add(commands.fit, configurable=True))
    _detect_arguments(add(commands.detect, configurable=True))
    _evaluate_arguments(add(commands.evaluate))
    _export_arguments(add(commands.export))
    _propose_arguments(add(commands.propose, runs_models=True))
    _tags_command_arguments(add(commands.annotate, configurable=True), "FILE.json", "the boxes file")
    _tags_command_arguments(add(commands.audit, configurable=True), "DIR", "where the lists and pictures go")
    _retrieve_arguments(add(commands.retrieve, runs_models=True))
    _train_arguments(add(commands.train, configurable=True))
    _test_arguments(add(commands.test, configurable=True))
    add(commands.zoo).set_defaults(needs_stack=False)
    _cache_arguments(add(commands.cache))
    return parser


def _reading_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading DATA")
    group.add_argument("--images", metavar="DIR", help="the folder of the images, when they are not beside DATA")
    group.add_argument("--encoding", metavar="NAME", help="of a table, such as cp1252 or utf-16 (default: UTF-8)")
    group.add_argument("--tag-separator", metavar="TEXT", help="what stands between the tags in a cell")
    group.add_argument("--tag-column", metavar="NAME", help="the column that lists the tags")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook")
    group.add_argument("--skip-missing", action="store_true", help="leave out listed images that are not there")


def _export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(needs_stack=False)
    parser.add_argument("boxes", metavar="BOXES.json", help="from fit, detect or annotate, or a run folder")
    parser.add_argument("--format", required=True, help="coco, yolo, voc, cvat, label-studio or csv")
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")
    parser.add_argument("--min-score", type=float, help="the lowest score to keep (default: each class's own)")
    parser.add_argument("--images", metavar="DIR", help="the folder of the images, if they have moved")
    parser.add_argument("--no-images", dest="copy_images", action="store_false", help="write the boxes alone")


def _inspect_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(needs_stack=False)
    parser.add_argument("data", metavar="DATA", help=_DATA)
    _reading_arguments(parser)
    parser.add_argument("--json", dest="as_json", action="store_true", help="print every image's tags as JSON")


def _fit_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", nargs="?", default=None, help=_DATA)
    parser.add_argument("--out", metavar="RUN", required=True, help="the run folder")
    parser.add_argument("--boxes", metavar="FILE", help=f"true boxes for some images: {_TRUTH}")
    parser.add_argument("--unlabeled", metavar="DIR", help=f"more images, with no labels: {_LIST}")
    parser.add_argument("--tag-weights", metavar="FILE", help="from audit, so that doubtful tags count less")
    parser.add_argument("--recipe", metavar="NAME", help="default, large, no-masks, a config's name, or a path")
    _reading_arguments(parser)
    parser.add_argument("--val", metavar="TRUTH", help=f"score the result against {_TRUTH}")
    parser.add_argument("--overwrite", action="store_true", help="replace a finished run in RUN")


def _detect_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run folder, a zoo model, or a config with --checkpoint")
    parser.add_argument("images", metavar="IMAGES", nargs="+", help="image files and folders")
    parser.add_argument("--checkpoint", metavar="FILE", help="the weights")
    parser.add_argument("--out", metavar="FILE.json", help="write a boxes file (without it, boxes are printed)")
    parser.add_argument("--draw", metavar="DIR", help="save pictures of the boxes")
    parser.add_argument(
        "--min-score", type=float, help="the lowest score to draw or print (default: each class's own)"
    )
    parser.add_argument("--tta", action="store_true", help="combine several views of each image")


def _evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(needs_stack=False)
    parser.add_argument("boxes", metavar="BOXES.json", help="from fit or detect")
    parser.add_argument("truth", metavar="TRUTH", help=_TRUTH)
    parser.add_argument("--iou", type=float, help="the overlap that is a hit (default: 0.5)")
    parser.add_argument("--area", dest="eleven_points", action="store_false", help="VOC2010's AP, not VOC07's")
    parser.add_argument("--json", dest="as_json", action="store_true", help="print the scores as JSON")


def _propose_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", metavar="IMAGES", nargs="+", help="image files and folders")
    parser.add_argument("--method", help="selective-search (the default), or masks from a grid of SAM prompts")
    parser.add_argument("--out", metavar="FILE", help="a .npz, or a .pkl in MMDetection's format")
    parser.add_argument("--truth", metavar="TRUTH", help=f"measure the recall on {_TRUTH}")
    parser.add_argument("--max-boxes", type=int, help="per image (default: 1500)")
    parser.add_argument("--max-pixels", type=int, help="shrink larger images to this (default: 120000)")


def _tags_command_arguments(parser: argparse.ArgumentParser, out: str, about: str) -> None:
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument("--out", metavar=out, required=True, help=about)
    parser.add_argument("--recipe", metavar="NAME", help="another config's name, or a path")
    _reading_arguments(parser)


def _retrieve_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("queries", metavar="QUERIES", help=f"the labelled images: {_LIST}")
    parser.add_argument("pool", metavar="POOL", help="the images to search, likewise")
    parser.add_argument("--out", metavar="FILE.json", required=True, help="the result, for fit --unlabeled")
    parser.add_argument("--val", metavar="IMAGES", nargs="+", help="images of which no near-copy may be returned")
    parser.add_argument("--class", dest="only_class", metavar="NAME", help="query only with this class's images")
    parser.add_argument("--per-query", type=int, help="how many to keep for each query (default: 20)")
    parser.add_argument("--recipe", metavar="NAME", help="the config whose frozen backbone compares the images")


def _cache_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(needs_stack=False)
    parser.add_argument("--max-gb", type=float, help="from now on, keep the cache below this; inf lifts the cap")
    parser.add_argument("--clear", action="store_true", help="delete every entry")


def _runner_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a path, or a shipped config's name")
    parser.add_argument("--work-dir", help="where results go (default: work_dirs/<config name>)")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"])
    parser.add_argument("--local_rank", "--local-rank", type=int, help="set by torch.distributed.launch")


def _train_arguments(parser: argparse.ArgumentParser) -> None:
    _runner_arguments(parser)
    parser.add_argument("--amp", action="store_true", help="mixed precision, on a GPU")
    parser.add_argument("--auto-scale-lr", action="store_true", help="scale the learning rate with the batch size")
    parser.add_argument(
        "--resume", nargs="?", const="auto", metavar="PATH", help="from this or the latest checkpoint"
    )


def _test_arguments(parser: argparse.ArgumentParser) -> None:
    _runner_arguments(parser)
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="a file, or the name of a zoo model")
    parser.add_argument("--out", help="save predictions: a .pkl as in mmdet, or a .json boxes file")
    parser.add_argument("--show", action="store_true", help="show the results in a window")
    parser.add_argument("--show-dir", help="save pictures in this folder of the log folder")
    parser.add_argument("--wait-time", type=float, help="seconds to show each picture")
    parser.add_argument("--tta", action="store_true", help="test-time augmentation")
