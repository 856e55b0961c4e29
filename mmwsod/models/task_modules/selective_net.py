"""The small net that sorts a teacher's boxes into negative, ambiguous and positive."""

import math
from pathlib import Path

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mmwsod.errors import UserError
from mmwsod.models.weights import load_model
from mmwsod.ops.box_groups import GROUP_NAMES, NUM_CUES


@MODELS.register_module()
class SelectiveNet(nn.Module):
    """Two towers, one on a box's pooled feature and one on its score and place, joined by a classifier.

    Args:
        in_channels: Those of the teacher's neck.
        appearance_channels: The width of the first tower.
        box_channels: The width of the second.
        num_classes: If not 0, the second tower also learns an embedding of each class.
    """

    def __init__(
        self, in_channels: int, appearance_channels: int = 512, box_channels: int = 128, num_classes: int = 0
    ) -> None:
        super().__init__()
        self.appearance = nn.Linear(in_channels, appearance_channels)
        self.box = nn.Linear(NUM_CUES, box_channels)
        self.classes = nn.Parameter(torch.zeros(num_classes, box_channels))
        self.classify = nn.Linear(appearance_channels + box_channels, len(GROUP_NAMES))

    @classmethod
    def from_file(cls, path: str | Path) -> "SelectiveNet":
        weights = load_model(path)[0]
        try:
            (width, in_channels), (num_classes, box_width) = (
                weights["appearance.weight"].shape,
                weights["classes"].shape,
            )
            net = cls(in_channels, width, box_width, num_classes)
            net.load_state_dict(weights)
        except (KeyError, RuntimeError) as error:
            raise UserError(f"s4od.selective_net is {path}, which does not hold a selective net.") from error
        return net.requires_grad_(False)

    def forward(self, features: Tensor, cues: Tensor, labels: Tensor) -> Tensor:
        """The logits (N, 3) of the groups."""
        if features.shape[1] != self.appearance.in_features:
            raise UserError("s4od.selective_net was trained for another teacher, whose features differ in size.")
        box = self.box(cues) + (self.classes[labels] if len(self.classes) else 0)
        return self.classify(torch.cat([self.appearance(features.float()), box], 1).relu())

    def fit(self, inputs: tuple[Tensor, ...], groups: Tensor, epochs: int, batch_size: int, lr: float) -> None:
        """Train with AdamW on ``inputs``, the arguments of :meth:`forward`. A small set still gets 300 steps."""
        optimizer = torch.optim.AdamW(self.parameters(), lr)
        steps = max(300, epochs * math.ceil(len(groups) / batch_size))
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        for _ in range(steps):
            rows = torch.randint(len(groups), (batch_size,))
            optimizer.zero_grad()
            functional.cross_entropy(self(*(values[rows] for values in inputs)), groups[rows]).backward()
            optimizer.step()
            schedule.step()
