"""Cutting a batch of images into equal tiles, and joining the tiles' feature maps."""

from torch import Tensor


def tile_count(size: int, longest: int) -> int:
    """The fewest equal parts of ``size`` that are at most ``longest``."""
    return next(count for count in range(1, size + 1) if size % count == 0 and size <= count * longest)


def split_tiles(images: Tensor, rows: int, columns: int) -> Tensor:
    """(B, D, H, W) to (B rows columns, D, H / rows, W / columns)."""
    return images.unflatten(3, (columns, -1)).unflatten(2, (rows, -1)).permute(0, 2, 4, 1, 3, 5).flatten(0, 2)


def join_tiles(tiles: Tensor, rows: int, columns: int) -> Tensor:
    """The inverse of :func:`split_tiles`."""
    return tiles.unflatten(0, (-1, rows, columns)).permute(0, 3, 1, 4, 2, 5).flatten(4, 5).flatten(2, 3)
