"""C-MIL's continuation schedules: lambda as a function of the share of training that is done."""

import math
from collections.abc import Callable

SCHEDULES: dict[str, Callable[[float], float]] = {
    "linear": lambda progress: progress,
    "piecewise": lambda progress: math.ceil(5 * progress) / 5,
    "sigmoid": lambda progress: 1 / (1 + math.exp(10 - 20 * progress)),
    "exp": lambda progress: math.exp(5 * (progress - 1)),
    "log": lambda progress: math.log1p(2000 * progress) / math.log1p(2000),
    "constant": lambda progress: 1.0,  # Plain MIL.
}
