"""Terminals that are real values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._state import saved_as
from ..structure import Grid
from .base import Alphabet
from .survey import Survey, observed_mean


@saved_as("gaussian")
@dataclass(eq=False)
class Gaussian(Alphabet):
    """Real values, normal and independent between channels.

    Attributes
    ----------
    centre, scale : ndarray of shape (n_channels,)
        Statistics are 1, z and z squared, for ``z = (pixel - centre) / scale``.
    least_variance : float
        The smallest variance of z, which keeps the likelihood of constant regions finite.
    """

    name = "gaussian"

    centre: np.ndarray
    scale: np.ndarray
    least_variance: float = 0.01

    @classmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Standardise each channel."""
        channels = np.moveaxis(survey.probe, -1, 0)
        centre = np.array([observed_mean(channel) for channel in channels])
        squares = [observed_mean((c - m) ** 2) for c, m in zip(channels, centre, strict=True)]
        spread = np.sqrt(squares)
        return cls(centre, np.where(spread > 1e-9 * survey.span, spread, survey.span))

    @property
    def n_channels(self) -> int:  # type: ignore[override]
        """The number of values in a pixel."""
        return len(self.centre)

    def _moments(self, emissions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, total, squares = np.split(emissions, 3, -1)
        count = np.maximum(count, np.finfo(float).tiny)
        mean = total / count
        return mean, np.maximum(squares / count - mean**2, self.least_variance)

    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Return 1, z and z squared for each channel."""
        observed = ~np.isnan(images)
        z = np.where(observed, (images - self.centre) / self.scale, 0)
        if np.abs(z).max(initial=0) > 1e100:
            raise ValueError("The images hold values far too large for the grammar's terminals.")
        return np.concatenate([observed, z, z**2], -1)

    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Return the first two moments."""
        mean, variance = self._moments(statistics)
        return np.concatenate([np.ones_like(mean), mean, variance + mean**2], -1)

    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the normal density's natural parameters."""
        mean, variance = self._moments(emissions)
        constant = -0.5 * (np.log(2 * np.pi * variance) + mean**2 / variance) - np.log(self.scale)
        return np.concatenate([constant, mean / variance, -0.5 / variance], -1)

    def n_free_parameters(self, emissions: np.ndarray) -> int:
        """Count a mean and a variance for each channel."""
        return 2 * self.n_channels * len(emissions)

    def n_pixels(self, statistics: np.ndarray) -> np.ndarray:
        """Return the mean count of the channels."""
        return statistics[:, : self.n_channels].mean(-1)

    def embed(self, emissions: np.ndarray) -> np.ndarray:
        """Return the mean of z."""
        return self._moments(emissions)[0]

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean pixel."""
        return self.centre + self.scale * self._moments(emissions)[0]

    def sample(self, emissions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one pixel from each emission."""
        mean, variance = self._moments(emissions)
        return self.centre + self.scale * rng.normal(mean, np.sqrt(variance))
