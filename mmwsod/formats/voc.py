"""PASCAL VOC annotations: a data set's folder, one of its split lists, or a folder of XML files."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from mmwsod.errors import UserError
from mmwsod.formats.files import read_text, xml_bytes
from mmwsod.formats.labels import BoxSet, ImageBoxes, named_boxes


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
        lines = read_text(split).splitlines()
        files = [annotations / f"{line.strip()}.xml" for line in lines if line.strip()]
    else:
        files = sorted(annotations.glob("[!.]*.xml"))

    found = named_boxes({file.stem: _read_objects(file) for file in files})
    return found, root / "JPEGImages" if (root / "JPEGImages").is_dir() else root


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


def voc_files(found: BoxSet) -> dict[str, bytes]:
    """The images' names must have no folders, and differ in their stems."""
    files = {
        f"Annotations/{Path(image.name).stem}.xml": _annotation(image, found.classes) for image in found.images
    }
    files["dataset_meta.json"] = json.dumps(dict(labels=found.classes)).encode()  # Or Datumaro expects VOC's own.
    return files | {
        "ImageSets/Main/trainval.txt": os.fsencode("".join(f"{Path(name).stem}\n" for name in found.names))
    }


def _annotation(image: ImageBoxes, classes: list[str]) -> bytes:
    def add(parent: ElementTree.Element, **texts: object) -> ElementTree.Element:
        for tag, text in texts.items():
            ElementTree.SubElement(parent, tag).text = str(text)
        return parent

    root, (height, width) = (
        add(ElementTree.Element("annotation"), folder="JPEGImages", filename=image.name),
        image.size(),
    )
    add(ElementTree.SubElement(root, "size"), width=width, height=height, depth=3)
    # Every pixel that a box touches, which is within a pixel whether or not a reader knows VOC's count from 1.
    boxes = np.hstack([np.floor(image.boxes[:, :2]), np.ceil(image.boxes[:, 2:])]).astype(int)
    for (x1, y1, x2, y2), label, ignored in zip(boxes, image.labels, image.ignored, strict=True):
        item = add(
            ElementTree.SubElement(root, "object"),
            name=classes[label],
            pose="Unspecified",
            truncated=0,
            difficult=int(ignored),
        )
        add(
            ElementTree.SubElement(item, "bndbox"),
            xmin=x1 + 1,
            ymin=y1 + 1,
            xmax=max(x2, x1 + 1),
            ymax=max(y2, y1 + 1),
        )
    return xml_bytes(root)
