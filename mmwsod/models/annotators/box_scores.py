"""Negative mining's ways to describe an image and to score its boxes for its tags.

``describe`` gives the rows by which images are compared: the first ``rows_per_reference`` of them are kept of
a reference image. ``scores`` turns the rows' similarities to the reference images into (K, N) scores of the
boxes, and also gives, for each, the row that stands for it.
"""

from typing import Any, NamedTuple

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_area

from mmwsod.errors import UserError
from mmwsod.ops import negative_mining as ops
from mmwsod.ops.cell_regions import cell_regions
from mmwsod.ops.class_maps import box_fit, clean_maps, soft_threshold
from mmwsod.ops.neighbours import top_matches
from mmwsod.ops.regions import box_sums


class Scene(NamedTuple):
    """One image: each level (D, H, W) without padding, and its proposals in the first level's cells."""

    levels: list[Tensor]
    boxes: Tensor

    @property
    def class_token(self) -> Tensor | None:
        return self.levels[-1].flatten() if len(self.levels) > 1 and self.levels[-1][0].numel() == 1 else None


class Description(NamedTuple):
    rows: Tensor
    row_boxes: Tensor
    extra: Any = None


@MODELS.register_module()
class RegionScore(nn.Module):
    """Regions that are nearer to images with the tag than to images without it make a map, which a box outlines.

    Args:
        regions: How many an image is divided into.
        k: How many of the nearest negative images are averaged.
    """

    l1 = False

    def __init__(self, regions: int = 16, k: int = 5) -> None:
        super().__init__()
        self.rows_per_reference = regions
        self.k = k

    def describe(self, scene: Scene) -> Description:
        regions = cell_regions(scene.levels[0], self.rows_per_reference)
        return Description(regions.features, regions.boxes, regions.members)

    def box_features(self, scene: Scene, boxes: Tensor) -> Tensor:
        return ops.mean_features(scene.levels[0], boxes)

    def class_maps(self, scene: Scene, about: Description, values: Tensor) -> Tensor:
        """(K, H, W), each with a peak of 1, from the regions' evidence (K, R)."""
        maps = scene.levels[0]
        values = values.clamp(min=0) + 1e-4 * (values == values.amax(1, keepdim=True))
        clean = clean_maps(values[:, about.extra].T, maps.flatten(1).T.contiguous(), scene.class_token, 0.1)
        return clean.T.unflatten(1, maps.shape[1:])

    def scores(
        self, scene: Scene, about: Description, table: Tensor, negatives: Tensor, positives: Tensor
    ) -> tuple[Tensor, Tensor]:
        values = ops.evidence(table, negatives, positives, self.k)
        scores = box_fit(soft_threshold(self.class_maps(scene, about, values), 0.4, 0.1), scene.boxes).T
        return scores, values.argmax(1, keepdim=True).expand_as(scores)


@MODELS.register_module()
class BoxScore(nn.Module):
    """The evidence of a box's mean feature, less that of the ring around it, weighted by its size.

    Args:
        contrast: Also use the other images with the tag. Otherwise it is the distance to the negatives alone.
        k: How many of the nearest negative images are averaged.
        ring_weight: Of the ring's evidence.
        rows_per_reference: How many of a reference image's first proposals are compared with.
    """

    l1 = False
    box_features = RegionScore.box_features

    def __init__(
        self, contrast: bool = True, k: int = 1, ring_weight: float = 1.0, rows_per_reference: int = 50
    ) -> None:
        super().__init__()
        self.contrast = contrast
        self.k = k
        self.ring_weight = ring_weight
        self.rows_per_reference = rows_per_reference

    def describe(self, scene: Scene) -> Description:
        rings, has_ring = ops.ring_features(scene.levels[0], scene.boxes)
        return Description(
            torch.cat([ops.mean_features(scene.levels[0], scene.boxes), rings]), scene.boxes, has_ring
        )

    def scores(
        self, scene: Scene, about: Description, table: Tensor, negatives: Tensor, positives: Tensor
    ) -> tuple[Tensor, Tensor]:
        inside, around = ops.evidence(table, negatives, positives if self.contrast else None, self.k).chunk(2, 1)
        values = ops.ring_contrast(inside, around, about.extra, self.ring_weight)
        return _own_rows(ops.size_weighted(values, box_area(scene.boxes) / scene.levels[0][0].numel()))


@MODELS.register_module()
class WordScore(nn.Module):
    """The paper's: the L1 distance from a box's histogram of words to the nearest negative's, plus saliency.

    It needs ``DenseSIFT``.

    Args:
        words: The size of the vocabulary.
        normalisation: Of the histograms: ``none``, ``l1`` or ``root``.
        saliency_weight: Of the box's edge density.
        rows_per_reference: How many of a reference image's first proposals are compared with.
    """

    l1 = True
    vocabulary: Tensor

    def __init__(
        self,
        words: int = 512,
        normalisation: str = "root",
        saliency_weight: float = 1.0,
        rows_per_reference: int = 100,
    ) -> None:
        super().__init__()
        if normalisation not in ops.NORMALISATIONS:
            raise UserError(
                f"normalisation is {normalisation!r}, but must be one of {', '.join(ops.NORMALISATIONS)}."
            )
        self.words = words
        self.normalisation = normalisation
        self.saliency_weight = saliency_weight
        self.rows_per_reference = rows_per_reference

    def learn_words(self, descriptors: Tensor) -> None:
        """By k-means on a sample (N, D), which knows nothing of the tags."""
        from sklearn.cluster import MiniBatchKMeans  # Takes a second.

        clusters = MiniBatchKMeans(min(self.words, len(descriptors)), n_init=1, random_state=0).fit(
            descriptors.cpu().numpy()
        )
        self.vocabulary = descriptors.new_tensor(clusters.cluster_centers_)

    def box_features(self, scene: Scene, boxes: Tensor) -> Tensor:
        maps = scene.levels[0]
        words = torch.cdist(maps.flatten(1).T, self.vocabulary).argmin(1)
        counts = functional.one_hot(words, len(self.vocabulary)).to(maps).T.unflatten(1, maps.shape[1:])
        return ops.normalise_counts(box_sums(counts, boxes)[0].clamp(min=0), self.normalisation)

    def describe(self, scene: Scene) -> Description:
        return Description(self.box_features(scene, scene.boxes), scene.boxes)

    def scores(
        self, scene: Scene, about: Description, table: Tensor, negatives: Tensor, positives: Tensor
    ) -> tuple[Tensor, Tensor]:
        saliency = self.saliency_weight * ops.edge_density(scene.levels[1], scene.boxes)
        return _own_rows(ops.paper_scores(-top_matches(table, 1, negatives[:, None]).mean(), saliency))


def _own_rows(scores: Tensor) -> tuple[Tensor, Tensor]:
    return scores, torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
