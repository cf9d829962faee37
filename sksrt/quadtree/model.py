"""The prior over trees and leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .forest import Forest, cells_along, forest_of
from .normal_gamma import LeafPrior

LARGEST_CELL = 4
_CELLS_AT_ONCE = 2**12
N_LEVELS = 32  # more than any image has


@dataclass(frozen=True)
class Model:
    """Everything that the quadtree model knows before it sees an image.

    Levels count up from cells of ``cell_size`` pixels a side. A larger smallest block is a split
    probability of zero at the levels up to its own.
    """

    priors: tuple[LeafPrior, ...]  # one for each channel
    split_probs: np.ndarray  # by level
    min_block_size: int
    offset: float  # subtracted from every pixel, which keeps sums of squares well conditioned
    value_range: tuple[float, float]  # of the training images, without their wild values
    rounding_variance: float  # of the training images' grey levels
    largest_shape: tuple[int, int]  # of a training image

    @property
    def cell_size(self) -> int:
        """The side of the blocks at level 0."""
        return min(self.min_block_size, LARGEST_CELL)

    def n_levels(self, height: int, width: int) -> int:
        """Count the levels of an image's tree."""
        return (cells_along(max(height, width), self.cell_size) - 1).bit_length() + 1

    def splitting_levels(self, n_levels: int) -> range:
        """Return the levels at which a tree's blocks can split, from its root down."""
        return range(n_levels - 1, (self.min_block_size // self.cell_size).bit_length() - 1, -1)

    def forest(self, n_images: int, height: int, width: int, n_levels: int | None = None) -> Forest:
        """Return the blocks of a batch of images."""
        rows, columns = cells_along(height, self.cell_size), cells_along(width, self.cell_size)
        return forest_of(n_images, rows, columns, n_levels or self.n_levels(height, width))

    def images_at_once(self, height: int, width: int) -> int:
        """Return how many images make a piece of work that stays in the processor's cache."""
        rows, columns = cells_along(height, self.cell_size), cells_along(width, self.cell_size)
        return max(_CELLS_AT_ONCE // (rows * columns * self.bulk**2), 1)

    @property
    def bulk(self) -> int:
        """How many times shorter the side of a piece of work must be, for its many channels."""
        return bulk_of(len(self.priors))

    def centre(self, images: np.ndarray) -> np.ndarray:
        """Return pixels as the kernels read them."""
        return np.subtract(images, self.offset, dtype=np.float64, order="C", subok=False)

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "Model":
        """Undo :func:`dataclasses.asdict`."""
        priors = tuple(LeafPrior(**writable(prior)) for prior in state["priors"])
        return cls(**{**writable(state), "priors": priors})


def bulk_of(n_channels: int) -> int:
    """Return 1 for up to 4 channels, 2 for up to 16, and 4 for more."""
    return 1 if n_channels <= 4 else 2 if n_channels <= 16 else 4


def writable(fields: dict[str, Any]) -> dict[str, Any]:
    """Copy the arrays, since read-only ones would compile every kernel a second time."""
    return {
        name: np.array(value) if isinstance(value, np.ndarray) else value
        for name, value in fields.items()
    }
