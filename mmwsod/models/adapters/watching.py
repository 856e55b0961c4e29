"""Seeing what a stock module's method is given and returns, without copying its caller."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def wrapped(module: Any, method: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """For a while, calls of the method go to ``wrapper``, with the method itself as the first argument."""
    setattr(module, method, functools.partial(wrapper, getattr(module, method)))
    try:
        yield
    finally:
        delattr(module, method)


@contextmanager
def recorded(module: Any, method: str, arguments: bool = False) -> Iterator[list[Any]]:
    """A list that gets the result of each call or, with ``arguments``, its positional arguments."""
    records = []

    def record(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = call(*args, **kwargs)
        records.append(args if arguments else result)
        return result

    with wrapped(module, method, record):
        yield records
