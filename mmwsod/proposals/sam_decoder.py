"""SAM 2's mask decoder (Ravi et al., 2024) for prompts of one point, rearranged to take a quarter of the time.

A prompt has 8 tokens and an image hundreds of cells. So every projection of the cells is folded into the tokens
instead, which gives the same result, and the cells keep one memory layout from start to end.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from mmwsod.ops.regions import cell_centres

_CONFIDENCE_TOKEN, _FIRST_MASK_TOKEN, _MASKS = 1, 3, 3


class MaskDecoder:
    """``weights`` are named as in the published files. P is prompts, N cells, T tokens and C channels."""

    def __init__(self, weights: Mapping[str, Tensor], heads: int, layers: int, dtype: torch.dtype) -> None:
        self.heads, self.layers, self.dtype = heads, layers, dtype
        self.weights = {
            name.removeprefix("mask_decoder.").removeprefix("transformer."): weight.to(dtype)
            for name, weight in weights.items()
            if name.startswith("mask_decoder.")
        }
        self.frequencies = 2 * math.pi * weights["shared_image_embedding.positional_embedding"].float()
        self.on_object = weights["prompt_encoder.point_embed.weight"][1]
        self.no_mask = weights["prompt_encoder.no_mask_embed.weight"][0].to(dtype)
        outputs = [self.weights[f"{name}.weight"] for name in ("obj_score_token", "iou_token", "mask_tokens")]
        self.output_tokens = torch.cat(outputs)
        self.padding_token = weights["prompt_encoder.not_a_point_embed.weight"].to(dtype)

    def __call__(self, levels: list[Tensor], points: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (P, 3, 4 H, 4 W) and confidences (P, 3) for ``points`` (P, 2), as shares of the sides.

        ``levels`` are the features at strides 4, 8 and 16, channels last, of each point's image or of one for all.
        """
        fine, middle, coarse = levels
        height, width = coarse.shape[1:3]
        grid = cell_centres(height, width, coarse.device)
        places = self._encode(torch.stack([grid[:, 0] / width, grid[:, 1] / height], 1)).to(self.dtype)
        point = (self._encode(points) + self.on_object).to(self.dtype)[:, None]
        prompts = torch.cat(
            [self.output_tokens.expand(len(point), -1, -1), point, self.padding_token.expand_as(point)], 1
        )
        tokens, cells = self._exchange(prompts, (coarse.flatten(1, 2) + self.no_mask), places)

        kernels = [
            self._mlp(f"output_hypernetworks_mlps.{mask + 1}", tokens[:, _FIRST_MASK_TOKEN + mask])
            for mask in range(_MASKS)
        ]
        logits = torch.stack(kernels, 1) @ self._upscale(cells, middle, fine).mT
        logits = logits.view(-1, _MASKS, height, width, 2, 2, 2, 2).permute(0, 1, 2, 4, 6, 3, 5, 7)
        confidence = self._mlp("iou_prediction_head", tokens[:, _CONFIDENCE_TOKEN])[:, 1:].float().sigmoid()
        return logits.reshape(-1, _MASKS, 4 * height, 4 * width).float(), confidence

    def _encode(self, shares: Tensor) -> Tensor:
        angles = (2 * shares - 1) @ self.frequencies
        return torch.cat([angles.sin(), angles.cos()], 1)

    def _exchange(self, prompts: Tensor, cells: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The two-way transformer."""
        tokens = prompts
        for layer in range(self.layers):
            name, placed = f"layers.{layer}.", cells + places
            if layer == 0:
                tokens = self._among_tokens(name + "self_attn", tokens, tokens)
            else:
                tokens = tokens + self._among_tokens(name + "self_attn", tokens + prompts, tokens)
            tokens = self._norm(name + "layer_norm1", tokens)
            read = self._from_cells(name + "cross_attn_token_to_image", tokens + prompts, placed, cells)
            tokens = self._norm(name + "layer_norm2", tokens + read)
            tokens = self._norm(name + "layer_norm3", tokens + self._mlp(name + "mlp", tokens))
            written = self._to_cells(name + "cross_attn_image_to_token", placed, tokens + prompts, tokens)
            cells = self._norm(name + "layer_norm4", written.add_(cells))
        read = self._from_cells("final_attn_token_to_image", tokens + prompts, cells + places, cells)
        return self._norm("layer_norm_final_attn", tokens + read), cells

    def _among_tokens(self, name: str, placed: Tensor, tokens: Tensor) -> Tensor:
        query, key, value = (
            self._by_head(f"{name}.{kind}_proj", source).transpose(1, 2)
            for kind, source in zip("qkv", (placed, placed, tokens), strict=True)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value)
        return self._linear(f"{name}.o_proj", mixed.transpose(1, 2).flatten(2))

    def _from_cells(self, name: str, tokens: Tensor, placed: Tensor, cells: Tensor) -> Tensor:
        """The keys' bias is the same for every cell, so the softmax does not feel it."""
        query = self._by_head(f"{name}.q_proj", tokens)
        probes = self._unproject(f"{name}.k_proj", query * query.shape[3] ** -0.5)
        mixed = ((probes @ placed.mT).softmax(2) @ cells).unflatten(1, (self.heads, -1))
        values = torch.einsum("phtc,hdc->pthd", mixed, self._head_weights(f"{name}.v_proj")).flatten(2)
        return self._linear(f"{name}.o_proj", values + self.weights[f"{name}.v_proj.bias"])

    def _to_cells(self, name: str, placed: Tensor, keys: Tensor, tokens: Tensor) -> Tensor:
        key = self._by_head(f"{name}.k_proj", keys)
        key = key * key.shape[3] ** -0.5
        bias = (key * self.weights[f"{name}.q_proj.bias"].view(self.heads, -1)).sum(3).mT
        scores = (self._unproject(f"{name}.q_proj", key) @ placed.mT).unflatten(1, (self.heads, -1))
        shares = (scores + bias[..., None]).softmax(2).flatten(1, 2)
        outward = self.weights[f"{name}.o_proj.weight"].unflatten(1, (self.heads, -1))
        values = torch.einsum("pthd,chd->phtc", self._by_head(f"{name}.v_proj", tokens), outward).flatten(1, 2)
        return shares.mT @ (values + self.weights[f"{name}.o_proj.bias"] / self.heads)

    def _upscale(self, cells: Tensor, middle: Tensor, fine: Tensor) -> Tensor:
        """(P, 16 N, C / 8). Each doubling is a linear layer that splits a cell in four, kept side by side."""
        images, height, width = len(middle), middle.shape[1] // 2, middle.shape[2] // 2
        middle = middle.reshape(images, height, 2, width, 2, -1).transpose(2, 3).flatten(1, 4)
        fine = fine.reshape(images, height, 2, 2, width, 2, 2, -1).permute(0, 1, 4, 2, 5, 3, 6, 7).flatten(1, 6)
        cells = self._norm("upscale_layer_norm", self._split("upscale_conv1", cells).add_(middle), eps=1e-6)
        return functional.gelu(self._split("upscale_conv2", functional.gelu(cells)).add_(fine))

    def _split(self, name: str, cells: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        quarters = functional.linear(cells, weight.permute(2, 3, 1, 0).flatten(0, 2), bias.repeat(4))
        return quarters.view(len(cells), -1, len(bias))

    def _unproject(self, name: str, by_head: Tensor) -> Tensor:
        """(P, heads T, C): vectors whose product with a cell is that of ``by_head`` with its projection."""
        return torch.einsum("pthd,hdc->phtc", by_head, self._head_weights(name)).flatten(1, 2)

    def _head_weights(self, name: str) -> Tensor:
        return self.weights[f"{name}.weight"].unflatten(0, (self.heads, -1))

    def _by_head(self, name: str, tokens: Tensor) -> Tensor:
        return self._linear(name, tokens).unflatten(2, (self.heads, -1))

    def _linear(self, name: str, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _norm(self, name: str, inputs: Tensor, eps: float = 1e-5) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(inputs, weight.shape, weight, bias, eps)

    def _mlp(self, name: str, inputs: Tensor) -> Tensor:
        hidden, layer = self._linear(f"{name}.proj_in", inputs).relu(), 0
        while f"{name}.layers.{layer}.weight" in self.weights:
            hidden, layer = self._linear(f"{name}.layers.{layer}", hidden).relu(), layer + 1
        return self._linear(f"{name}.proj_out", hidden)
