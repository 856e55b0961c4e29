"""Priors: a belief, from outside the head, about which regions are whole objects of which class.

A prior has ``loss(maps, class_token, tags)`` and ``forward(maps, class_token, boxes)``. It gets one image's
``maps`` (D, H, W) and its boxes in cell units, and returns (N, C) box scores and (C,) image scores, all in [0, 1].
If it sets ``continuation``, its loss also gets lambda. If it sets ``needs_masks``, ``forward`` also gets each
cell's coverage (N, H, W) and each mask's quality (N,).
"""

from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional

from mmwsod.ops.class_maps import box_fit, clean_maps, salience, soft_threshold, top_mean
from mmwsod.ops.masks import mask_fit, twin_share
from mmwsod.ops.tag_losses import tag_cross_entropy

_SPARSE_SHARE = 0.4
_SAMPLED_CELLS = 64


@MODELS.register_module()
class ClassMapPrior(BaseModule):
    """Boxes that outline a blob of a class map, from a linear layer on the cells that learns from tags.

    On strong features C-MIL alone settles on the most telling part of an object, such as a cat's face.
    No gradient reaches the backbone from here.

    Args:
        in_channels: The feature map's channels.
        num_classes: Without the background.
        top_cells: An image's score for a class is the mean of this many best cells.
        sparsity: The weight of a loss that calls every cell background, so that a class takes the few cells
            of its objects and not the many of their scene. It fades out by the time that lambda is 0.4, or
            classes would shrink to their most telling part.
        zoom: Above 1, the objects are known to be small, and ``sparsity`` never fades. ``ZoomStage`` sets it.
        salient_objects: Also teach that the cells most like the class token are objects, and those least
            like it background. ``PriorStage`` sets it when a class is in every image and tags teach nothing.
        dropout: Of the features, in training.
        temperature: Of the smoothing over similar cells.
        threshold: Where a cleaned map, which peaks at 1, turns from background to object.
        softness: The width of that step.
        init_cfg: ``PriorStage`` sets this to the weights that it trained.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        top_cells: int = 8,
        sparsity: float = 0.0,
        zoom: int = 1,
        salient_objects: bool = False,
        dropout: float = 0.0,
        temperature: float = 0.1,
        threshold: float = 0.4,
        softness: float = 0.1,
        init_cfg: Any = None,
    ) -> None:
        super().__init__(init_cfg)
        self.top_cells = top_cells
        self.sparsity = sparsity
        self.continuation = sparsity > 0 and zoom == 1
        self.salient_objects = salient_objects
        self.dropout = nn.Dropout(dropout)
        self.temperature = temperature
        self.threshold = threshold
        self.softness = softness
        self.classify = nn.Linear(in_channels, num_classes + 1)

    def _raw_maps(self, cells: Tensor) -> Tensor:
        return self.classify(cells).softmax(-1)[..., :-1]

    def _training_scores(self, cells: Tensor, num_classes: int) -> Tensor:
        if self.top_cells * num_classes >= len(cells):
            return top_mean(self._raw_maps(self.dropout(cells)), self.top_cells)
        with torch.no_grad():  # Only the best cells get a gradient, so only they go through the layer again.
            best = self._raw_maps(cells).topk(self.top_cells, dim=0).indices
        return self._raw_maps(self.dropout(cells[best])).diagonal(dim1=1, dim2=2).mean(0)

    def loss(
        self, maps: Tensor, class_token: Tensor | None, tags: Tensor, continuation_lambda: float = 0
    ) -> Tensor:
        cells = maps.detach().permute(1, 2, 0).flatten(0, 1).contiguous()
        loss = tag_cross_entropy(self._training_scores(cells, len(tags)), tags)
        if (weight := self.sparsity * (1 - self.continuation * continuation_lambda / _SPARSE_SHARE)) > 0:
            sampled = cells[torch.randint(len(cells), (_SAMPLED_CELLS,), device=cells.device)]
            loss = loss - weight / len(tags) * functional.log_softmax(self.classify(sampled), 1)[:, -1].mean()
        if self.salient_objects and class_token is not None:
            order = salience(cells, class_token).argsort()
            ground = self.classify(cells).softmax(1)[order, -1]
            for part, is_ground in ((ground[: len(cells) // 2 + 1], 1), (ground[-(len(cells) // 12 + 1) :], -1)):
                loss = loss + 3 / len(tags) * tag_cross_entropy(part, torch.full_like(part, is_ground))
        return loss

    @torch.no_grad()
    def class_maps(self, maps: Tensor, class_token: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each class's cleaned map (C, H, W), which peaks at 1, and its image score (C,)."""
        cells = maps.permute(1, 2, 0).flatten(0, 1).contiguous()
        raw = self._raw_maps(cells)
        clean = clean_maps(raw, cells, class_token, self.temperature)
        return clean.T.unflatten(1, maps.shape[1:]), top_mean(raw, self.top_cells)

    def forward(
        self, maps: Tensor, class_token: Tensor | None, boxes: Tensor, *masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        clean, image_scores = self.class_maps(maps, class_token)
        return self._fit(clean, maps, boxes, *masks), image_scores

    def _fit(self, clean: Tensor, maps: Tensor, boxes: Tensor, *masks: Tensor) -> Tensor:
        return box_fit(soft_threshold(clean, self.threshold, self.softness), boxes)


@MODELS.register_module()
class MaskPrior(ClassMapPrior):
    """Good masks that cover a blob of a class map and little else, and are no group of instances.

    It needs ``MaskProposals``. The arguments are ``ClassMapPrior``'s, of which ``threshold`` and ``softness``
    are for boxes only.
    """

    needs_masks = True

    def _fit(self, clean: Tensor, maps: Tensor, boxes: Tensor, *masks: Tensor) -> Tensor:
        coverage, quality = masks
        grouped = twin_share(clean, coverage, quality, maps)
        return mask_fit(clean, coverage) * quality[:, None] * (1 - 0.8 * grouped)
