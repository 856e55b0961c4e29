"""Images and recipes to time."""

import argparse
import io
from pathlib import Path

import numpy as np
from PIL import Image

from mmwsod.apis.configs import load_config
from mmwsod.datasets.generated import generate_shapes
from mmwsod.datasets.pipelines import nested_configs
from mmwsod.formats.data import read_tags
from mmwsod.formats.files import csv_bytes
from tests.helpers import random_sam


def many_images(folder: Path, count: int, classes: int = 20, shape: tuple[int, int] = (375, 500)) -> Path:
    """A table of tags for JPEG files that all differ, made quickly from a few hundred pictures."""
    random, pictures, rows = np.random.default_rng(0), [], []
    for _ in range(min(count, 256)):
        coarse = Image.fromarray(random.integers(0, 255, (6, 8, 3), np.uint8))
        coarse.resize(shape[::-1], Image.Resampling.BICUBIC).save(content := io.BytesIO(), "JPEG")
        pictures.append(content.getvalue())
    (folder / "images").mkdir(parents=True)
    for index in range(count):
        name, picture = f"images/{index}.jpg", pictures[index % len(pictures)]
        note = b"%d" % index + bytes(index // len(pictures))  # Another size, as real photos would have.
        comment = b"\xff\xfe" + (len(note) + 2).to_bytes(2, "big") + note
        (folder / name).write_bytes(picture[:2] + comment + picture[2:])
        rows.append([name, f"class{index % classes};class{random.integers(classes)}"])
    (folder / "tags.csv").write_bytes(csv_bytes(["image", "tags"], rows))
    return folder / "tags.csv"


def tagged_images(options: argparse.Namespace, folder: Path, count: int) -> Path:
    """A table of tags: for images spread evenly over --data, or for generated ones."""
    if not options.data:
        generate_shapes(folder, num_train=count, num_test=0, size=448)
        return folder / "tags.csv"
    tags = read_tags(options.data)
    places = np.unique(np.linspace(0, len(tags.paths) - 1, count).astype(int))
    folder.mkdir(parents=True)
    rows = [[str(tags.paths[place]), ";".join(tags.classes_of(place))] for place in places]
    (folder / "tags.csv").write_bytes(csv_bytes(["image", "tags"], rows))
    return folder / "tags.csv"


def recipe(options: argparse.Namespace, folder: Path, name: str) -> str:
    """A shipped config. Without --data, its models have random weights."""
    if options.data:
        return name
    cfg = load_config(name)
    for part in nested_configs(list(cfg.values())):
        if part.get("type") == "TimmBackbone":
            part.pretrained = False
        elif part.get("type") == "MaskProposals":
            sam = folder / "sam"
            part.model_name = str(sam if sam.exists() else random_sam(sam, tiny=False))
    cfg.dump(folder / f"{name}.py")
    return str(folder / f"{name}.py")
