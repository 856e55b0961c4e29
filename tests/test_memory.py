import gc
import weakref

import pytest

from mmwsod.memory import heavy_imports, release_freed_memory


class Cycle:
    def __init__(self):
        self.itself = self


def test_the_collector_pauses_and_comes_back_even_after_an_error():
    with pytest.raises(ImportError), heavy_imports():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled()


def test_garbage_is_still_freed_if_nothing_was_imported():
    with heavy_imports():
        garbage = weakref.ref(Cycle())
    release_freed_memory()
    assert garbage() is None
