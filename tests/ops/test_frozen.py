import pytest
import torch
from torch.nn import functional

from mmwsod.ops import frozen


@pytest.mark.parametrize("tokens", [5, 600])
def test_attention_in_blocks_is_torchs_own(tokens):
    query, key, value = torch.randn(3, 2, 3, tokens, 4)
    expected = functional.scaled_dot_product_attention(query, key, value)
    torch.testing.assert_close(frozen.attention_in_blocks(query, key, value), expected)


def test_attention_with_a_mask_or_a_scale_keeps_them(monkeypatch, float32_only):
    monkeypatch.setattr(frozen, "_fused_attention_pays", lambda device: False)
    inputs = torch.randn(3, 1, 2, 6, 4)
    for options in (dict(attn_mask=torch.randn(6, 6)), dict(is_causal=True), dict(scale=2.0), {}):
        with frozen.frozen_pass(torch.device("cpu")):
            found = functional.scaled_dot_product_attention(*inputs, **options)
        torch.testing.assert_close(found, functional.scaled_dot_product_attention(*inputs, **options))
