"""The three pictures of a self-organizing memory. Scores are (C, L), with the slots row by row."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image, ImageDraw

from mmwsod.formats.files import atomic_path
from mmwsod.visualization.boxes import class_colour
from mmwsod.visualization.sheets import SIDE, Tile, save_sheet, tile_picture

_GREY = (200, 200, 200)
_CELL, _MAX_BAR_CHARTS = 56, 36


def pie(shares: np.ndarray, size: int) -> Image.Image:
    """One slot's d-scores: its three largest classes, and the rest in grey. An empty slot is hollow."""
    image = Image.new("RGB", (3 * size, 3 * size), "white")
    canvas, bounds, start = ImageDraw.Draw(image), (6, 6, 3 * size - 6, 3 * size - 6), 0.0
    canvas.ellipse(bounds, fill=_GREY if shares.any() else None, outline=_GREY, width=4)
    for label in np.argsort(-shares)[: min(3, np.count_nonzero(shares))]:
        canvas.pieslice(bounds, start, start := start + 360 * shares[label], fill=class_colour(label))
    return image.reduce(3)


def save_pies(path: Path, d_scores: np.ndarray, classes: Sequence[str]) -> None:
    side = math.isqrt(d_scores.shape[1])
    pies = np.array([pie(shares, _CELL) for shares in d_scores.T]).reshape(side, side, _CELL, _CELL, 3)
    figure = Figure((8, 6), layout="constrained")
    axes = figure.add_subplot(title="Whose each slot is (d-scores)")
    axes.imshow(pies.swapaxes(1, 2).reshape(side * _CELL, side * _CELL, 3))
    axes.set_axis_off()
    owners = np.unique(d_scores.argmax(0)[d_scores.any(0)])[:30]
    patches = [Patch(color=np.array(class_colour(label)) / 255) for label in owners]
    for text in figure.legend(
        patches, [f" {classes[label]}" for label in owners], loc="outside right"
    ).get_texts():
        text.set_parse_math(False)
    _save(figure, path)


def save_bars(path: Path, r_scores: np.ndarray, classes: Sequence[str]) -> None:
    """A chart for each of the first classes, with a bar at each slot's place, all on one scale."""
    side, shown = math.isqrt(r_scores.shape[1]), min(len(classes), _MAX_BAR_CHARTS)
    columns, (rows, across) = math.ceil(math.sqrt(shown)), np.divmod(np.arange(side**2), side)
    figure = Figure((2.2 * columns, 2.3 * math.ceil(shown / columns) + 0.4), layout="constrained")
    figure.suptitle("Where each class lives (r-scores)")
    for label in range(shown):
        axes = figure.add_subplot(math.ceil(shown / columns), columns, label + 1, xticks=[], yticks=[])
        heights, floors = 0.9 * r_scores[label] / max(r_scores.max(), 1e-9), side - 1 - rows
        used = heights > 0.005
        axes.bar(
            across[used],
            heights[used],
            bottom=floors[used],
            color=np.array(class_colour(label)) / 255,
            edgecolor="black",
            linewidth=0.3,
        )
        axes.hlines(floors, across - 0.4, across + 0.4, "lightgrey", linewidth=0.6)
        axes.set(xlim=(-0.6, side - 0.4), ylim=(-0.1, side))
        axes.set_title(classes[label], parse_math=False)
    _save(figure, path)


def save_slots(
    path: Path, slots: dict[int, list[Tile]], d_scores: np.ndarray, r_scores: np.ndarray, classes: Sequence[str]
) -> None:
    """A row for each slot: its pie, and its nearest RoIs."""
    pictures = []
    for slot, tiles in slots.items():
        label = int(d_scores[:, slot].argmax())
        about = f"Slot {slot}: {classes[label]}\nd {d_scores[label, slot]:.2f}, r {r_scores[label, slot]:.2f}"
        pictures += [
            (pie(d_scores[:, slot], SIDE), about),
            *((tile_picture(tile), tile.caption) for tile in tiles),
        ]
    save_sheet(path, pictures, len(pictures) // len(slots))


def _save(figure: Figure, path: Path) -> None:
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=110)
