"""Making proposals for a user's images."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmwsod.errors import UserError
from mmwsod.evaluation.scores import proposal_recall, truth_for
from mmwsod.formats.data import read_truth
from mmwsod.formats.images import expand_images, image_shape, short_names, skip_unreadable
from mmwsod.formats.proposal_files import WRITABLE_SUFFIXES, write_proposals
from mmwsod.progress import progress_bar
from mmwsod.proposals import MaskProposals, SelectiveSearch

METHODS = {"selective-search": SelectiveSearch, "masks": MaskProposals}


@dataclass
class Proposals:
    """Each image's (N, 4) boxes, best first, and the share of true objects covered at each IoU."""

    boxes: dict[str, np.ndarray]
    recall: dict[float, float]


def propose(
    images: Iterable[str | Path],
    out: str | Path | None = None,
    method: str = "selective-search",
    truth: str | Path | None = None,
    **settings: Any,
) -> Proposals:
    """Propose boxes for image files and folders. ``settings`` are the method's arguments.

    ``out`` is our ``.npz`` or MMDetection's ``.pkl``. With a ``truth``, the recall is measured.
    """
    if method not in METHODS:
        raise UserError(f"--method is {method!r}, but must be one of {', '.join(METHODS)}.")
    if unknown := set(settings) - set(inspect.signature(METHODS[method]).parameters):
        raise UserError(f"--{unknown.pop().replace('_', '-')} does not apply to --method {method}.")
    if out is not None and Path(out).suffix not in WRITABLE_SUFFIXES:
        raise UserError(f"--out must end in {' or '.join(WRITABLE_SUFFIXES)}, but is {out}.")
    paths = expand_images([images] if isinstance(images, str | Path) else images)
    skipped = skip_unreadable(paths)
    paths = [path for path in paths if path not in skipped]
    names, shapes = short_names(paths), list(map(image_shape, paths))
    objects = (
        None if truth is None else truth_for([path.as_posix() for path in paths], read_truth(truth)[0], truth)
    )
    source = METHODS[method](**settings)
    missing = [(path, position) for position, path in enumerate(paths) if not source.is_ready(path)]
    with progress_bar("proposals", len(paths), done=len(paths) - len(missing)) as bar:
        for _ in source.prepare(missing):
            bar.update()
    boxes = list(map(source, paths))
    if out is not None:
        write_proposals(Path(out), paths, names, shapes, boxes)
    return Proposals(dict(zip(names, boxes, strict=True)), proposal_recall(boxes, objects) if objects else {})
