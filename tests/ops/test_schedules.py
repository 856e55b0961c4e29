import pytest

from mmwsod.ops.schedules import SCHEDULES


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("linear", [0, 0.05, 0.25, 0.5, 0.75, 1]),
        ("piecewise", [0, 0.2, 0.4, 0.6, 0.8, 1]),
        ("sigmoid", [0.000045, 0.000123, 0.006693, 0.5, 0.993307, 0.999955]),
        ("exp", [0.006738, 0.008652, 0.023518, 0.082085, 0.286505, 1]),
        ("log", [0, 0.607141, 0.817824, 0.908879, 0.962176, 1]),
        ("constant", [1] * 6),
    ],
)
def test_values(name, expected):
    values = [SCHEDULES[name](progress) for progress in (0.0, 0.05, 0.25, 0.5, 0.75, 1.0)]
    assert values == pytest.approx(expected, abs=1e-6)
    assert all(type(value) is float for value in values)
