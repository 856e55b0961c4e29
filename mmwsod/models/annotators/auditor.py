"""Scoring every tag of every image against the other images."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmdet.structures import DetDataSample
from torch import Tensor
from torch.nn import functional

from mmwsod.models.annotators.negative_miner import NegativeMiner, References
from mmwsod.models.classifiers.memory import SelfOrganizingMemory, organise
from mmwsod.ops import tag_trust as ops
from mmwsod.ops.memory import area_scores
from mmwsod.ops.neighbours import similarity_table


class Summary(NamedTuple):
    """These, stacked for all images.

    Attributes:
        features: (D,) of the whole image.
        votes: (C,) each class's best share among the neighbours of one region.
        best_regions: (C,) which region that is.
        boxes: (R, 4) the regions, in the original's pixels.
        rois: (1 + R, D) the whole image's mean feature and the regions', if the memory is to read them.
        areas: (1 + R,) their area scores.
    """

    features: Tensor
    votes: Tensor
    best_regions: Tensor
    boxes: Tensor
    rois: Tensor
    areas: Tensor


def summaries(
    miner: NegativeMiner, references: References, keep_rois: bool, inputs: Any, samples: list[DetDataSample]
) -> Iterator[list[np.ndarray]]:
    """Each image's ``Summary`` as arrays: many small tensors would keep the heap around them from being reused."""
    scenes = list(miner.scenes(inputs, samples))
    descriptions = [miner.score.describe(scene) for scene in scenes]
    tables = similarity_table(torch.cat([about.rows for about in descriptions]), references.rows).chunk(
        len(scenes)
    )
    places = torch.arange(len(references.rows), device=references.rows.device)
    for scene, about, table, sample in zip(scenes, descriptions, tables, samples, strict=True):
        others = places != references.places.get(sample.img_path, -1)
        votes, best = ops.region_votes(table, references.tags, others).max(0)
        means = [functional.normalize(level.mean((1, 2)), dim=0) for level in scene.levels]
        rois = torch.cat([means[0][None], about.rows])[: None if keep_rois else 0]
        areas = area_scores(functional.pad(about.extra.bincount(minlength=len(about.rows)).float(), (1, 0)))
        parts = torch.cat(means), votes, best.short(), miner.original(about.row_boxes, sample), rois.half(), areas
        yield [part.cpu().numpy().copy() for part in parts]


def _memory_scores(images: Summary, tags: Tensor) -> Tensor:
    memory = SelfOrganizingMemory(images.rois.shape[2], tags.shape[1])
    organise(memory, images.rois, images.areas, (tags > 0).nonzero())
    return torch.cat(
        [memory.tag_scores(*block) for block in zip(images.rois.split(512), images.areas.split(512), strict=True)]
    )


METHODS = dict(
    probe=lambda images, tags: ops.probe_scores(images.features, tags),
    regions=lambda images, tags: images.votes,
    knn=lambda images, tags: ops.neighbour_scores(images.features, tags),
    memory=_memory_scores,
)


def audit_scores(images: Summary, tags: Tensor, methods: Sequence[str]) -> Tensor:
    """(I, C): the mean of the methods' relative scores, or NaN for a class that none of them can tell."""
    return torch.stack([ops.relative_scores(METHODS[name](images, tags), tags) for name in methods]).nanmean(0)
