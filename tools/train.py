#!/usr/bin/env python3
"""mmdet's tools/train.py with mmwsod's remedies and parts in place. The same as ``mmwsod train``."""

import sys

from mmwsod.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
