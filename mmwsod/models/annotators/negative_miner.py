"""A model that boxes each tag by comparing images, and learns nothing."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from torch import Tensor, nn

from mmwsod.models.annotators.box_scores import Scene
from mmwsod.models.samples import to_original
from mmwsod.ops.negative_mining import best_first
from mmwsod.ops.neighbours import similarity_table, top_matches
from mmwsod.ops.regions import clip_boxes


class References(NamedTuple):
    """J images: their ``rows`` (J, R, D), those rows' ``boxes`` (J, R, 4), ``tags`` (J, C) and paths' places."""

    rows: Tensor
    boxes: Tensor
    tags: Tensor
    places: dict[str, int]


class Shortlist(NamedTuple):
    """One tag's best ``boxes``, best first, and the first one's nearest negative: a reference and its row."""

    label: int
    boxes: Tensor
    scores: Tensor
    features: Tensor | None
    negative: tuple[int, int]


@MODELS.register_module()
class NegativeMiner(nn.Module):
    """For ``AnnotateStage``. Boxes are in the original image's pixels.

    Args:
        data_preprocessor: As for a detector.
        backbone: A frozen one.
        stride: Pixels per cell of its first level.
        score: ``RegionScore``, ``BoxScore`` or ``WordScore``.
    """

    def __init__(
        self, data_preprocessor: dict[str, Any], backbone: dict[str, Any], stride: int, score: dict[str, Any]
    ) -> None:
        super().__init__()
        self.data_preprocessor, self.backbone, self.score = map(MODELS.build, (data_preprocessor, backbone, score))
        self.stride = stride

    def scenes(self, inputs: Any, samples: list[DetDataSample]) -> Iterator[Scene]:
        levels = self.backbone(inputs)
        for index, sample in enumerate(samples):
            rows, columns = (math.ceil(side / self.stride) for side in sample.img_shape)
            boxes = (
                sample.proposals.bboxes.float() / self.stride
                if "proposals" in sample
                else levels[0].new_zeros(0, 4)
            )
            yield Scene([level[index, :, :rows, :columns].float() for level in levels], boxes)

    def reference_rows(self, inputs: Any, samples: list[DetDataSample]) -> Iterator[tuple[Tensor, Tensor]]:
        """Equally many rows for every image, repeated if need be, and their boxes."""
        for scene, sample in zip(self.scenes(inputs, samples), samples, strict=True):
            about = self.score.describe(scene._replace(boxes=scene.boxes[: self.score.rows_per_reference]))
            rows = torch.arange(self.score.rows_per_reference) % len(about.row_boxes)
            yield about.rows[rows].half().cpu(), self.original(about.row_boxes[rows], sample)

    def original(self, boxes: Tensor, sample: DetDataSample) -> Tensor:
        return clip_boxes(to_original(boxes * self.stride, sample), *sample.ori_shape).cpu()

    def shortlists(
        self, inputs: Any, samples: list[DetDataSample], references: References, length: int
    ) -> Iterator[list[Shortlist]]:
        """For each image, one for each tag. One of ``length`` above 1 also has the boxes' features."""
        scenes = list(self.scenes(inputs, samples))
        descriptions = [self.score.describe(scene) for scene in scenes]
        tables = similarity_table(
            torch.cat([about.rows for about in descriptions]), references.rows, self.score.l1
        )
        tables = tables.split([len(about.rows) for about in descriptions])
        for scene, about, table, sample in zip(scenes, descriptions, tables, samples, strict=True):
            tags = references.tags.T[sample.gt_tags.label]
            if sample.img_path in references.places:
                tags[:, references.places[sample.img_path]] = 0
            scores, rows = self.score.scores(scene, about, table, tags < 0, tags > 0)
            found = []
            for at, order in enumerate(best_first(scores, scene.boxes)[:, :length]):
                row, boxes = int(rows[at, order[0]]), scene.boxes[order]
                image = int(top_matches(table[row], 1, tags[at] < 0).indices)
                nearest = int(
                    similarity_table(about.rows[row, None], references.rows[image], self.score.l1).argmax()
                )
                features = self.score.box_features(scene, boxes).half().cpu() if length > 1 else None
                label = int(sample.gt_tags.label[at])
                found.append(
                    Shortlist(
                        label, self.original(boxes, sample), scores[at, order].cpu(), features, (image, nearest)
                    )
                )
            yield found
