"""The stage that finds tags that are probably wrong or missing."""

import csv
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import dist

from mmwsod.datasets.items import Items
from mmwsod.engine import run_folder
from mmwsod.engine.stages.base import STAGES, Run, Stage
from mmwsod.engine.stages.reading import read_images
from mmwsod.engine.stages.references import build_miner, loader_of, tagged_items
from mmwsod.errors import UserError
from mmwsod.formats.files import csv_bytes, plain_text, write_bytes, write_json
from mmwsod.formats.labels import ABSENT, PRESENT
from mmwsod.formats.tag_weights import to_stored_weights, weights_from_trust
from mmwsod.memory import release_freed_memory
from mmwsod.models.annotators.auditor import METHODS, Summary, audit_scores, summaries
from mmwsod.ops.tag_trust import tag_trust
from mmwsod.progress import say
from mmwsod.visualization.sheets import Tile, save_sheet, tile_picture

SUSPECTS, MISSING, WEIGHTS = "suspects.csv", "missing.csv", run_folder.TAG_WEIGHTS
SHEETS = "suspects.jpg", "missing.jpg"
DOUBTFUL = 0.5
_PER_SHEET = 60
_FEWEST_IMAGES = 3  # With fewer, an image has next to nothing to agree with.


def read_doubtful(path: Path) -> list[tuple[str, str, float]]:
    """The image, tag and trust of each row of the audit's table that is probably wrong."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [
            (plain_text(row["image"]), plain_text(row["tag"]), float(row["trust"])) for row in csv.DictReader(file)
        ]
    return [row for row in rows if row[2] < DOUBTFUL]


@STAGES.register_module()
class AuditStage(Stage):
    """Writes lists and pictures of doubtful tags, and ``tag_weights.json``. The model is a ``NegativeMiner``.

    Args:
        methods: Those whose scores are averaged, of ``probe``, ``regions``, ``knn`` and ``memory``.
        max_reference_rows: As for ``AnnotateStage``.
        name_unchecked: Warn of each class that cannot be checked.
    """

    name = "audit"

    def __init__(
        self,
        methods: str | Sequence[str] = ("probe", "regions"),
        max_reference_rows: int = 48_000,
        name_unchecked: bool = True,
    ) -> None:
        self.methods = [methods] if isinstance(methods, str) else list(methods)
        if not self.methods or set(self.methods) - set(METHODS):
            raise UserError(f"AuditStage's methods are {methods}, but must be some of {', '.join(METHODS)}.")
        self.max_reference_rows = max_reference_rows
        self.name_unchecked = name_unchecked

    def inputs(self, run: Run) -> Any:
        loader = run.cfg.train_dataloader
        return vars(self), run.cfg.model, loader, run.data_digest(loader.dataset)

    def outputs(self, run: Run) -> list[Path]:
        return [run.work_dir / name for name in (SUSPECTS, MISSING, WEIGHTS)]

    def _summaries(self, run: Run, items: Items) -> Summary:
        miner, references = build_miner(run, self.max_reference_rows)
        read = functools.partial(summaries, miner, references, "memory" in self.methods)
        found = read_images(run.label, loader_of(run, range(len(items))), miner, read, threads=True)
        del miner, references, read
        release_freed_memory()  # This is where a run on many images needs the most.
        columns = zip(*(found[item["img_path"]] for item in items), strict=True)
        return Summary(*(torch.from_numpy(np.stack(column)) for column in columns))

    def run(self, run: Run, interrupted: bool) -> None:
        images = self._summaries(run, items := tagged_items(run))
        release_freed_memory()
        tags = torch.from_numpy(np.stack([item["tags"] for item in items]))
        scores = audit_scores(images, tags, self.methods)  # On every rank, since the memory gathers from all.
        scores[:, (tags == PRESENT).sum(0) < _FEWEST_IMAGES] = torch.nan
        for label in (scores.isnan().all(0) & self.name_unchecked).nonzero()[:, 0]:
            say(f"Warning: {run.classes()[label]!r} has too few like images to check. Its tags are trusted.")
        if dist.is_main_process():
            self._write(
                run, items, images, tags.numpy(), scores.nan_to_num(0).numpy(), tag_trust(scores, tags).numpy()
            )

    def _write(
        self, run: Run, items: Items, images: Summary, tags: np.ndarray, scores: np.ndarray, trust: np.ndarray
    ) -> None:
        classes, names = run.classes(), [item["file_name"] for item in items]
        likelier = np.where((tags == ABSENT) & (trust < DOUBTFUL), scores, -np.inf)
        for table, sheet, listed in zip(
            (SUSPECTS, MISSING), SHEETS, (tags == PRESENT, likelier > -np.inf), strict=True
        ):
            rows: list[list[Any]] = []
            tiles: list[Tile] = []
            for image, label in np.argwhere(listed)[np.argsort(trust[listed], kind="stable")]:
                box = images.boxes[image, int(images.best_regions[image, label])].tolist()
                instead = table == SUSPECTS and trust[image, label] < DOUBTFUL and likelier[image].max() > -np.inf
                suggestion = classes[likelier[image].argmax()] if instead else ""
                rows.append(
                    [
                        names[image],
                        classes[label],
                        float(f"{trust[image, label]:.6g}"),
                        suggestion,
                        *map(round, box),
                    ]
                )
                verdict = f"{classes[label]}: trust {trust[image, label]:.2f}{f', {suggestion}?' * bool(instead)}"
                if len(tiles) < _PER_SHEET:
                    tiles.append(Tile(items[image]["img_path"], box, f"{verdict}\n{names[image][-30:]}"))
            write_bytes(
                run.work_dir / table,
                csv_bytes(["image", "tag", "trust", "suggested", "x1", "y1", "x2", "y2"], rows),
            )
            (run.work_dir / sheet).unlink(missing_ok=True)
            if tiles:
                save_sheet(run.work_dir / sheet, [(tile_picture(tile), tile.caption) for tile in tiles])
        write_json(run.work_dir / WEIGHTS, to_stored_weights(names, classes, weights_from_trust(trust)))
