"""A first-in, first-out store of recent images' boxes and tags, in which to find nearest negatives."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from mmwsod.ops.negative_mining import evidence
from mmwsod.ops.neighbours import similarity_table

_STATE = ("rows", "tags", "keys")


class FeatureBank(nn.Module):
    """Each rank has its own. Its tensors are not buffers, which mmengine would average across the ranks.

    Args:
        images: How many it holds.
        rows_per_image: How many boxes of each.
        saved: Whether checkpoints hold it. One without it loads, and leaves it empty.
    """

    def __init__(self, images: int, rows_per_image: int, saved: bool) -> None:
        super().__init__()
        self.shape = images, rows_per_image
        self.saved = saved
        self.pushed = 0
        self.state: dict[str, Tensor] = {}

    def __len__(self) -> int:
        return min(self.pushed, self.shape[0])

    def _state_for(self, features: Tensor, tags: Tensor) -> list[Tensor]:
        shapes = (*self.shape, features.shape[1]), (self.shape[0], len(tags)), self.shape[:1]
        if self.state and tuple(self.state[name].shape for name in _STATE) != shapes:
            warnings.warn("The checkpoint's bank of negatives has another size, so it starts empty.", stacklevel=2)
            self.state = {}
        if not self.state:
            kinds = zip(_STATE, shapes, (torch.float16, torch.int8, torch.int64), strict=True)
            self.state, self.pushed = {name: torch.zeros(shape, dtype=kind) for name, shape, kind in kinds}, 0
        self.state = {name: values.to(features.device) for name, values in self.state.items()}
        return [self.state[name] for name in _STATE]

    def push(self, features: Tensor, tags: Tensor, key: int = 0) -> None:
        """Keep a random few of an image's unit ``features`` (N, D). ``tags`` (C,) are above 0 where present."""
        rows, all_tags, keys = self._state_for(features, tags)
        if len(features):
            chosen = torch.randperm(max(len(features), self.shape[1]), device=features.device)[: self.shape[1]]
            place = self.pushed % self.shape[0]
            rows[place], all_tags[place], keys[place] = features[chosen % len(features)], tags.sign(), key
            self.pushed += 1

    def evidence(
        self, features: Tensor, tags: Tensor, present: Tensor, k: int, min_rows: int, key: int | None
    ) -> Tensor:
        """(K, N) for the ``present`` classes, or NaN for one with under ``min_rows`` negatives.

        With the image's ``key``, other images that have the class count too.
        """
        rows, all_tags, keys = self._state_for(features, tags)
        marks = all_tags.T[present] if key is None else all_tags.T[present] * (keys != key)
        values = evidence(similarity_table(features, rows), marks < 0, None if key is None else marks > 0, k)
        return values.masked_fill((marks < 0).sum(1, keepdim=True) * self.shape[1] < min_rows, torch.nan)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        if self.saved and self.state:
            state = self.state | dict(pushed=torch.tensor(self.pushed))
            destination.update({prefix + name: values for name, values in state.items()})

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        self.state = {name: state_dict[prefix + name].clone() for name in _STATE if prefix + name in state_dict}
        self.pushed = int(state_dict.get(f"{prefix}pushed", 0))
