"""The three kinds of training images that ``fit`` takes: tagged, boxed and unlabelled."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmwsod.engine import run_folder
from mmwsod.errors import UserError
from mmwsod.formats.cache import file_digest, settings_digest
from mmwsod.formats.coco import to_coco
from mmwsod.formats.data import read_tags
from mmwsod.formats.given_boxes import join_boxes
from mmwsod.formats.image_lists import read_image_list
from mmwsod.formats.images import skip_unreadable
from mmwsod.formats.labels import PRESENT, BoxSet, ImageBoxes, TagSet
from mmwsod.formats.options import ReadOptions
from mmwsod.formats.stored_tags import to_stored_tags
from mmwsod.formats.tag_weights import to_stored_weights
from mmwsod.progress import say


def readable_tags(data: str | Path, images: str | Path | None, **reading: Any) -> TagSet:
    """Without the images that cannot be read, which ``missing`` then names too."""
    tags = read_tags(data, images, ReadOptions(**reading))
    for complaint in tags.missing:
        say(f"Warning: {complaint}")
    faults = skip_unreadable(tags.paths)
    return replace(tags.without(faults), missing=[*tags.missing, *faults.values()])


@dataclass
class Supervision:
    """``tags`` has every labelled image, of which some also have ``boxes``."""

    tags: TagSet
    boxes: BoxSet | None
    unlabeled: list[Path]
    weights: np.ndarray | None = None

    @classmethod
    def read(
        cls,
        data: str | Path | None,
        images: str | Path | None,
        boxes: str | Path | None,
        unlabeled: str | Path | None,
        held_out: Iterable[Path],
        min_score: float,
        **reading: Any,
    ) -> "Supervision":
        """An unlabelled image is left out if it is also labelled or ``held_out``, or is there twice."""
        listed = read_image_list(unlabeled) if unlabeled else []
        skipped = skip_unreadable(listed)
        pool = {file_digest(path): path for path in listed if path not in skipped}
        tags, given = readable_tags(data, images, **reading) if data else None, None
        if boxes:
            tags, given = join_boxes(tags, boxes, images, set(pool), min_score)
        if tags is None:
            raise UserError("fit needs tags (DATA) or --boxes. Unlabelled images alone name no class.")
        if pool:
            count = len(pool)
            for path in (*tags.paths, *held_out):
                pool.pop(file_digest(path), None)
            if not pool:
                raise UserError(f"Every image of --unlabeled {unlabeled} is also labelled, or one of --val's.")
            if len(pool) < count:
                say(f"Left out of the unlabelled images: {count - len(pool)} that are labelled, or in --val.")
        return cls(tags, given, list(pool.values()))

    @property
    def all_boxed(self) -> bool:
        """Whether boxes say all that the tags do."""
        if self.boxes is None or len(self.boxes.images) < len(self.tags.names):
            return False
        return bool((self.boxes.tags() == PRESENT).sum() == (self.tags.tags == PRESENT).sum())

    def files(self) -> dict[str, Any]:
        """What the run folder keeps of it, by file name. None means no such file."""
        weights = (
            None if self.weights is None else to_stored_weights(self.tags.names, self.tags.classes, self.weights)
        )
        pool = None
        if self.unlabeled:
            pool = to_coco(BoxSet([], [ImageBoxes.from_rows(str(path), []) for path in self.unlabeled]))
            pool["info"]["images_digest"] = settings_digest(list(map(file_digest, self.unlabeled)))
        return {
            run_folder.TAGS: to_stored_tags(self.tags),
            run_folder.GIVEN_BOXES: self.boxes and to_coco(self.boxes),
            run_folder.UNLABELED: pool,
            run_folder.TAG_WEIGHTS: weights,
        }
