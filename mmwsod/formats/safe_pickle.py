"""Reading pickles of arrays and containers, refusing anything that could run code."""

import codecs
import pickle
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


def _load_storage(content: bytes) -> Any:
    """torch's own function for this unpickles ``content`` without any limit."""
    import io

    import torch

    if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 6):
        raise pickle.UnpicklingError("it holds torch tensors, which only torch 2.6 or later reads safely")
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def _rebuild_tensor(storage: Any, offset: int, size: Any, stride: Any, *_: Any) -> np.ndarray:
    import torch

    return torch.empty(0, dtype=storage.dtype).set_(storage).as_strided(size, stride, offset).numpy()


def read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return _Unpickler(file, encoding="latin1").load()  # latin1 reads Python 2's arrays.
        except (pickle.UnpicklingError, EOFError, ValueError) as error:
            raise UserError(f"Cannot read {path}: {error}.") from error
