"""A dictionary of 4×4 tiles of binned pixels, each a small tree with hidden nodes.

A tile picks a *quarter*, a kind of 2×2 square, for each of its four corners. A quarter picks a bin
for each of its pixels and channels. Every sum is over a table, so holes are summed out exactly.

Cells here are bins of shape (n, 4 corners, 4 pixels, channels). One past the last is unobserved.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from .._state import saved_as

SIDE = 4
_BATCH = 4096  # cells in one step of stepwise EM
_WARM_UP = 5  # steps for the quarters on their own
_NEGLIGIBLE = 1e-8  # smaller posteriors would turn into slow denormal numbers


def into_cells(squares: np.ndarray) -> np.ndarray:
    """Regroup (n, 4, 4, channels) pixels by corner."""
    split = squares.reshape(len(squares), 2, 2, 2, 2, -1)
    return split.swapaxes(2, 3).reshape(len(squares), 4, 4, -1)


out_of_cells = into_cells  # the regrouping is its own inverse


class _Upward(NamedTuple):
    """The center recursion of some cells. Each array but ``log_scale`` is up to a factor."""

    quarters: np.ndarray  # (corner, cell, quarter): the corner's pixels given the quarter
    corners: np.ndarray  # (corner, cell, tile): the same given the tile
    tiles: np.ndarray  # (cell, tile): all the pixels given the tile
    log_scale: np.ndarray


@saved_as("tiles")
@dataclass(frozen=True, eq=False)
class Tiles:
    """The tables, in single precision.

    Attributes
    ----------
    bins : ndarray of shape (4, n_channels, n_bins, n_quarters)
        The probability of each bin, by pixel of a quarter.
    quarters : ndarray of shape (4, n_quarters, n_tiles)
        The probability of each quarter, by corner of a tile.
    shares : ndarray of shape (n_tiles,)
        How common each tile is.
    """

    bins: np.ndarray
    quarters: np.ndarray
    shares: np.ndarray

    @cached_property
    def exact(self) -> "Tiles":
        """The same in double precision, summing to 1 in that."""
        bins, quarters = (_columns(table.astype(float)) for table in (self.bins, self.quarters))
        return Tiles(bins, quarters, self.shares)

    @cached_property
    def _with_unobserved(self) -> np.ndarray:
        return np.insert(self.bins, self.bins.shape[2], 1, 2)

    def _quarter_likelihoods(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ``_Upward.quarters``, which sum to 1, and the log of what they were divided by."""
        tables = self._with_unobserved
        product, log_scale = np.ones((), tables.dtype), np.zeros(len(cells))
        for channel in range(cells.shape[3]):
            product = product * tables[0, channel][cells[:, :, 0, channel].T]
            for pixel in range(1, 4):
                product *= tables[pixel, channel][cells[:, :, pixel, channel].T]
            total = product.sum(-1, keepdims=True)
            product /= total
            log_scale += np.log(total).sum(0)[:, 0]
        return product, log_scale

    def _upward(self, cells: np.ndarray) -> _Upward:
        quarters, log_scale = self._quarter_likelihoods(cells)
        size = quarters.shape[-1]  # as a factor, it keeps single precision in range
        corners = quarters @ self.quarters
        corners *= size
        tiles = corners[0] * corners[1] * corners[2] * corners[3]
        return _Upward(quarters, corners, tiles, log_scale - 4 * np.log(size))

    def _downward(self, up: _Upward, posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior of the quarters, and what ``up.quarters`` weigh the tiles by."""
        surround = posterior * self.quarters.shape[1] / up.corners
        return up.quarters * (surround @ self.quarters.swapaxes(1, 2)), surround

    def log_likelihoods(self, cells: np.ndarray) -> np.ndarray:
        """Return each cell's log probability under each tile."""
        up = self._upward(cells)
        return np.log(up.tiles) + up.log_scale[:, None]

    def means(self, cells: np.ndarray, posterior: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Return the mean of each unobserved pixel, given the tiles' posterior and bins' means."""
        quarters, _ = self._downward(self._upward(cells), posterior)
        return np.tensordot(quarters, centres @ self.bins, (2, 2)).swapaxes(0, 1)

    def draw(self, tiles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw quarters for some tiles, and return their pixels' probabilities of each bin."""
        cumulative = self.quarters[:, :, tiles].cumsum(1)[:, :-1]
        quarters = np.sum(cumulative <= rng.random((4, 1, len(tiles))), 1)
        return np.moveaxis(self.bins, 3, 0)[quarters.T]

    @classmethod
    def learn(
        cls,
        draw: Callable[[int], np.ndarray],
        is_apart: np.ndarray,
        n_tiles: int,
        n_steps: int,
        rng: np.random.Generator,
    ) -> "Tiles":
        """Fit by stepwise EM. There are as many quarters as tiles.

        Parameters
        ----------
        draw : callable
            Returns that many random cells.
        is_apart : ndarray of shape (n_bins,)
            Marks the bins, such as that of a plain ground, that are not much like their neighbours.
        """
        n_bins = len(is_apart)
        model, alike = _start(draw, is_apart, n_tiles, rng)
        near, far = _blur(is_apart, 0.6), _blur(is_apart, n_bins / 10)
        bins = quarters = shares = np.zeros((), np.float32)
        for step in range(n_steps):
            up = model._upward(cells := draw(_BATCH))
            posterior = _posterior(up.tiles, model.shares)
            below, surround = model._downward(up, posterior)
            # Large steps move quickly at first, and the last ones are averaged.
            settling = max(step - 0.7 * n_steps, -0.5)
            rate = 1.0 if step < n_steps / 4 else 1 / (settling + 2.5)
            bins = bins * (1 - rate) + rate * _bin_counts(cells, below, n_bins)
            used = up.quarters.swapaxes(1, 2) @ surround * model.quarters
            quarters = quarters * (1 - rate) + rate * used
            shares = shares * (1 - rate) + rate * posterior.sum(0)
            usual = _columns(quarters.sum((0, 2))[:, None] + 1e-3)
            model = cls(
                _columns(0.7 * bins + 0.3 * near @ bins + (0.02 * far @ bins + 1e-3) * rate),
                _columns(quarters + (0.4 * rate + 0.02) * (alike @ quarters) + 0.02 * usual + 1e-5),
                (shares + 0.1) / np.sum(shares + 0.1),
            )
        return model


def _start(
    draw: Callable[[int], np.ndarray], is_apart: np.ndarray, n_tiles: int, rng: np.random.Generator
) -> tuple[Tiles, np.ndarray]:
    """Return tiles that are blurred cells, and how readily one quarter stands in for another."""
    n_bins, cells = len(is_apart), draw(_BATCH)
    seeds = _distinct(cells.reshape(-1, *cells.shape[2:]), n_tiles, rng)
    blurred = np.insert(_blur(is_apart, n_bins / 16), n_bins, 1 / n_bins, 1) + 1e-4
    bins = _columns(blurred[:, seeds].transpose(2, 3, 0, 1))
    shares, nothing = np.full(n_tiles, 1 / n_tiles, np.float32), np.empty(0)
    for _ in range(_WARM_UP):
        likelihoods, _ = Tiles(bins, nothing, nothing)._quarter_likelihoods(cells := draw(_BATCH))
        posterior = _posterior(likelihoods, shares)
        bins = _columns(_blur(is_apart, 1) @ _bin_counts(cells, posterior, n_bins) + 1e-3)
        shares = posterior.mean((0, 1)) + 1e-6
    rows = posterior.reshape(-1, n_tiles)
    alike = _columns(rows.T @ rows + 1e-6)
    likelihoods, _ = Tiles(bins, nothing, nothing)._quarter_likelihoods(
        _distinct(cells, n_tiles, rng)
    )
    quarters = alike @ alike @ _posterior(likelihoods, shares).swapaxes(1, 2)
    even = np.full(n_tiles, 1 / n_tiles, np.float32)
    return Tiles(bins, _columns(quarters + 1e-3 * shares[:, None]), even), alike


def _distinct(items: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Return ``n`` items: the commonest and others at random, all different if possible."""
    kinds, counts = np.unique(items[: 8 * n], axis=0, return_counts=True)
    order = np.argsort(rng.random(len(kinds)) * (counts < counts.max()), kind="stable")
    return kinds[np.resize(order, n)]


def _blur(is_apart: np.ndarray, width: float) -> np.ndarray:
    """Return the matrix that spreads each bin's count over its neighbours."""
    ranks = np.arange(len(is_apart))
    kernel = np.exp(-0.5 * ((ranks[:, None] - ranks) / width) ** 2)
    kernel[(is_apart[:, None] | is_apart) & (ranks[:, None] != ranks)] *= 0.1
    return _columns(np.where(kernel > _NEGLIGIBLE, kernel, 0).astype(np.float32))


def _columns(table: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(table / table.sum(-2, keepdims=True))


def _posterior(likelihoods: np.ndarray, shares: np.ndarray) -> np.ndarray:
    joint = likelihoods * shares
    joint /= joint.sum(-1, keepdims=True) + np.finfo(joint.dtype).tiny
    joint *= joint > _NEGLIGIBLE
    return joint


def _bin_counts(cells: np.ndarray, posterior: np.ndarray, n_bins: int) -> np.ndarray:
    """Sum the quarters' posterior over the pixels that fell in each bin."""
    rows = posterior.reshape(-1, posterior.shape[-1])
    places = np.arange(cells[0, 0].size) * (n_bins + 1)
    entries = cells.swapaxes(0, 1).reshape(len(rows), -1) + places
    ones, starts = np.ones(entries.size, np.float32), np.arange(len(rows) + 1) * len(places)
    counts = csc_array((ones, entries.ravel(), starts), (places[-1] + n_bins + 1, len(rows))) @ rows
    return counts.reshape(4, -1, n_bins + 1, rows.shape[1])[:, :, :-1]
