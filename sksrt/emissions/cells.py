"""Terminals that emit a whole cell of grey levels at once, from a dictionary of tiles.

A cell's statistics are its log probability under each tile, and an emission picks one of them. The
grammar's rules then say which tiles are likely where.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._state import saved_as
from ..structure import Grid
from .base import Alphabet, normalize
from .grey import Grey
from .survey import Survey
from .tiles import SIDE, Tiles, into_cells, out_of_cells

_N_BINS, _EVENNESS = 56, 0.3
_FEWEST_TILES, _MOST_TILES = 32, 256
_MOST_STATISTICS = 2**19  # of one image
_FEWEST_STEPS, _MOST_STEPS = 30, 150
_CELLS_AT_ONCE = 128  # their tables stay in the cache


@saved_as("cells")
@dataclass(eq=False)
class Cells(Alphabet):
    """Grey levels, modelled jointly within cells of 4×4 pixels, and across channels.

    Attributes
    ----------
    levels : Grey
        The bins, and each level's probability within its bin.
    shape : (int, int)
        The images' height and width. Cells at the far edges may be cut short.
    """

    name = Grey.name

    levels: Grey
    tiles: Tiles
    shape: tuple[int, ...]

    @classmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Learn from the survey's own images."""
        return cls.learn(survey, survey.probe, np.ones(len(survey.probe)), np.random.default_rng(0))

    @classmethod
    def learn(
        cls, survey: Survey, images: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """Learn tiles from cells at every offset. More pixels support more tiles."""
        levels, n_pixels = Grey.binned(survey, _N_BINS, _EVENNESS), images[..., 0].size
        bins = _padded(levels.bins_of(images), levels.n_bins)
        windows = sliding_window_view(bins, (SIDE, SIDE), (1, 2))

        def draw(n: int) -> np.ndarray:
            corners = rng.integers(bins.shape[1:3], size=(n, 2))
            # Half lie on the grid, where the ground and the borders fall as they will in use.
            on_grid = rng.random((n, 1)) < 0.5
            y, x = np.minimum(
                corners - on_grid * corners % SIDE, np.subtract(bins.shape[1:3], SIDE)
            ).T
            image = rng.choice(len(bins), n, p=normalize(weights))
            return into_cells(np.moveaxis(windows[image, y, x], 1, 3))

        n_tiles = min(40 + np.sqrt(n_pixels) / 7, _MOST_STATISTICS * SIDE**2 / bins[0, ..., 0].size)
        n_tiles = int(np.clip(n_tiles, _FEWEST_TILES, _MOST_TILES))
        n_steps = int(np.clip(np.sqrt(n_pixels) / 9, _FEWEST_STEPS, _MOST_STEPS))
        fullness = np.bincount(bins.ravel(), minlength=levels.n_bins + 1)[:-1]
        is_apart = fullness > 6 * np.median(fullness)
        return cls(levels, Tiles.learn(draw, is_apart, n_tiles, n_steps, rng), images.shape[1:3])

    @property
    def n_channels(self) -> int:  # type: ignore[override]
        """The number of values in a pixel."""
        return self.levels.n_channels

    @property
    def grid(self) -> Grid:
        """The lines between the cells."""
        rows, columns = (np.append(np.arange(0, n, SIDE), n) for n in self.shape)
        return rows, columns

    @property
    def n_tiles(self) -> int:
        """The size of the dictionary."""
        return len(self.tiles.shares)

    def _cut(self, images: np.ndarray) -> np.ndarray:
        bins = _padded(self.levels.bins_of(images), self.levels.n_bins)
        squares = bins.reshape(len(bins), -1, SIDE, bins.shape[2] // SIDE, SIDE, bins.shape[3])
        return into_cells(squares.swapaxes(2, 3).reshape(-1, SIDE, SIDE, bins.shape[3]))

    def _joined(self, cells: np.ndarray) -> np.ndarray:
        """Undo :meth:`_cut`, for any values of the pixels."""
        n_rows, n_columns = (len(lines) - 1 for lines in self.grid)
        squares = out_of_cells(cells).reshape(
            -1, n_rows, n_columns, SIDE, SIDE, cells[0, 0, 0].size
        )
        images = squares.swapaxes(2, 3).reshape(len(squares), n_rows * SIDE, n_columns * SIDE, -1)
        return images[:, : self.shape[0], : self.shape[1]]

    def cell_statistics(self, images: np.ndarray, grid: Grid) -> np.ndarray:
        """Return each cell's log probability under each tile."""
        found = [self.tiles.exact.log_likelihoods(some) for some in _pieces(self._cut(images))]
        return np.concatenate(found).reshape(len(images), len(grid[0]) - 1, -1, self.n_tiles)

    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Give each cell's statistics to its first pixel."""
        statistics = np.zeros((*images.shape[:3], self.n_tiles))
        statistics[:, ::SIDE, ::SIDE] = self.cell_statistics(images, self.grid)
        return statistics

    def values_per_image(self, shape: tuple[int, ...], n_statistics: int) -> int:
        """Count the cells' statistics."""
        return (len(self.grid[0]) - 1) * (len(self.grid[1]) - 1) * n_statistics

    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Pick the likeliest tile."""
        return np.eye(self.n_tiles)[statistics.argmax(-1)]

    def maximize(self, statistics: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Keep each state's tile. The rules that lead to it are what EM fits."""
        return before

    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the emissions, which pick a statistic."""
        return emissions

    def n_free_parameters(self, emissions: np.ndarray) -> int:
        """Count the tables of the dictionary, which all cells share."""
        return sum(t.size - t[..., 0, :].size for t in (self.tiles.bins, self.tiles.quarters))

    def embed(self, emissions: np.ndarray) -> np.ndarray:
        """Return the mean bin of each corner, and how rough the cell is."""
        ranks = np.linspace(0, 1, self.levels.n_bins)
        # A quarter's spread about its own mean, which noise and edges both add to.
        squares, means = ((ranks**power @ self.tiles.bins).mean(0) for power in (2, 1))
        spread = np.mean(squares - means**2, 0) @ self.tiles.quarters
        corners = self._expected(ranks).mean(2).reshape(self.n_tiles, -1)
        return emissions @ np.column_stack([corners, 3 * np.sqrt(np.abs(spread.mean(0)))]) / 2

    def _expected(self, values: np.ndarray) -> np.ndarray:
        """Return each tile's mean of a value of the bins, as (tile, corner, pixel, channel)."""
        tiles = self.tiles.exact
        return np.einsum("pcq,kqt->tkpc", values @ tiles.bins, tiles.quarters, optimize=True)

    def log_base(self, images: np.ndarray) -> np.ndarray:
        """Return the log probability of the levels given their bins."""
        return self.levels.log_base(images)

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean pixel."""
        return emissions @ self._expected(self.levels.centres).mean((1, 2))

    def draw(self, emissions: np.ndarray, labels: np.ndarray, grid: Grid) -> np.ndarray:
        """Lay the tiles' mean pictures."""
        return self._joined(self._expected(self.levels.centres)[_tiles_at(emissions, labels)])[0]

    def posterior_means(
        self,
        images: np.ndarray,
        emissions: np.ndarray,
        grid: Grid,
        cell_means: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Go on from the posterior of each cell's tile, down to its pixels."""
        posterior = cell_means(emissions).reshape(-1, self.n_tiles)
        pieces = zip(_pieces(self._cut(images)), _pieces(posterior), strict=True)
        found = [self.tiles.exact.means(*piece, self.levels.centres) for piece in pieces]
        return self._joined(np.concatenate(found))

    def sample_image(
        self, emissions: np.ndarray, labels: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw each cell's quarters from its tile, and then their levels."""
        cells = []
        for tiles in _pieces(_tiles_at(emissions, labels)):
            chances = self.tiles.exact.draw(tiles, rng)
            levels = self.levels.sample(chances.reshape(len(tiles) * SIDE**2, -1), rng)
            cells.append(levels.reshape(chances.shape[:-1]))
        return self._joined(np.concatenate(cells))[0]


def _tiles_at(emissions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return emissions.argmax(1)[labels[::SIDE, ::SIDE].ravel()]


def _padded(bins: np.ndarray, unobserved: int) -> np.ndarray:
    margins = (0, 0), (0, -bins.shape[1] % SIDE), (0, -bins.shape[2] % SIDE), (0, 0)
    return np.pad(bins, margins, constant_values=unobserved)


def _pieces(cells: np.ndarray) -> list[np.ndarray]:
    return np.split(cells, range(_CELLS_AT_ONCE, len(cells), _CELLS_AT_ONCE))
