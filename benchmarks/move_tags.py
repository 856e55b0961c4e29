"""Writes a table of tags in which a share of the (image, tag) pairs have moved to a random absent class.

    python benchmarks/move_tags.py DATA noisy.csv [--share 0.2]

Then `mmwsod fit noisy.csv`, and score the detector beside one from DATA.
"""

import argparse
from pathlib import Path

import numpy as np

from mmwsod.formats.data import read_tags
from mmwsod.formats.files import csv_bytes, write_bytes
from mmwsod.formats.labels import ABSENT, PRESENT, UNKNOWN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--share", type=float, default=0.2)
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    clean = read_tags(arguments.data)
    noisy, pairs = clean.tags.copy(), random.permutation(np.argwhere(clean.tags == PRESENT))
    for image, label in pairs[: round(arguments.share * len(pairs))]:
        absent = np.flatnonzero((clean.tags[image] == ABSENT) & (noisy[image] == ABSENT))
        noisy[image, [label, random.choice(absent)]] = ABSENT, PRESENT
    cells = {PRESENT: 1, ABSENT: 0, UNKNOWN: ""}
    rows = ([str(path), *map(cells.get, row.tolist())] for path, row in zip(clean.paths, noisy, strict=True))
    write_bytes(arguments.out, csv_bytes(["image", *clean.classes], rows))


if __name__ == "__main__":
    main()
