"""Terminals that describe a cell by its brightness in every channel."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._resampling import scaled_shape
from .._state import saved_as
from ..structure import Grid
from .features.shared import Features, SharedGaussian, cells_of, pooling_weights, spread_over_pixels
from .survey import Survey, observed_mean

_LARGEST_SIDE, _CELLS = 64, 12
_FURTHEST = 8  # deviations; no pixel counts for more than one this far off


@saved_as("tones")
@dataclass(eq=False)
class Tones(SharedGaussian):
    """Each channel's mean and deviation in a cell, in the training images' units.

    Attributes
    ----------
    spread : ndarray of shape (n_channels,)
        Each channel's deviation over the training images.
    """

    name = "tones"

    spread: np.ndarray

    @classmethod
    def working_shape(cls, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Shrink large images."""
        return scaled_shape(shape, 1, _LARGEST_SIDE)

    @classmethod
    def cell_size(cls, shape: tuple[int, ...]) -> float:
        """Return the side of a cell of a thumbnail."""
        return max(np.sqrt(shape[0] * shape[1]) / _CELLS, 1)

    @classmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Standardise each channel."""
        colours = cls.colours_of(survey, n_bands=1)
        channels = np.moveaxis(survey.probe - colours["centre"], 3, 0)
        spread = np.sqrt([observed_mean(channel**2) for channel in channels])
        return cls(**colours, spread=np.where(spread > 1e-9 * survey.span, spread, survey.span))

    def _planes(self, images: np.ndarray) -> np.ndarray:
        """Return standardised images, with their channels first."""
        return np.moveaxis(self.centred(images) / self.spread, 3, 1).clip(-_FURTHEST, _FURTHEST)

    def describe(self, images: np.ndarray, grid: Grid) -> Features:
        """Return the means and the deviations."""
        rows, columns = map(pooling_weights, images.shape[1:3], cells_of(grid))
        planes = self._planes(images)
        is_known, planes = ~np.isnan(planes), np.nan_to_num(planes)
        observed, sums, squares = (
            np.moveaxis(rows @ np.ascontiguousarray(values, float) @ columns.T, 1, 3)
            for values in (is_known, planes, planes**2)
        )
        means, squares = (total / np.maximum(observed, 1e-12) for total in (sums, squares))
        values = np.concatenate([means, np.sqrt(np.maximum(squares - means**2, 0) + 1e-4)], -1)
        observed = observed.mean(-1).reshape(len(images), -1).astype(np.float32)
        return Features(values.reshape(*observed.shape, -1).astype(np.float32), observed)

    def feature_shares(
        self, images: np.ndarray, grid: Grid, values: np.ndarray, slopes: np.ndarray
    ) -> np.ndarray:
        """Give each pixel its own part of its cells' means, and a share of their deviations."""
        assert self.whitening is not None
        is_mean = np.arange(values.shape[2]) < self.n_channels
        shares = super().feature_shares(images, grid, values * ~is_mean, slopes)
        by_channel = np.moveaxis(slopes[..., is_mean], 2, 1).reshape(-1, *cells_of(grid))
        by_pixel = spread_over_pixels(by_channel, images.shape[1:3]).reshape(
            len(images), -1, *images.shape[1:3]
        )
        return shares + np.nansum(by_pixel * self._planes(images), 1)
