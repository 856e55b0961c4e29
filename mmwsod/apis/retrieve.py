"""Image-to-image search of a folder, for unlabelled images that are like the labelled ones."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import DefaultScope
from torch import Tensor
from torch.nn import functional

from mmwsod.apis.configs import load_config
from mmwsod.device import current_device
from mmwsod.engine.stages.features import features_folder, frozen_backbone
from mmwsod.errors import UserError
from mmwsod.formats.cache import cache_entry, is_cached
from mmwsod.formats.coco import to_coco
from mmwsod.formats.data import read_tags
from mmwsod.formats.files import atomic_path, refuse_foreign_json, write_json
from mmwsod.formats.image_lists import read_image_list
from mmwsod.formats.images import read_image, resize_image
from mmwsod.formats.labels import BoxSet, ImageBoxes
from mmwsod.formats.near_copies import first_copies, perceptual_hashes
from mmwsod.ops.neighbours import Matches, merge_matches, nearest
from mmwsod.parallel import model_map, ordered_map
from mmwsod.progress import progress_bar

_SIDE = 224
_BATCH, _BLOCK = 8, 512  # Images per pass of the model, and batches per search.
_KIND = "mmwsod_retrieved"


@dataclass
class Retrieved:
    """``matches`` is each kept image's nearest query and their cosine, best first. ``dropped`` gives reasons."""

    matches: dict[Path, tuple[Path, float]]
    dropped: dict[Path, str]


def retrieve(
    queries: str | Path,
    pool: str | Path,
    out: str | Path | None = None,
    val: Iterable[str | Path] = (),
    per_query: int = 20,
    recipe: str | Path = "default",
    only_class: str | None = None,
) -> Retrieved:
    """Keep the images of ``pool`` that are most like each query. Nothing is downloaded or changed.

    Args:
        queries: A folder of images, a text file that lists them, a VOC split or a COCO file.
        pool: Likewise. Near-copies of a query, of a ``val`` image or of an earlier image in it are dropped.
        out: Write a COCO file here, for ``fit``'s ``unlabeled``. It also lists what was dropped.
        val: The validation and test images, likewise. One of them in the pool would fake a gain.
        per_query: How many images each query keeps.
        recipe: The config whose frozen backbone compares the images.
        only_class: Query only with the images that have this class. ``queries`` is then tags, as for ``fit``.
    """
    if per_query < 1:
        raise UserError(f"--per-query is {per_query}, but must be 1 or more.")
    if out is not None:
        refuse_foreign_json(Path(out), _KIND)
    model = load_config(recipe).model
    if not model.backbone.get("frozen"):
        raise UserError(f"The backbone of {recipe} is not frozen, so it cannot compare images. Use the default.")
    labelled, wanted = _read_queries(queries, only_class)
    held_out = [
        path for source in ([val] if isinstance(val, str | Path) else val) for path in read_image_list(source)
    ]
    kept, dropped = _without_copies(read_image_list(pool), [*labelled, *held_out])
    if not kept:
        raise UserError(f"Every image of {pool} is unreadable, or a near-copy of a query or a validation image.")

    with DefaultScope.overwrite_default_scope("mmdet"):
        vectors, best, start = torch.cat(list(_embed(model, wanted, "queries"))), None, 0
        batches = _embed(model, kept, "pool")
        while block := list(itertools.islice(batches, _BLOCK)):
            found = nearest(vectors, torch.cat(block), per_query)
            best = merge_matches(best, Matches(found.similarities, found.indices + start), per_query)
            start += sum(map(len, block))
    assert best is not None
    similarities, order = best.similarities.flatten().sort(descending=True, stable=True)
    matches: dict[Path, tuple[Path, float]] = {}
    for similarity, place, index in zip(
        similarities.tolist(), order.tolist(), best.indices.flatten()[order].tolist(), strict=True
    ):
        matches.setdefault(kept[index], (wanted[place // best.indices.shape[1]], similarity))
    if out is not None:
        _write(Path(out), Retrieved(matches, dropped))
    return Retrieved(matches, dropped)


def _read_queries(queries: str | Path, only_class: str | None) -> tuple[list[Path], list[Path]]:
    """All the labelled images, and those to search with."""
    if only_class is None:
        return (paths := read_image_list(queries)), paths
    tags = read_tags(queries)
    if not (wanted := [path for row, path in enumerate(tags.paths) if only_class in tags.classes_of(row)]):
        raise UserError(f"No image of {queries} has the class {only_class!r}.")
    return tags.paths, wanted


def _without_copies(pool: list[Path], protected: list[Path]) -> tuple[list[Path], dict[Path, str]]:
    def hashed(path: Path) -> np.ndarray | str:
        try:
            return perceptual_hashes(path)
        except UserError as error:
            return str(error)

    paths, dropped, hashes = list(protected), {}, np.empty((len(protected) + len(pool), 2), np.uint64)
    hashes[: len(protected)] = list(ordered_map(perceptual_hashes, protected))
    with progress_bar("near-copies", len(pool)) as bar:
        for path, result in zip(pool, ordered_map(hashed, pool), strict=True):
            if isinstance(result, str):
                dropped[path] = result
            else:
                hashes[len(paths)] = result
                paths.append(path)
            bar.update()
    originals = first_copies(hashes[: len(paths)], len(protected))
    dropped |= {paths[row]: f"A near-copy of {paths[originals[row]]}" for row in np.flatnonzero(originals >= 0)}
    return [path for path in pool if path not in dropped], dropped


def _embed(model: Any, paths: Sequence[Path], label: str) -> Iterator[Tensor]:
    """Batches of unit vectors: the mean of each of the backbone's levels, side by side. They are cached."""
    backbone, folder = frozen_backbone(model), features_folder(model, f"embeddings-{_SIDE}")

    def embed(batch: Sequence[Path]) -> Tensor:
        files = {path: cache_entry(folder, path, ".npy") for path in batch}
        if missing := [path for path, file in files.items() if not is_cached(file)]:
            levels = backbone(
                [resize_image(read_image(path, _SIDE), (_SIDE, _SIDE))[..., ::-1].copy() for path in missing]
            )
            vectors = torch.cat([functional.normalize(level.mean((2, 3))) for level in levels], 1)
            for path, vector in zip(missing, functional.normalize(vectors).half().cpu().numpy(), strict=True):
                with atomic_path(files[path]) as temporary:
                    np.save(temporary, vector)
        return torch.from_numpy(np.stack([np.load(file) for file in files.values()])).float()

    size = _BATCH if (device := current_device()).type == "cpu" else 8 * _BATCH
    with progress_bar(label, len(paths)) as bar:
        for vectors in model_map(embed, (paths[at : at + size] for at in range(0, len(paths), size)), device):
            bar.update(len(vectors))
            yield vectors.to(device)


def _write(path: Path, found: Retrieved) -> None:
    coco = to_coco(BoxSet([], [ImageBoxes.from_rows(str(image), []) for image in found.matches]))
    for image, (query, similarity) in zip(coco["images"], found.matches.values(), strict=True):
        image.update(query=str(query), similarity=round(similarity, 4))
    coco["dropped"] = [dict(file_name=str(image), reason=reason) for image, reason in found.dropped.items()]
    coco["info"][_KIND] = 1
    write_json(path, coco)
