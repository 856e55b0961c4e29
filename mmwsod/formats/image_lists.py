"""Images without labels: a folder, a text file of paths, or a data set whose labels are not read."""

import os
from pathlib import Path

from mmwsod.errors import UserError
from mmwsod.formats.coco import parse_coco
from mmwsod.formats.data import coco_image_root
from mmwsod.formats.files import read_json, read_text
from mmwsod.formats.image_names import ImageFolder
from mmwsod.formats.images import IMAGE_SUFFIXES, expand_images
from mmwsod.formats.voc import is_voc


def read_image_list(source: str | Path, images: str | Path | None = None) -> list[Path]:
    """The absolute paths, each once. ``images`` is their folder, when a list's names do not lead to them."""
    path = Path(os.path.abspath(source))
    if not path.is_file() or path.suffix.lower() in IMAGE_SUFFIXES:
        return expand_images([source])
    if path.suffix.lower() == ".json":
        names, root = parse_coco(read_json(path), path).names, coco_image_root(path)
    elif path.suffix.lower() == ".txt":
        names = [line.strip() for line in read_text(path).splitlines() if line.strip()]
        root = path.parents[2] / "JPEGImages" if is_voc(path) else path.parent
    else:
        raise UserError(f"{source} is not a folder of images, a .txt list of them or a COCO .json.")
    if not names:
        raise UserError(f"{source} lists no images.")
    folder = ImageFolder(Path(images or root))
    return list(dict.fromkeys(folder.require(name, source) for name in names))
