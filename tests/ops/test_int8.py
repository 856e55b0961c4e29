import pytest
import torch
from torch.nn import functional

from mmwsod.ops.int8 import Int8Layers, has_int8, int8_linear

pytestmark = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="needs an x86 CPU and a recent torch")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("biased", [False, True])
def test_every_row_is_close_despite_huge_rows_and_channels(seed, biased):
    torch.manual_seed(seed)
    inputs, weight, bias = torch.randn(2, 9, 256), torch.randn(40, 256), torch.randn(40) if biased else None
    inputs[0, 0] *= 1000
    inputs[..., 7] *= 100
    inputs[1, 8] = 0
    found, exact = int8_linear(inputs, weight, bias), functional.linear(inputs, weight, bias)
    errors, sizes = (found - exact).norm(dim=2), exact.norm(dim=2)
    assert (errors <= 0.035 * sizes).all()


def test_the_largest_products_do_not_overflow():
    inputs, weight = torch.eye(16)[:1].repeat(3, 4), torch.eye(16)[:1].repeat(2, 4)  # All equal, once mixed.
    torch.testing.assert_close(int8_linear(inputs, weight), torch.full((3, 2), 4.0))


def test_only_layers_that_divide_into_groups_are_replaced():
    wide, odd, inputs = torch.nn.Linear(32, 5), torch.nn.Linear(5, 3), torch.randn(4, 32)
    with torch.no_grad():
        with Int8Layers():
            found = odd(wide(inputs))
        assert torch.equal(found, odd(int8_linear(inputs, wide.weight, wide.bias)))
        assert not torch.equal(found, odd(wide(inputs)))
