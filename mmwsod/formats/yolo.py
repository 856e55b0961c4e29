"""YOLO data sets: a ``data.yaml``, the folder that holds it, or one split's folder below that."""

import os
from pathlib import Path

import numpy as np
import yaml

from mmwsod.errors import UserError
from mmwsod.formats.files import read_text
from mmwsod.formats.images import image_shape, list_images
from mmwsod.formats.labels import BoxSet, ImageBoxes

_DESCRIPTIONS = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt")


def find_description(path: Path) -> Path | None:
    """The file that names the classes, if ``path`` is a YOLO data set."""
    path = Path(os.path.abspath(path))
    if path.is_file():
        return path if path.suffix.lower() in (".yaml", ".yml") else None
    folders = [path]
    if (path / "labels").is_dir() or "images" in (path.name, path.parent.name):
        folders += path.parents[:2]
    candidates = (folder / name for folder in folders for name in _DESCRIPTIONS)
    return next((file for file in candidates if file.is_file() and _describes_yolo(file)), None)


def _describes_yolo(file: Path) -> bool:
    return file.suffix != ".txt" or (file.parent / "labels").is_dir()


def read_yolo(path: Path, description: Path, training: bool) -> tuple[BoxSet, Path]:
    """The boxes and the folder of the images. For ``training``, a whole data set means its ``train`` split."""
    root, path = description.parent, Path(os.path.abspath(path))
    classes, train = _read_description(description)
    if path not in (root, description):
        files = list_images(path)
    elif training and train:
        files = [file for entry in train for file in _split_images(entry, description)]
    else:
        files = list_images(root)
    files = [file for file in files if "images" in file.parts or file.with_suffix(".txt").is_file()]
    if not files and any((root / "labels").glob("**/*.txt")):
        raise UserError(f"{root} has YOLO labels but no images, without whose sizes they cannot be read.")
    images = [_read_image(file, root, len(classes)) for file in files]
    return BoxSet(classes, images), root


def _read_description(description: Path) -> tuple[list[str], list[str]]:
    text = read_text(description)
    if description.suffix == ".txt":
        return [line.strip() for line in text.splitlines() if line.strip()], []
    try:
        # BaseLoader keeps a class called "no" or "007" as text.
        content = yaml.load(text, yaml.BaseLoader)
        names, train = content["names"], content.get("train") or []
        if isinstance(names, dict):
            names = [names[str(label)] for label in range(len(names))]
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise UserError(f"{description} does not list the classes under 'names': {error}") from error
    entries = [train] if isinstance(train, str) else train
    return names, [os.path.join(content.get("path", ""), entry) for entry in entries]


def _nearby(entry: str, description: Path) -> Path:
    """These files often hold paths from their author's machine, so try each ending of the path here."""
    parts = [part for part in entry.replace("\\", "/").split("/") if part]
    endings = (description.parent.joinpath(*parts[start:]) for start in range(len(parts)))
    for candidate in (*(ending for ending in endings if ".." not in ending.parts), description.parent / entry):
        if candidate.exists():
            return Path(os.path.abspath(candidate))
    raise UserError(f"{description}: cannot find {entry!r}, nor any ending of it beside this file.")


def _split_images(entry: str, description: Path) -> list[Path]:
    split = _nearby(entry, description)
    if split.is_dir():
        return list_images(split)
    lines = read_text(split).splitlines()
    return [_nearby(line.strip(), description) for line in lines if line.strip()]


def _read_image(image: Path, root: Path, num_classes: int) -> ImageBoxes:
    before, found, after = image.as_posix().rpartition("/images/")
    beside = image.with_suffix(".txt")
    file = Path(before, "labels", after).with_suffix(".txt") if found and not beside.is_file() else beside
    try:
        height, width = image_shape(image)
    except UserError:  # It is named and skipped when its pixels are wanted.
        height = width = 0
    rows = []
    # By YOLO's convention an image with no label file has no objects.
    lines = read_text(file).splitlines() if file.is_file() else []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            label, *values = map(float, line.split())
            if label not in range(num_classes):
                raise ValueError(f"class {label:g} is not one of the {num_classes} named")
            rows.append([*_corners(np.array(values)) * [width, height, width, height], label, np.nan, 0])
        except ValueError as error:
            raise UserError(f"{file}, line {number}: {error}.") from error
    return ImageBoxes.from_rows(Path(os.path.relpath(image, root)).as_posix(), rows, (height, width))


def _corners(values: np.ndarray) -> np.ndarray:
    if len(values) == 0:
        return np.full(4, np.nan)
    if len(values) in (4, 5):  # Centre and size, perhaps with a confidence.
        return np.concatenate([values[:2] - values[2:4] / 2, values[:2] + values[2:4] / 2])
    if len(values) < 6 or len(values) % 2:
        raise ValueError("expected a class, then a box or a polygon")
    points = values.reshape(-1, 2)
    return np.concatenate([points.min(0), points.max(0)])


def yolo_files(found: BoxSet) -> dict[str, bytes]:
    """The images' names must have no folders, and differ in their stems."""
    description = dict(train="images", val="images", nc=len(found.classes), names=found.classes)
    files = {"data.yaml": yaml.safe_dump(description, allow_unicode=True, sort_keys=False).encode()}
    for image in found.images:
        shares = image.boxes / np.tile(image.size()[::-1], 2)
        rows = np.hstack([(shares[:, :2] + shares[:, 2:]) / 2, shares[:, 2:] - shares[:, :2]])
        lines = (
            f"{label} {' '.join(f'{value:.6f}' for value in row)}\n"
            for label, row in zip(image.labels, rows, strict=True)
        )
        files[f"labels/{Path(image.name).stem}.txt"] = "".join(lines).encode()
    return files
