"""Pieces of a large image, small enough to work on in the processor's cache."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .forest import cells_along
from .neighbors import REACH


class Tile(NamedTuple):
    """A view of some images: a rectangle of interest, and a margin wherever they have one."""

    pixels: np.ndarray
    top: int  # of the rectangle within ``pixels``
    left: int
    height: int
    width: int

    @classmethod
    def cut(cls, images: np.ndarray, y: int, x: int, side: int, margin: int = REACH) -> "Tile":
        """Take the square at (y, x), or as much of it as the images have."""
        top, left = min(y, margin), min(x, margin)
        pixels = images[:, y - top : y + side + margin, x - left : x + side + margin]
        height, width = min(side, images.shape[1] - y), min(side, images.shape[2] - x)
        return cls(pixels, top, left, height, width)

    def window(self, cell_size: int) -> tuple[int, int, int, int, int]:
        """Describe the rectangle's cells as :func:`~.neighbors.gather` takes them."""
        rows, columns = cells_along(self.height, cell_size), cells_along(self.width, cell_size)
        return self.top, self.left, rows, columns, cell_size


def corners(height: int, width: int, side: int) -> Iterator[tuple[int, int]]:
    """Yield the top left corners of the squares that cover an image."""
    return ((y, x) for y in range(0, height, side) for x in range(0, width, side))


def sample_tiles(images: np.ndarray, side: int, n_pixels: int, most: int = 2048) -> list[Tile]:
    """Choose squares that hold about ``n_pixels`` in all, the same ones every time."""
    n_images, height, width, _ = images.shape
    grid = n_images, cells_along(height, side), cells_along(width, side)
    n_tiles = int(np.prod(grid))
    wanted = min(max(n_pixels // (min(height, side) * min(width, side)), 1), most, n_tiles)
    chosen = np.sort(np.random.default_rng(0).choice(n_tiles, wanted, replace=False))
    places = np.transpose(np.unravel_index(chosen, grid)).tolist()
    return [Tile.cut(images[item : item + 1], y * side, x * side, side) for item, y, x in places]
