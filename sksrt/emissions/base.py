"""What a terminal is: the families of distributions that states emit pixels from.

Each family is exponential. A pixel has a vector of statistics, zero where it is unobserved, and
its log probability is those statistics times the emission's slopes. A patch's log probability
then follows from an integral image. An emission is stored as the statistics that it expects.

Images here are float arrays of shape (n, height, width, channels).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._parallel import chunk_slices
from ..structure import Grid
from .survey import Survey

# What was possible stays possible, and stays within the range of the fast kernels.
LEAST_PROBABILITY = 1e-30
_MOST_CELLS = 4096
_VALUES_AT_ONCE = 2**20


class PartStyle(NamedTuple):
    """How the parts of a grammar over one kind of terminal are best shaped and smoothed.

    Attributes
    ----------
    tallest : float
        The ratio of a region's height to its width at which the height is halved.
    rule_prior : float
        Each rule's pseudo-count. With more, parts mix more freely.
    smoothing : float
        The share of an emission that is drawn from the overall one.
    effort : float
        The share of the estimator's usual copies and prototypes that is worth having.
    smooths_to_class : bool
        Whether states, and the wild card, are drawn towards their class's mean in their own cell
        instead of the overall emission.
    images_a_state : float
        How many distinct images it takes to support one more prototype of a region.
    shading : float
        How unevenly copies are lit.
    """

    tallest: float
    rule_prior: float
    smoothing: float
    effort: float = 1.0
    smooths_to_class: bool = False
    images_a_state: float = 0.0
    shading: float = 0.0


class Alphabet(ABC):
    """A family of terminal distributions."""

    name: ClassVar[str]
    is_density: ClassVar[bool] = True  # whether it is a distribution of the pixels themselves
    uses_brightness: ClassVar[bool] = True  # whether the images' units matter
    shares_covariance: ClassVar[bool] = False  # whether it has `features` and `whitened`
    part_style: ClassVar[PartStyle] = PartStyle(tallest=1, rule_prior=0.2, smoothing=0.005)

    n_channels: int

    @classmethod
    @abstractmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Return terminals for the surveyed images, to be summed over the cells of a grid."""

    @classmethod
    def suits(cls, survey: Survey) -> bool:
        """Tell whether ``emission="auto"`` may take this kind."""
        return True

    @classmethod
    def working_shape(cls, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the height and width at which figures of this shape are best described."""
        return shape

    @classmethod
    def cell_size(cls, shape: tuple[int, ...]) -> float:
        """Return the side, in pixels, of the smallest region worth a state of its own."""
        return max(np.sqrt(shape[0] * shape[1] / _MOST_CELLS), max(shape[:2]) / _MOST_CELLS, 1)

    @property
    def symbols(self) -> np.ndarray:
        """The pixel value that each statistic counts, or none if they do not count values."""
        return np.empty(0)

    @abstractmethod
    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Return each pixel's statistics, along the last axis."""

    def cell_statistics(self, images: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the statistics summed over the cells between grid lines."""
        rows, columns = grid
        if images.size > _VALUES_AT_ONCE and (middle := (len(rows) - 1) // 2):
            # Pixels have many statistics each, so large images go band by band.
            upper = self.cell_statistics(images[:, : rows[middle]], (rows[: middle + 1], columns))
            below = rows[middle:] - rows[middle], columns
            return np.concatenate(
                [upper, self.cell_statistics(images[:, rows[middle] :], below)], 1
            )
        statistics = self.statistics(images)
        for axis, lines in enumerate(grid, 1):
            if len(lines) <= images.shape[axis]:
                statistics = np.add.reduceat(statistics, lines[:-1], axis)
        return statistics

    def read(self, images: np.ndarray, grid: Grid) -> tuple[np.ndarray, Any]:
        """Return :meth:`cell_statistics`, and notes for :meth:`pixel_shares`.

        The notes are a named tuple of arrays, with a row for each image, or None.
        """
        return self.cell_statistics(images, grid), None

    def values_per_image(self, shape: tuple[int, ...], n_statistics: int) -> int:
        """Return about how many floats it takes to describe one image."""
        return shape[0] * shape[1] * (n_statistics if self.is_density else 4 * self.n_channels)

    def n_observations(self, shape: tuple[int, ...], grid: Grid, n_statistics: int) -> int:
        """Return how many values an image's score adds up, which EM's tolerance is a share of."""
        n_cells = (len(grid[0]) - 1) * (len(grid[1]) - 1)
        return shape[0] * shape[1] if self.is_density else n_cells * n_statistics

    def pixel_shares(
        self, images: np.ndarray, grid: Grid, slopes: np.ndarray, notes: Any
    ) -> np.ndarray:
        """Divide the cells' statistics times their ``slopes`` among the pixels."""
        return np.einsum("nyxk,nyxk->nyx", self.statistics(images), per_pixel(slopes, grid))

    @abstractmethod
    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Return the likeliest emission for each row of summed statistics."""

    def maximize(self, statistics: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Take the M-step from the emissions ``before``."""
        # A trace of the old emission keeps one that was never used, and outweighs rounding errors.
        return self.estimate(statistics + 1e-10 * before)

    def overall(self, images: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the one emission of all the images' pixels together."""
        pieces = (images[rows] for rows in chunk_slices(len(images), 8))
        totals = np.sum([self.cell_statistics(piece, grid).sum((0, 1, 2)) for piece in pieces], 0)
        return self.estimate(totals + self.estimate(0 * totals))

    @abstractmethod
    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the log probability that each statistic adds."""

    @abstractmethod
    def n_free_parameters(self, emissions: np.ndarray) -> int:
        """Count the degrees of freedom in these emissions."""

    @abstractmethod
    def embed(self, emissions: np.ndarray) -> np.ndarray:
        """Return coordinates, of about unit range, in which similar emissions lie close."""

    def n_pixels(self, statistics: np.ndarray) -> np.ndarray:
        """Return how many observed pixels each row of statistics sums."""
        return np.einsum("ek->e", statistics) / self.estimate(statistics[:1]).sum()

    def nearest(self, images: np.ndarray) -> np.ndarray:
        """Round interpolated pixels to values that can be emitted."""
        return images

    def log_base(self, images: np.ndarray) -> np.ndarray:
        """Return the part of each image's log probability that no state affects."""
        return np.zeros(len(images))

    def ground_scores(self, statistics: np.ndarray, overall: np.ndarray) -> np.ndarray:
        """Return what each image's cells score as mere ground, given the overall emission."""
        return np.einsum("nyxk,k->n", statistics, np.nan_to_num(self.slopes(overall), neginf=-1e3))

    def best_scores(self, statistics: np.ndarray) -> np.ndarray:
        """Return what each image's cells score under the emissions that suit them best."""
        cells = statistics.reshape(-1, statistics.shape[-1])
        slopes = np.nan_to_num(self.slopes(self.estimate(cells)), neginf=0)
        return np.einsum("ck,ck->c", cells, slopes).reshape(len(statistics), -1).sum(1)

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean pixel."""
        raise ValueError(f"{type(self).__name__} terminals do not describe pixel values.")

    def posterior_means(
        self,
        images: np.ndarray,
        emissions: np.ndarray,
        grid: Grid,
        cell_means: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Return each pixel's mean if unobserved. ``cell_means`` averages the emissions' values."""
        return per_pixel(cell_means(self.mean(emissions)), grid)

    def draw(self, emissions: np.ndarray, labels: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the picture that is expected, given the row of ``emissions`` at each pixel."""
        return self.mean(emissions)[labels]

    def patches(self) -> np.ndarray:
        """Return the patches that were learned, if any, as (patch, row, column, channel)."""
        return np.empty((0, 1, 1, self.n_channels))

    def sample(self, emissions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one pixel from each emission."""
        raise ValueError(f"{type(self).__name__} terminals do not describe pixel values.")

    def sample_image(
        self, emissions: np.ndarray, labels: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw one image, given the row of ``emissions`` at each pixel."""
        rows, at_once = labels.ravel(), max(_VALUES_AT_ONCE // emissions.shape[1], 1)
        pieces = (emissions[rows[some]] for some in chunk_slices(len(rows), at_once, at_once))
        pixels = np.concatenate([self.sample(piece, rng) for piece in pieces])
        return pixels.reshape(*labels.shape, -1)


def pixel_grid(shape: tuple[int, ...]) -> Grid:
    """Return the lines that make a cell of every pixel."""
    return np.arange(shape[0] + 1), np.arange(shape[1] + 1)


def per_pixel(cells: np.ndarray, grid: Grid) -> np.ndarray:
    """Repeat the value of each image's cells for every pixel in them."""
    return np.repeat(np.repeat(cells, np.diff(grid[0]), 1), np.diff(grid[1]), 2)


def normalize(counts: np.ndarray, n_groups: int = 1) -> np.ndarray:
    """Scale each of the equal groups along the last axis to sum to 1, or to be uniform if empty."""
    grouped = counts.reshape(*counts.shape[:-1], n_groups, -1)
    totals = np.einsum("...k->...", grouped)[..., None]  # sum is slow along a short axis
    if not np.all(is_used := totals > 0):
        grouped = np.where(is_used, grouped, 1.0)
        totals = np.where(is_used, totals, grouped.shape[-1])
    return (grouped / totals).reshape(counts.shape)
