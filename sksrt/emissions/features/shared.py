"""What terminals with a shared covariance have in common: a state is a mean of whitened features.

A cell's statistics are the share of it that is observed, and then, each times that share, its
whitened features, its mean colour and a thumbnail. The last two have no slope: they let a state be
drawn. Scores are log likelihood ratios against the mean of all classes.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from ..._resampling import resize
from ...structure import Grid
from ..base import Alphabet, PartStyle
from ..survey import Survey
from .bands import mixed, principal_bands
from .covariance import Whitening
from .exposure import Exposure

_THUMBNAIL = 4  # pixels along a cell's side
_SOFTNESS = 1.2  # how far a cell's pooling reaches, in cells
_TRUSTED_SHARE = 0.5  # of a cell; with less of it observed, its features fade to their mean
_EMBEDDING_SCALE = 0.1
GROUND_BREADTH = 0.25  # the share by which the ground's precision is less than a figure's


class Features(NamedTuple):
    """Each cell's features, as (image, cell, feature), and the share of it that is observed."""

    values: np.ndarray
    observed: np.ndarray


@lru_cache(64)
def pooling_weights(length: int, n_cells: int) -> np.ndarray:
    """Return the (cell, pixel) weights of overlapping triangles along one axis."""
    step = length / n_cells
    distances = np.abs(np.arange(length) + 0.5 - (np.arange(n_cells)[:, None] + 0.5) * step)
    weights = (
        np.maximum(1 - distances / max(_SOFTNESS * step, 1), 0) if step > 1 else distances < 0.5
    )
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def cells_of(grid: Grid) -> tuple[int, int]:
    """Return the number of cells down and across."""
    return len(grid[0]) - 1, len(grid[1]) - 1


@dataclass(eq=False)
class SharedGaussian(Alphabet):
    """Unit Gaussians over features that are whitened within classes.

    Attributes
    ----------
    centre : ndarray of shape (n_channels,)
        The training images' mean colour.
    bands : ndarray of shape (n_channels, n_bands)
        The mixtures of channels that are described. The first is the grey.
    exposure : Exposure
        The training images' range of brightness and contrast.
    whitening : Whitening, optional
        Learned from labelled examples, after the rest.
    """

    is_density = False
    shares_covariance = True
    # The shared covariance does most of what copies and prototypes do for other terminals.
    part_style = PartStyle(
        tallest=1,
        rule_prior=0.2,
        smoothing=1.0,
        effort=0.06,
        smooths_to_class=True,
        images_a_state=15,
    )

    centre: np.ndarray
    bands: np.ndarray
    exposure: Exposure
    whitening: Whitening | None = field(default=None, kw_only=True)

    @property
    def n_channels(self) -> int:  # type: ignore[override]
        """The number of values in a pixel."""
        return len(self.centre)

    @staticmethod
    def colours_of(survey: Survey, n_bands: int) -> dict[str, Any]:
        """Return ``centre``, ``bands`` and ``exposure`` for the surveyed images."""
        centre = survey.mean_colour
        bands = survey.band[:, None] if n_bands == 1 else principal_bands(survey.probe, n_bands)
        return {
            "centre": centre,
            "bands": bands,
            "exposure": Exposure.of(survey.probe, survey.labels),
        }

    def centred(self, images: np.ndarray) -> np.ndarray:
        """Return the images less the mean colour, and within the exposure if that matters."""
        return (self.exposure.limited(images) if self.uses_brightness else images) - self.centre

    @abstractmethod
    def describe(self, images: np.ndarray, grid: Grid) -> Features:
        """Return the cells' features before whitening."""

    def features(self, images: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the cells' features, with the mean of the others' where a cell is unobserved."""
        values, observed = self.describe(images, grid)
        if observed.min() >= _TRUSTED_SHARE:
            return values
        trust = _trust(observed)
        usual = np.sum(values * trust, 0) / np.maximum(trust.sum(0), 1e-6)
        return usual + trust * (values - usual)

    def whitened(self, whitening: Whitening, gain: float = 1.0) -> Self:
        """Return these terminals with their shared covariance, and ``gain`` times the scores."""
        # The patterns are most of a model with few classes, and are known to far fewer digits.
        patterns, mixing = whitening.patterns.astype(np.float16), whitening.mixing * gain**0.5
        return replace(self, whitening=replace(whitening, patterns=patterns, mixing=mixing))

    def cell_statistics(self, images: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the statistics of each cell."""
        return self.read(images, grid)[0]

    def read(self, images: np.ndarray, grid: Grid) -> tuple[np.ndarray, Features]:
        """Return the statistics, and the raw features as notes."""
        assert self.whitening is not None
        features = self.describe(images, grid)
        observed, centred = features.observed, features.values - self.whitening.mean
        if observed.min() < _TRUSTED_SHARE:
            centred *= _trust(observed)
        whitened = self.whitening.apply(centred)
        parts = [np.ones_like(observed)[..., None], whitened, *self._looks(images, grid)]
        statistics = np.concatenate(parts, -1, dtype=float)
        statistics *= observed[..., None]
        return statistics.reshape(len(images), *cells_of(grid), -1), features

    def _looks(self, images: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's mean colour, and the grey detail within it."""
        n_rows, n_columns = cells_of(grid)
        small = resize(images, (n_rows * _THUMBNAIL, n_columns * _THUMBNAIL)) - self.centre
        small[np.isnan(small)] = 0
        small = small.reshape(len(images), n_rows, _THUMBNAIL, n_columns, _THUMBNAIL, -1)
        small = small.swapaxes(2, 3).reshape(len(images), n_rows * n_columns, _THUMBNAIL**2, -1)
        colours = np.einsum("ncpk->nck", small) / _THUMBNAIL**2
        return colours, mixed(small - colours[:, :, None], self.bands[:, 0])

    @property
    def _whitened_part(self) -> slice:
        return slice(1, -self.n_channels - _THUMBNAIL**2)

    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Refuse, since only a whole cell has features."""
        raise ValueError(f"{self.name} terminals describe cells rather than pixels.")

    def pixel_shares(
        self, images: np.ndarray, grid: Grid, slopes: np.ndarray, notes: Features
    ) -> np.ndarray:
        """Divide the cells' statistics times their ``slopes`` among the pixels."""
        assert self.whitening is not None
        slopes = slopes.reshape(*notes.observed.shape, -1) * notes.observed[..., None]
        by_feature = self.whitening.pull_back(slopes[..., self._whitened_part])
        by_feature = by_feature * _trust(notes.observed)
        offsets = slopes[..., 0].reshape(len(images), *cells_of(grid))
        shares = self.feature_shares(images, grid, notes.values, by_feature)
        return shares + spread_over_pixels(offsets, images.shape[1:3])

    def feature_shares(
        self, images: np.ndarray, grid: Grid, values: np.ndarray, slopes: np.ndarray
    ) -> np.ndarray:
        """Divide the centred features times their slopes among the pixels."""
        assert self.whitening is not None
        cells = np.sum((values - self.whitening.mean) * slopes, -1)
        return spread_over_pixels(cells.reshape(len(images), *cells_of(grid)), images.shape[1:3])

    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Return the means."""
        emissions = statistics / np.maximum(statistics[..., :1], np.finfo(statistics.dtype).tiny)
        emissions[..., 0] = 1
        return emissions

    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the natural parameters of a unit Gaussian, less those of the one at zero."""
        slopes, means = np.zeros_like(emissions), emissions[..., self._whitened_part]
        slopes[..., 0], slopes[..., self._whitened_part] = -np.sum(means**2, -1) / 2, means
        return slopes

    def n_free_parameters(self, emissions: np.ndarray) -> int:
        """Count the means."""
        return emissions[:, self._whitened_part].size

    def n_pixels(self, statistics: np.ndarray) -> np.ndarray:
        """Return the number of observed cells, which stand for pixels here."""
        return statistics[:, 0]

    def embed(self, emissions: np.ndarray) -> np.ndarray:
        """Return the means."""
        return _EMBEDDING_SCALE * emissions[:, self._whitened_part]

    def ground_scores(self, statistics: np.ndarray, overall: np.ndarray) -> np.ndarray:
        """Return the log ratio of a broader Gaussian, since what is no figure varies more."""
        return GROUND_BREADTH * self.best_scores(statistics)

    def best_scores(self, statistics: np.ndarray) -> np.ndarray:
        """Return half the squared length of the observed features."""
        sums = statistics[..., self._whitened_part]
        squares = np.einsum("nyxk,nyxk->nyx", sums, sums) / np.maximum(statistics[..., 0], 1e-12)
        return squares.reshape(len(sums), -1).sum(1) / 2

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean colour."""
        return self.centre + emissions[:, self._whitened_part.stop : -(_THUMBNAIL**2)]

    def draw(self, emissions: np.ndarray, labels: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the thumbnails of the cells' states, side by side."""
        cells = emissions[labels[np.ix_(grid[0][:-1], grid[1][:-1])].ravel()]
        colours = self.mean(cells)[:, None] + cells[:, -(_THUMBNAIL**2) :, None] * self.bands[:, 0]
        tiles = colours.reshape(*cells_of(grid), _THUMBNAIL, _THUMBNAIL, -1).swapaxes(1, 2)
        small = tiles.reshape(len(tiles) * _THUMBNAIL, -1, self.n_channels)
        return resize(small[None], labels.shape)[0]


def spread_over_pixels(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Divide each (image, row, column) value among the pixels that its cell pools."""
    rows, columns = map(pooling_weights, shape, cells.shape[1:])
    return rows.T @ cells @ columns


def _trust(observed: np.ndarray) -> np.ndarray:
    return np.minimum(observed / _TRUSTED_SHARE, 1)[..., None]
