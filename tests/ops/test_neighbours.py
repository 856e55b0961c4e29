import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmwsod.ops import neighbours


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 3), st.integers(1, 60))
def test_blocks_agree_with_a_loop(seed, k, rows, block):
    generator = torch.Generator().manual_seed(seed)
    queries, groups = torch.randn(4, 5, generator=generator), torch.randn(9, rows, 5, generator=generator)
    allowed = torch.rand(2, 4, 9, generator=generator) < 0.6
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "_PAIRS_PER_BLOCK", block)
        found = neighbours.nearest(queries, groups.squeeze(1), k, allowed)
        distances = neighbours.similarity_table(queries, groups, l1=True)
    torch.testing.assert_close(distances, -(queries[:, None, None] - groups).abs().sum(3).amin(2))
    assert found.indices.shape == (2, 4, min(k, 9))
    for search in range(2):
        for row, query in enumerate(queries):
            best = [max(float(query @ one) for one in group) for group in groups]
            order = sorted(allowed[search, row].nonzero()[:, 0].tolist(), key=lambda j: -best[j])[:k]
            assert found.indices[search, row, : len(order)].tolist() == order
            padded = [best[j] for j in order] + [-torch.inf] * (min(k, 9) - len(order))
            assert found.similarities[search, row].tolist() == pytest.approx(padded, abs=1e-5)
