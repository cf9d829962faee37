"""Terminals that describe a pixel by how its eight neighbours differ from it.

A state is a Gaussian over those differences, with mean zero and a covariance of its own. It holds
all that an autoregression on the neighbours would: the strength, direction and fineness of a grain.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._jit import kernel
from .._state import saved_as
from ..structure import Grid
from .base import Alphabet, per_pixel, pixel_grid
from .features.bands import mixed
from .features.exposure import Exposure
from .survey import Survey, observed_mean

_N = 8  # neighbours
_ROWS, _COLUMNS = np.triu_indices(_N)
_PRODUCTS = slice(1, 1 + len(_ROWS))  # among the statistics: after the count, before the colour
_CELLS, _SMALLEST_CELL = 16, 4  # along a side, and in pixels
_CELL_WEIGHT = 2.0  # how many observations a cell's pixels count as, since their neighbours overlap
_NOISE = 0.03  # of the typical squared difference: what every pixel is taken to have
_STRONGEST = 12.0  # times the usual grain; a stronger cell fades, so no speck outvotes the picture
_NOISE_COVARIANCE = _NOISE * (np.eye(_N) + 1)
_OWN_SHAPE_GAIN = 1.0  # nats an observation: about what a cell gains from a covariance of its own


@kernel(fastmath={"contract"})
def _sum_products(grey: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Add each pixel that has all its neighbours to its cell: a count, then the products."""
    steps = np.empty(_N)
    for n in range(len(grey)):
        image = grey[n]
        for y in range(1, len(rows) - 1):
            for x in range(1, len(columns) - 1):
                total = 0.0
                for k in range(_N):
                    down, across = divmod(k + k // 4, 3)  # the fifth of nine is the pixel itself
                    steps[k] = image[y + down - 1, np.uint64(x + across - 1)] - image[y, x]
                    total += steps[k]
                if total == total:
                    cell, at = out[n, rows[y], columns[x]], 1
                    cell[0] += 1
                    for i in range(_N):
                        for j in range(i, _N):
                            cell[at] += steps[i] * steps[j]
                            at += 1


@saved_as("grain")
@dataclass(eq=False)
class Grain(Alphabet):
    """The differences between neighbours in the grey, in the training images' units.

    Attributes
    ----------
    centre : ndarray of shape (n_channels,)
        The training images' mean colour.
    exposure : Exposure
        Their range of brightness and contrast.
    band : ndarray of shape (n_channels,)
        The channels' weights in the grey.
    unit : float
        The root of a typical squared difference.
    weight : float
        How many observations a pixel counts as.
    usual : ndarray of shape (n_statistics,)
        The emission of all training pixels together.
    """

    name = "grain"
    is_density = False

    centre: np.ndarray
    exposure: Exposure
    band: np.ndarray
    unit: float
    weight: float
    usual: np.ndarray

    @classmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Measure the typical differences."""
        centred = survey.probe - survey.mean_colour
        grey = mixed(centred, survey.band)
        unit = float(np.sqrt(sum(observed_mean(np.diff(grey, axis=k) ** 2) for k in (1, 2)) / 2))
        terminals = cls(
            centre=survey.mean_colour,
            exposure=Exposure.of(survey.probe, survey.labels),
            band=survey.band,
            unit=unit if unit > 1e-9 * survey.span else survey.span,
            weight=_CELL_WEIGHT / float(np.prod([np.diff(lines).mean() for lines in grid])),
            usual=np.concatenate([[1], (np.eye(_N) + 1)[_ROWS, _COLUMNS], 0 * survey.mean_colour]),
        )
        return replace(terminals, usual=terminals.overall(survey.probe, grid))

    @classmethod
    def cell_size(cls, shape: tuple[int, ...]) -> float:
        """Return the side of a cell that shows one grain."""
        return max(np.sqrt(shape[0] * shape[1]) / _CELLS, _SMALLEST_CELL)

    @property
    def n_channels(self) -> int:  # type: ignore[override]
        """The number of values in a pixel."""
        return len(self.centre)

    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Return each pixel's count, products and colour."""
        return self.cell_statistics(images, pixel_grid(images.shape[1:3]))

    def cell_statistics(self, images: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the sums over each cell."""
        centred = self.exposure.limited(images) - self.centre
        rows, columns = (np.repeat(np.arange(len(lines) - 1), np.diff(lines)) for lines in grid)
        sums = np.zeros((len(images), rows[-1] + 1, columns[-1] + 1, _PRODUCTS.stop))
        _sum_products(mixed(centred, self.band / self.unit), rows, columns, sums)
        counts, products = sums[..., :1], sums[..., _PRODUCTS]
        products += counts * _NOISE_COVARIANCE[_ROWS, _COLUMNS]
        middles = [(lines[1:] + lines[:-1]) // 2 for lines in grid]
        colours = np.nan_to_num(centred[:, middles[0][:, None], middles[1]])
        statistics = np.concatenate([sums, counts * colours], -1)
        trust = (_STRONGEST / np.maximum(self._strengths(statistics), _STRONGEST)) ** 2
        return statistics * (self.weight * trust[..., None])

    @cached_property
    def _usual_slopes(self) -> np.ndarray:
        return self.slopes(self.usual)

    def _strengths(self, statistics: np.ndarray) -> np.ndarray:
        """Return the multiple of the usual covariance that suits each cell best."""
        misfits = -np.einsum("nyxk,k->nyx", statistics[..., 1:], self._usual_slopes[1:])
        return np.maximum(misfits, 1e-300) / np.maximum(statistics[..., 0] * _N / 2, 1e-300)

    def pixel_shares(
        self, images: np.ndarray, grid: Grid, slopes: np.ndarray, notes: Any
    ) -> np.ndarray:
        """Spread each cell's score evenly over its pixels."""
        scores = np.einsum("nyxk,nyxk->nyx", self.cell_statistics(images, grid), slopes)
        return per_pixel(scores / np.outer(*map(np.diff, grid)), grid)

    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Return the means. Where nothing was seen, they are those of the noise."""
        is_seen = statistics[..., :1] > 0
        noise = np.concatenate([[1], _NOISE_COVARIANCE[_ROWS, _COLUMNS], 0 * self.centre])
        return np.where(is_seen, statistics / np.where(is_seen, statistics[..., :1], 1), noise)

    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the Gaussians' natural parameters. The colour has none: it is only for drawing."""
        covariances = np.empty((*emissions.shape[:-1], _N, _N))
        covariances[..., _ROWS, _COLUMNS] = emissions[..., _PRODUCTS]
        covariances[..., _COLUMNS, _ROWS] = emissions[..., _PRODUCTS]
        slopes, precisions = np.zeros_like(emissions), np.linalg.inv(covariances)
        slopes[..., 0] = -np.linalg.slogdet(covariances)[1] / 2
        slopes[..., _PRODUCTS] = -precisions[..., _ROWS, _COLUMNS] / (1 + (_ROWS == _COLUMNS))
        return slopes

    def best_scores(self, statistics: np.ndarray) -> np.ndarray:
        """Estimate them from the usual covariance at each cell's own strength, which is quick."""
        best = self._usual_slopes[0] - _N / 2 * (1 + np.log(self._strengths(statistics)))
        return np.sum(statistics[..., 0] * (best + _OWN_SHAPE_GAIN), (1, 2))

    def n_free_parameters(self, emissions: np.ndarray) -> int:
        """Count the covariances' entries."""
        return emissions[:, _PRODUCTS].size

    def n_pixels(self, statistics: np.ndarray) -> np.ndarray:
        """Return the count."""
        return statistics[:, 0]

    def embed(self, emissions: np.ndarray) -> np.ndarray:
        """Return the logarithms of the variances."""
        return 0.1 * np.log(emissions[:, _PRODUCTS][:, _ROWS == _COLUMNS])

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean colour."""
        return self.centre + emissions[:, _PRODUCTS.stop :]
