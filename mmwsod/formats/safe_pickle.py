"""Reading pickles of arrays and containers, refusing anything that could run code."""

import codecs
import io
import pickle
import pickletools
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from mmwsod.errors import UserError


class _Fields(dict[str, Any]):
    """Takes the place of mmengine's ``InstanceData``, keeping only its fields."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.update(state)


def _latin1_bytes(text: str, _encoding: str) -> bytes:
    return codecs.encode(text, "latin1")


_NUMPY_BUILDERS = {
    ("multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("multiarray", "scalar"): np.float64().__reduce__()[0],
    ("numeric", "_frombuffer"): np.empty(1).__reduce_ex__(5)[0],
}
_STORAGES = dict(
    Half="<f2", Float="<f4", Double="<f8", Byte="u1", Char="i1", Short="<i2", Int="<i4", Long="<i8", Bool="?"
)
_ALLOWED = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("collections", "OrderedDict"): OrderedDict,
    ("builtins", "set"): set,
    ("__builtin__", "set"): set,
    ("__builtin__", "bytes"): bytes,
    ("_codecs", "encode"): _latin1_bytes,
    ("mmengine.structures.instance_data", "InstanceData"): _Fields,
    **{
        (f"numpy.{core}.{module}", name): builder
        for (module, name), builder in _NUMPY_BUILDERS.items()
        for core in ("core", "_core")
    },
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return _rebuild_tensor
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return _load_storage
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, and only arrays and containers are allowed")
        return _ALLOWED[module, name]


def _load_storage(content: bytes) -> np.ndarray:
    """torch would unpickle ``content`` without any limit. It is five pickles, a length and then the values."""
    file = io.BytesIO(content)
    words = [str(word) for _ in range(5) for _, word, _ in pickletools.genops(file)]
    kinds = [kind for name, kind in _STORAGES.items() if f"torch {name}Storage" in words]
    if len(kinds) != 1:
        raise pickle.UnpicklingError("it holds a tensor of a type that NumPy lacks")
    return np.frombuffer(content, kinds[0], offset=file.tell() + 8)


def _rebuild_tensor(values: np.ndarray, offset: int, size: Any, stride: Any, *_: Any) -> np.ndarray:
    """NumPy refuses a view that leaves the values."""
    if values.dtype.hasobject:  # A pickle can pass any array, and such a view would be of pointers.
        raise pickle.UnpicklingError("it holds a tensor of objects")
    step = values.itemsize
    return np.ndarray(size, values.dtype, values, offset * step, [count * step for count in stride]).copy()


def read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return _Unpickler(file, encoding="latin1").load()  # latin1 reads Python 2's arrays.
        except (pickle.UnpicklingError, EOFError, ValueError) as error:
            raise UserError(f"Cannot read {path}: {error}.") from error
