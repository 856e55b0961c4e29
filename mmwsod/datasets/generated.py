"""A small generated data set of coloured shapes, for the demo and for tests."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from mmwsod.formats.coco import write_boxes
from mmwsod.formats.files import write_text
from mmwsod.formats.labels import BoxSet, ImageBoxes

# Each class's colour, and its outline as the distances of evenly spread corners from the centre.
_SHAPES = {
    "ball": ((215, 50, 45), [1.0] * 40),
    "star": ((245, 205, 40), [1.0, 0.5] * 5),
    "tile": ((45, 95, 215), [1.0] * 4),
}


def generate_shapes(folder: Path, num_train: int, num_test: int, size: int = 224) -> None:
    """Write ``train/``, ``test/``, the training images' ``tags.csv`` and all boxes as ``truth.json``."""
    random = np.random.default_rng(0)
    classes, truth, table = list(_SHAPES), [], ["image,tags"]
    for index in range(num_train + num_test):
        name = f"{'train' if index < num_train else 'test'}/shapes-{index:03}.jpg"
        labels = sorted({index % len(classes), int(random.integers(len(classes)))})
        image, rows = _draw_scene(random, labels, size)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, quality=92)
        truth.append(ImageBoxes.from_rows(name, rows, (size, size)))
        if index < num_train:
            table.append(f"{name},{';'.join(classes[label] for label in labels)}")
    write_text(folder / "tags.csv", "\n".join(table) + "\n")
    write_boxes(folder / "truth.json", BoxSet(classes, truth))


def _draw_scene(
    random: np.random.Generator, labels: list[int], size: int
) -> tuple[Image.Image, list[list[float]]]:
    ground = random.integers(90, 160, (5, 5, 1)) + random.integers(-15, 15, (5, 5, 3))
    image = Image.fromarray(ground.astype(np.uint8)).resize((size, size), Image.Resampling.BICUBIC)
    rows = []
    for label, quarter in zip(labels, random.permutation(4), strict=False):
        colour, outline = list(_SHAPES.values())[label]
        radius = size * random.uniform(0.15, 0.24)
        centre = np.array(divmod(quarter, 2)) * size / 2 + random.uniform(radius, size / 2 - radius, 2)
        angles = random.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, len(outline), endpoint=False)
        corners = centre + radius * np.array(outline)[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
        shade = np.clip(colour + random.integers(-25, 25, 3), 0, 255)
        ImageDraw.Draw(image).polygon(corners.ravel().tolist(), fill=tuple(shade.tolist()))
        rows.append([*corners.min(0), *corners.max(0), label, np.nan, 0])
    return image, rows
