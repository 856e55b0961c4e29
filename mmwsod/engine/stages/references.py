"""The sample of images that negative mining compares every image with."""

from typing import Any

import numpy as np
import torch
from mmdet.registry import MODELS

from mmwsod.datasets.items import Items
from mmwsod.datasets.pipelines import type_name
from mmwsod.device import current_device
from mmwsod.engine.stages.base import Run
from mmwsod.engine.stages.reading import read_images
from mmwsod.errors import UserError
from mmwsod.formats.labels import ABSENT, PRESENT
from mmwsod.models.annotators.negative_miner import NegativeMiner, References

_VOCABULARY_IMAGES, _VOCABULARY_CELLS = 200, 200
_FEWEST_REFERENCES = 10


def tagged_items(run: Run) -> Items:
    if (kind := type_name(run.cfg.train_dataloader.dataset)) != "TagDataset":
        raise UserError(f"train_dataloader.dataset is a {kind}, but negative mining needs a TagDataset.")
    return run.items(run.cfg.train_dataloader.dataset)


def loader_of(run: Run, places: Any) -> dict[str, Any]:
    """The training loader, for those places among :func:`tagged_items`."""
    loader, items = run.copy_cfg().train_dataloader, tagged_items(run)
    ids = [items[place]["img_id"] for place in places]
    return dict(
        loader, dataset={**loader.dataset, "indices": ids}, sampler=dict(type="DefaultSampler", shuffle=False)
    )


def sample_references(tags: np.ndarray, count: int) -> list[int]:
    """``count`` images at random. But every class first gets a few with it and a few without it."""
    order = np.random.default_rng(0).permutation(len(tags))
    share = min(_FEWEST_REFERENCES, max(1, count // (2 * tags.shape[1])))
    needed = np.zeros(len(tags), bool)
    for state in (PRESENT, ABSENT):
        marked = tags[order] == state
        needed |= (marked & (marked.cumsum(0, np.int32) <= share)).any(1)
    return sorted(order[np.argsort(~needed, kind="stable")[: max(count, needed.sum())]].tolist())


def build_miner(run: Run, max_rows: int) -> tuple[NegativeMiner, References]:
    model, items = MODELS.build(run.copy_cfg().model).to(current_device()).eval(), tagged_items(run)
    tags = np.stack([item["tags"] for item in items])
    if hasattr(model.score, "learn_words"):

        def some_cells(*batch: Any) -> Any:
            cells = (scene.levels[0].flatten(1).T for scene in model.scenes(*batch))
            return [one[:: len(one) // _VOCABULARY_CELLS + 1].cpu() for one in cells]

        loader = loader_of(run, range(0, len(items), len(items) // _VOCABULARY_IMAGES + 1))
        cells = read_images(f"{run.label}: words", loader, model, some_cells)
        model.score.learn_words(torch.cat(list(cells.values())).to(current_device()))
    places = sample_references(tags, max_rows // model.score.rows_per_reference)
    found = read_images(
        f"{run.label}: references", loader_of(run, places), model, model.reference_rows, threads=True
    )
    paths = [items[place]["img_path"] for place in places]
    rows, boxes = (torch.stack([found[path][part] for path in paths]) for part in (0, 1))
    on_device = (
        rows.to(current_device(), torch.float32),
        boxes,
        torch.from_numpy(tags[places]).to(current_device()),
    )
    return model, References(*on_device, {path: place for place, path in enumerate(paths)})
