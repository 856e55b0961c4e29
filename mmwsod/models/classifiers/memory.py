"""The memory as a module: its state, and what it does with a batch of bags."""

import warnings
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine import dist
from torch import Tensor, nn
from torch.nn import functional

from mmwsod.ops import memory as ops
from mmwsod.ops.precision import full_precision


@MODELS.register_module()
class SelfOrganizingMemory(nn.Module):
    """Weights each bag's RoIs by how typical of its class they are. It learns without gradients.

    Its buffers are the same on every rank, and take their sizes from :meth:`prepare` or from a checkpoint.

    Args:
        in_channels: The width of an RoI's feature.
        num_classes: How many there are.
        side: That of the grid of slots. By default it follows the numbers of classes and images.
        radius: Slots within this distance of the winner move with it.
        lr: The keys' step.
        powers: Those of the d-score and the r-score in an RoI's weight. 0 leaves one out.
    """

    keys: Tensor
    counts: Tensor
    filled: Tensor

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        side: int | None = None,
        radius: int = 1,
        lr: float = 0.1,
        powers: tuple[float, float] = (1, 1),
    ) -> None:
        super().__init__()
        self.side = side
        self.radius = radius
        self.lr = lr
        self.powers = powers
        self.share: float | None = None  # MemoryHook sets it before every epoch.
        self.register_buffer("keys", torch.zeros(0, in_channels))
        self.register_buffer("counts", torch.zeros(num_classes, 0))
        self.register_buffer("filled", torch.zeros((), dtype=torch.long))

    def _resize(self, slots: int) -> None:
        self.keys = self.keys.new_zeros(slots, self.keys.shape[1])
        self.counts = self.counts.new_zeros(len(self.counts), slots)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        if f"{prefix}keys" in state_dict:
            self._resize(len(state_dict[f"{prefix}keys"]))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def prepare(self, num_images: int, bags_per_epoch: int) -> None:
        """Before training, also when it resumes."""
        if not len(self.keys):
            self._resize((self.side or ops.grid_side(len(self.counts), num_images)) ** 2)
        if len(self.keys) < 2 * len(self.counts):
            warnings.warn(
                f"The memory has only {len(self.keys)} slots for {len(self.counts)} classes.", stacklevel=2
            )
        self.steps = self.lr * ops.neighbourhood(round(len(self.keys) ** 0.5), self.radius).to(self.keys)
        self.decay = 1 - 1 / max(2, bags_per_epoch)
        self.empty_slots = torch.randperm(len(self.keys), generator=torch.Generator().manual_seed(0))[
            int(self.filled) :
        ]

    def merits(self) -> Tensor:
        """(C, L)."""
        exclusive, representative = ops.slot_scores(self.counts)
        return exclusive ** self.powers[0] * representative ** self.powers[1]

    def forward(self, rois: Tensor, areas: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Each bag's feature (B, D) and its RoIs' weights (B, S, N). In training, it then learns the bags.

        ``rois`` are (B, S, N, D): B bags of S images, each the whole image and then its proposals.
        """
        with torch.no_grad(), full_precision(rois.device):
            start = torch.zeros_like(areas)
            start[:, :, 0] = 1 / areas.shape[1]
            raw = self.merits()[labels].gather(1, ops.winners(rois.float().flatten(1, 2), self.keys))
            weights = ops.roi_weights(raw * areas.flatten(1), areas.flatten(1), start.flatten(1), self.share or 0)
        bags = (weights[..., None] * rois.flatten(1, 2)).sum(1)
        if self.training:
            self._learn(
                *(
                    torch.cat(dist.all_gather(part))
                    for part in (functional.normalize(bags.detach().float()), labels)
                )
            )
        return bags, weights.view_as(areas)

    def _learn(self, bags: Tensor, labels: Tensor) -> None:
        if len(slots := self.empty_slots[: len(bags)]):
            self.keys[slots], self.empty_slots = bags[: len(slots)], self.empty_slots[len(slots) :]
            self.filled += len(slots)
        with full_precision(bags.device):
            ops.update_memory(self.keys, self.counts, bags, labels, self.steps, self.decay)

    def tag_scores(self, rois: Tensor, areas: Tensor) -> Tensor:
        """(..., C) for images' RoIs (..., N, D)."""
        return ops.tag_scores(self.merits(), ops.winners(rois.float(), self.keys), areas)


def organise(
    memory: SelfOrganizingMemory, rois: Tensor, areas: Tensor, pairs: Tensor, seed: int = 0, **curriculum: Any
) -> list[tuple[Tensor, Tensor]]:
    """Train a memory alone, with the default schedule, on RoIs (I, N, D) that are already pooled.

    ``pairs`` (P, 2) are images and their tags. Returns each batch's bag features and labels, in order.
    """
    generator, batches = torch.Generator().manual_seed(seed), []
    memory.train().prepare(len(pairs), count := max(1, len(pairs) // 2))
    for epoch in range(12):
        memory.share = ops.kept_share(epoch, **curriculum)
        for bags in pairs[ops.draw_bags(pairs[:, 1], count, 2, generator)].split(16):
            images, labels = bags[..., 0], bags[:, 0, 1]
            batches.append((memory(rois[images].float(), areas[images], labels)[0], labels))
    return batches
