"""Matching the names that label files give to images, which may lack folders or extensions."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from mmwsod.errors import UserError
from mmwsod.formats.images import IMAGE_SUFFIXES, list_images

FOLDER_JOINER = "__"  # Stands for "/" in the exports that have no folders.
_DELIMITER = re.compile("[,;|\t]")


def _split(name: str) -> tuple[list[str], str, str]:
    """Folders (innermost first), stem and image extension."""
    *folders, last = name.replace("\\", "/").split("/")
    stem, suffix = os.path.splitext(last)
    if suffix.lower() not in IMAGE_SUFFIXES:
        stem, suffix = last, ""
    return [_loose(folder) for folder in reversed(folders) if folder not in ("", ".")], stem, suffix.lower()


def _loose(part: str) -> str:
    """As the file systems of Windows and macOS compare names."""
    return unicodedata.normalize("NFC", part).casefold()


def _loose_stem(stem: str) -> str:
    """A spreadsheet drops the zeros before a number, and pandas may add one after it."""
    number = re.fullmatch(r"0*([0-9]+)(\.0)?", stem)
    return number[1] if number else _loose(stem)


def _spellings(name: str) -> Iterator[str]:
    """The name, and what a tool may have made it from."""
    yield name
    if "://" in name or name.startswith("/data/"):  # A URL. Label Studio's are of a local file, or of an upload.
        yield (name := unquote(name.partition("?d=")[2] or name.partition("?")[0]))
        if upload := re.search(r"/upload/\d+/(?:[0-9a-f]{8}-)?(.*)", name):
            yield upload[1]
    if FOLDER_JOINER in name:
        yield name.replace(FOLDER_JOINER, "/")


class NameIndex:
    """Finds which of ``names``, listed in ``source``, means the same image as another name."""

    def __init__(self, names: Iterable[str], source: str | Path) -> None:
        self.names = list(names)
        self.source = source
        self._by_stem = defaultdict(list)
        for index, name in enumerate(self.names):
            for folders, stem, suffix in map(_split, _spellings(name)):
                self._by_stem[_loose_stem(stem)].append((index, folders, stem, suffix))

    def _best(self, name: str, any_folder: bool) -> list[int]:
        for folders, stem, suffix in map(_split, _spellings(name)):
            fits: dict[int, tuple[int, ...]] = {}
            for index, its_folders, its_stem, its_suffix in self._by_stem.get(_loose_stem(stem), ()):
                shared = sum(takewhile(bool, map(str.__eq__, folders, its_folders)))
                # With its extension, a name has kept its zeros: 1.jpg is not 001.jpg.
                same = _loose(stem) == _loose(its_stem) or not (suffix and its_suffix)
                if same and (any_folder or shared == min(len(folders), len(its_folders))):
                    fits[index] = (stem == its_stem, shared, folders == its_folders, suffix == its_suffix)
            if fits:
                top = max(fits.values())
                return [index for index, fit in fits.items() if fit == top]
        return []

    def knows(self, name: str) -> bool:
        return bool(self._best(name, any_folder=True))

    def find(self, name: str, any_folder: bool = False) -> int | None:
        """The index of the name with this stem that shares the most folders, then the extension.

        Unless ``any_folder`` is set, ``a/1.jpg`` matches ``1.jpg`` but never ``b/1.jpg``.
        """
        if len(best := self._best(name, any_folder)) > 1:
            first, second = (self.names[index] for index in best[:2])
            raise UserError(
                f"{name!r} could be {first} or {second} in {self.source}. Give its folder and extension."
            )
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
        return path.as_posix().removeprefix(self.root.as_posix().rstrip("/") + "/")

    def names_image_file(self, cell: str) -> bool:
        """Whether a table's cell names an image with its extension, whether or not that image is here."""
        # A whole row, split at the wrong delimiter, might seem to.
        return bool(_split(cell)[2]) and (not _DELIMITER.search(cell) or os.path.isfile(self.root / cell))

    def names_image(self, cell: str) -> bool:
        return self.names_image_file(cell) or (not _DELIMITER.search(cell) and self._index.knows(cell))

    def find(self, name: str) -> Path | None:
        if os.path.isfile(self.root / name):
            return Path(os.path.abspath(self.root / name))
        index = self._index.find(name)
        if index is None and self._is_foreign(name):
            index = self._index.find(name, any_folder=True)
        return None if index is None else self.root / self._index.names[index]

    @cached_property
    def _folders(self) -> set[str]:
        return {folder for name in self._index.names for folder in _split(name)[0]}

    def _is_foreign(self, name: str) -> bool:
        """A whole path from another machine, whose last folder has no namesake here in which to look."""
        return bool(re.match(r"[A-Za-z]:[\\/]|[\\/]|\w+://", name)) and not self._folders & {*_split(name)[0][:1]}

    def complaint(self, name: str, where: str | Path) -> str:
        return (
            f"{where}: the image {name!r} is not in {self.root}. If the images are elsewhere, "
            "give their folder with --images (data_prefix.img in a config)."
        )

    def require(self, name: str, where: str | Path) -> Path:
        if (path := self.find(name)) is None:
            raise UserError(self.complaint(name, where))
        return path
