"""Proposal files: the published formats, MMDetection's and our own. See docs/proposals.md."""

import pickle
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from mmwsod.errors import UserError
from mmwsod.formats.files import atomic_path, check_version
from mmwsod.formats.safe_pickle import read_pickle

VERSION = 1
WRITABLE_SUFFIXES = (".npz", ".pkl")
_PER_IMAGE_SUFFIXES = (".mat", ".npy", ".txt")
_MALFORMED = (KeyError, IndexError, TypeError, ValueError, NotImplementedError, MatReadError, zipfile.BadZipFile)


@dataclass
class StoredProposals:
    """The content of a proposal file.

    Attributes:
        ids: Each image's name or number; None where the file is only a list in data set order.
        entries: Each image's (N, 4) continuous boxes, best first, or the file of its own that holds them.
        shapes: Each image's (height, width), where the file has them.
    """

    ids: Sequence[str | int] | None
    entries: Sequence[np.ndarray | Path]
    shapes: np.ndarray | None = None

    def boxes(self, index: int) -> np.ndarray:
        entry = self.entries[index]
        return _checked(_read_one_image, entry) if isinstance(entry, Path) else entry


def read_proposals(path: Path) -> StoredProposals:
    if path.is_dir():
        files = sorted(file for file in path.rglob("[!.]*") if file.suffix in _PER_IMAGE_SUFFIXES)
        return StoredProposals([file.relative_to(path).with_suffix("").as_posix() for file in files], files)
    readers = {".npz": _read_own, ".mat": _read_split_mat, ".pkl": _read_pickled, ".pickle": _read_pickled}
    if not path.is_file():
        raise UserError(f"The proposal file {path} does not exist.")
    if path.suffix not in readers:
        raise UserError(f"{path} is not a proposal file: expected {', '.join(readers)} or a folder.")
    return _checked(readers[path.suffix], path)


def write_proposals(
    path: Path, images: list[Path], names: list[str], shapes: list[tuple[int, int]], boxes: list[np.ndarray]
) -> None:
    """Write our ``.npz``, or a ``.pkl`` for the ``proposal_file`` of MMDetection's data sets."""
    with atomic_path(path) as temporary:
        if path.suffix == ".npz":
            counts = [len(rows) for rows in boxes]
            np.savez(temporary, version=VERSION, names=names, shapes=shapes, counts=counts, boxes=np.vstack(boxes))
            return
        content = {
            f"{image.parent.name}/{image.name}": dict(bboxes=rows, scores=np.linspace(1, 0, len(rows), dtype="f4"))
            for image, rows in zip(images, boxes, strict=True)
        }
        if len(content) < len(images):
            raise UserError(f"{path}: two images share a folder and file name, which needs the .npz format.")
        temporary.write_bytes(pickle.dumps(content, protocol=4))


def image_number(stem: str) -> int | None:
    """The integer id that other toolboxes give an image: 5 for ``000005``, 2008000001 for ``2008_000001``."""
    digits = re.sub(r"^COCO_[a-z]+\d+_", "", stem).replace("_", "")
    return int(digits) if digits.isdecimal() else None


def _checked(read: Any, path: Path) -> Any:
    try:
        return read(path)
    except UserError:
        raise
    except _MALFORMED as error:
        raise UserError(f"{path} is not in a known proposal format: {error!r}.") from error


def _rows(boxes: Any) -> np.ndarray:
    """As floats before any arithmetic: the files' 16-bit integers overflow."""
    rows = np.array(boxes, np.float32, ndmin=2)
    if rows.size and rows.shape[1] not in (4, 5):
        raise ValueError(f"expected boxes of 4 or 5 columns, found the shape {rows.shape}")
    return rows if rows.size else rows.reshape(0, 4)


def _best_first(boxes: np.ndarray, scores: Any) -> np.ndarray:
    """A fifth column is a score too. Equal scores keep the file's order."""
    if scores is None and boxes.shape[1] == 5:
        scores = boxes[:, 4]
    if scores is None:
        return boxes
    order = np.argsort(-np.asarray(scores, np.float64).reshape(len(boxes)), kind="stable")
    return boxes[order, :4]


def _from_matlab(boxes: Any, scores: Any) -> np.ndarray:
    """From y1, x1, y2, x2, counted from 1 with both ends included."""
    return _best_first(_rows(boxes), scores)[:, [1, 0, 3, 2]] - np.array([1, 1, 0, 0], np.float32)


def _from_sizes(rows: np.ndarray) -> np.ndarray:
    """From EdgeBoxes' x, y, w, h: counted from 1 with a score (MATLAB), or from 0 without (OpenCV)."""
    origin = int(rows.shape[1] == 5)
    rows = _best_first(rows, None)
    corner = rows[:, :2] - origin
    return np.hstack([corner, corner + rows[:, 2:]])


def _read_one_image(path: Path) -> np.ndarray:
    if path.suffix != ".mat":
        return _from_sizes(_rows(np.load(path) if path.suffix == ".npy" else np.loadtxt(path)))
    content = loadmat(path)
    if "bbs" in content:
        return _from_sizes(_rows(content["bbs"]))
    if "bboxes" in content:
        return _from_matlab(content["bboxes"], content.get("bboxes_scores"))
    return _from_matlab(content["boxes"], content.get("scores"))


def _read_split_mat(path: Path) -> StoredProposals:
    content = loadmat(path)
    ids = [str(np.squeeze(cell)).strip() for cell in content["images"].ravel()]
    scores = content["boxScores"].ravel() if "boxScores" in content else [None] * len(ids)
    cells = zip(ids, content["boxes"].ravel(), scores, strict=True)
    return StoredProposals(ids, [_from_matlab(boxes, its_scores) for _, boxes, its_scores in cells])


def _read_pickled(path: Path) -> StoredProposals:
    content = read_pickle(path)
    if isinstance(content, list):  # MMDetection 2
        return StoredProposals(None, [_best_first(_rows(boxes), None) for boxes in content])
    if "boxes" not in content:  # MMDetection 3
        entries = [_best_first(_rows(content[name]["bboxes"]), content[name].get("scores")) for name in content]
        return StoredProposals(list(content), entries)
    ids = np.asarray(content["indexes"] if "indexes" in content else content["ids"]).tolist()
    cells = zip(ids, content["boxes"], content.get("scores", [None] * len(ids)), strict=True)
    last_pixel = np.array([0, 0, 1, 1], np.float32)
    return StoredProposals(ids, [_best_first(_rows(boxes), scores) + last_pixel for _, boxes, scores in cells])


def _read_own(path: Path) -> StoredProposals:
    with np.load(path) as content:
        check_version(path, int(content["version"]), VERSION)
        entries = np.split(content["boxes"], np.cumsum(content["counts"])[:-1])
        return StoredProposals(content["names"].tolist(), entries, content["shapes"])
