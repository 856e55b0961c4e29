"""PASCAL VOC annotations: a data set's folder, one of its split lists, or a folder of XML files."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.labels import BoxSet, ImageBoxes


def is_voc(path: Path) -> bool:
    if path.is_file():
        return path.suffix == ".txt" and path.absolute().parent.parent.name == "ImageSets"
    return any(path.glob("*.xml")) or any(path.glob("Annotations/*.xml"))


def read_voc(path: Path, training: bool) -> tuple[BoxSet, Path]:
    """The boxes and the folder of the images. For ``training``, a data set's folder means its training split."""
    if path.is_file():
        root, split = path.absolute().parents[2], path
    else:
        root = path.absolute().parent if path.absolute().name == "Annotations" else path
        splits = (path / "ImageSets" / "Main" / name for name in ("trainval.txt", "train.txt"))
        split = next((split for split in splits if training and split.is_file()), path)
    annotations = root / "Annotations" if (root / "Annotations").is_dir() else root
    if split.is_file():
        lines = split.read_text(encoding="utf-8-sig").splitlines()
        files = [annotations / f"{line.strip()}.xml" for line in lines if line.strip()]
    else:
        files = sorted(annotations.glob("[!.]*.xml"))

    objects = {file.stem: _read_objects(file) for file in files}
    classes = sorted({name for rows in objects.values() for name, _, _ in rows})
    labels = {name: label for label, name in enumerate(classes)}
    images = [
        ImageBoxes.from_rows(stem, [[*box, labels[name], np.nan, difficult] for name, box, difficult in rows])
        for stem, rows in objects.items()
    ]
    return BoxSet(classes, images), root / "JPEGImages" if (root / "JPEGImages").is_dir() else root


def _read_objects(file: Path) -> list[tuple[str, list[float], int]]:
    try:
        objects = []
        for item in ElementTree.parse(file).findall("object"):
            if not (name := item.findtext("name", "").strip()):
                raise ValueError("an object has no name")
            x1, y1, x2, y2 = (float(item.findtext(f"bndbox/{e}", "nan")) for e in ("xmin", "ymin", "xmax", "ymax"))
            # VOC counts pixels from 1 and includes the last one.
            objects.append((name, [x1 - 1, y1 - 1, x2, y2], int(item.findtext("difficult") or 0)))
        return objects
    except (OSError, ValueError, ElementTree.ParseError) as error:
        raise UserError(f"Cannot read the VOC annotation {file}: {error}") from error
