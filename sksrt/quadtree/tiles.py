"""Pieces of a large image, small enough to work on in the processor's cache."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from .._images import Images
from .forest import cells_along
from .neighbors import REACH
from .wild import blank_outside, fence_around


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

    @property
    def inner(self) -> np.ndarray:
        """The pixels of the rectangle."""
        return self.pixels[:, self.top :, self.left :][:, : self.height, : self.width]

    def widened(self, reach: int) -> "Tile":
        """Let the rectangle take in up to so much of the margin on every side."""
        top, left = max(self.top - reach, 0), max(self.left - reach, 0)
        bottom = min(self.top + self.height + reach, self.pixels.shape[1])
        right = min(self.left + self.width + reach, self.pixels.shape[2])
        return Tile(self.pixels, top, left, bottom - top, right - left)

    def window(self, cell_size: int) -> tuple[int, int, int, int, int]:
        """Describe the rectangle's cells as :func:`~.neighbors.gather` takes them."""
        rows, columns = cells_along(self.height, cell_size), cells_along(self.width, cell_size)
        return self.top, self.left, rows, columns, cell_size


def corners(height: int, width: int, side: int) -> Iterator[tuple[int, int]]:
    """Yield the top left corners of the squares that cover an image."""
    return ((y, x) for y in range(0, height, side) for x in range(0, width, side))


def largest_shape(images: Images) -> tuple[int, int]:
    """Return the greatest height and the greatest width among some images."""
    shapes = [images.shape[1:3]] if isinstance(images, np.ndarray) else [x.shape for x in images]
    return max(shape[0] for shape in shapes), max(shape[1] for shape in shapes)


def shuffled_places(images: Images, side: int) -> Iterator[tuple[int, int, int]]:
    """Yield the (image, y, x) of the squares that cover some images, in a fixed random order."""
    if isinstance(images, np.ndarray):
        shapes = np.broadcast_to(images.shape[1:3], (len(images), 2))
    else:
        shapes = np.array([image.shape[:2] for image in images])
    grids = -(-shapes // side)
    ends = grids.prod(1).cumsum()
    for index in np.random.default_rng(0).permutation(ends[-1]):
        item = int(np.searchsorted(ends, index, "right"))
        row, column = divmod(int(index - ends[item] + grids[item].prod()), int(grids[item, 1]))
        yield item, row * side, column * side


def known_tiles(
    images: Images,
    places: Iterable[tuple[int, int, int]],
    side: int,
    value_range: tuple[float, float],
    margin: int = REACH,
) -> Iterator[tuple[tuple[int, int, int], Tile]]:
    """Yield each place that has a known pixel, and its tile with NaN for wild values."""
    for item, y, x in places:
        tile = Tile.cut(images[item][None], y, x, side, margin)
        tile = tile._replace(pixels=blank_outside(tile.pixels, *fence_around(*value_range)))
        if not np.isnan(tile.inner).all():
            yield (item, y, x), tile


def sample_tiles(
    images: Images, side: int, n_pixels: int, value_range: tuple[float, float], most: int = 2048
) -> list[Tile]:
    """Choose squares that hold about ``n_pixels`` in all, the same ones every time."""
    height, width = largest_shape(images)
    wanted = min(max(n_pixels // (min(height, side) * min(width, side)), 1), most)
    found = known_tiles(images, shuffled_places(images, side), side, value_range)
    return [tile for _, tile in islice(found, wanted)]
