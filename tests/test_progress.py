import subprocess
import sys

_PROGRAM = """
import multiprocessing
from mmwsod.progress import progress_bar

with progress_bar("features", 3) as bar:
    bar.update(3)
print(multiprocessing.get_start_method(allow_none=True))
"""


def test_a_bar_leaves_the_way_of_starting_processes_open():
    done = subprocess.run([sys.executable, "-c", _PROGRAM], capture_output=True, text=True, check=True)
    assert done.stdout == "None\n"
    assert "3/3" in done.stderr
