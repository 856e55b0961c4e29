"""Matching the names that label files give to images, which may lack folders or extensions."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from mmwsod.errors import UserError
from mmwsod.formats.images import IMAGE_SUFFIXES, list_images


def _split(name: str) -> tuple[list[str], str, str]:
    """Folders (innermost first), stem and image extension."""
    *folders, last = name.replace("\\", "/").split("/")
    stem, suffix = os.path.splitext(last)
    if suffix.lower() not in IMAGE_SUFFIXES:
        stem, suffix = last, ""
    return [folder for folder in reversed(folders) if folder not in ("", ".")], stem, suffix.lower()


class NameIndex:
    """Finds which of ``names``, listed in ``source``, means the same image as another name."""

    def __init__(self, names: Iterable[str], source: str | Path) -> None:
        self.names = list(names)
        self.source = source
        self._by_stem = defaultdict(list)
        for index, name in enumerate(self.names):
            folders, stem, suffix = _split(name)
            self._by_stem[stem].append((index, folders, suffix))

    def find(self, name: str, any_folder: bool = False) -> int | None:
        """The index of the name with this stem that shares the most folders, then the extension.

        Unless ``any_folder`` is set, ``a/1.jpg`` matches ``1.jpg`` but never ``b/1.jpg``.
        """
        folders, stem, suffix = _split(name)
        fits = {}
        for index, its_folders, its_suffix in self._by_stem.get(stem, ()):
            shared = sum(takewhile(bool, map(str.__eq__, folders, its_folders)))
            nested = shared == min(len(folders), len(its_folders))
            if nested or any_folder:
                fits[index] = (shared, folders == its_folders, suffix == its_suffix)
        best = [index for index, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1:
            first, second = (self.names[index] for index in best[:2])
            raise UserError(f"{name!r} could be {first} or {second} in {self.source}. Give its folder too.")
        return best[0] if best else None


class ImageFolder:
    """Finds images by name at or below ``root``."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise UserError(f"The image folder {root} does not exist.")
        self.root = Path(os.path.abspath(root))

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(map(self.name_of, list_images(self.root)), self.root)

    def name_of(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def find(self, name: str) -> Path | None:
        if os.path.isfile(self.root / name):
            return Path(os.path.abspath(self.root / name))
        index = self._index.find(name)
        return None if index is None else self.root / self._index.names[index]

    def require(self, name: str, where: str | Path) -> Path:
        if (path := self.find(name)) is None:
            raise UserError(
                f"{where}: the image {name!r} is not in {self.root}. If the images are elsewhere, "
                "give their folder with --images (data_prefix.img in a config)."
            )
        return path
