import gc
import subprocess
import sys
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


def test_what_was_imported_is_spared_until_exit():
    program = """
import atexit, gc
from mmwsod.memory import heavy_imports
atexit.register(lambda: print(gc.get_freeze_count()))
with heavy_imports():
    import sqlite3
print(gc.get_freeze_count())
"""
    during, at_exit = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert at_exit < 1000 < during
