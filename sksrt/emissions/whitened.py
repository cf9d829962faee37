"""Terminals for features that have been whitened: normal, with one variance for every state."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._state import saved_as
from ..structure import Grid
from .base import Alphabet
from .survey import Survey, observed_mean


@saved_as("whitened")
@dataclass(eq=False)
class Whitened(Alphabet):
    """Scores a cell by its squared distance from the state's mean.

    A cell's own best emission would score 0, so the log likelihood is minus a deviance. It says
    how far an image is from the model, and not how plain the image is.

    Attributes
    ----------
    scale : float
        The standard deviation of every feature under every state.
    """

    name = "whitened"
    is_density = False

    scale: float
    n_channels: int

    @classmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Take the scale from the features' spread about zero."""
        return cls(observed_mean(survey.probe**2) ** 0.5 or 1.0, survey.n_channels)

    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Return 1 and the features of each cell. A cell with any NaN is unobserved."""
        statistics = np.insert(images / self.scale, 0, 1, -1)
        return np.where(np.isnan(images).any(-1, keepdims=True), 0, statistics)

    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Return 1 and the mean features."""
        means = statistics[..., 1:] / np.maximum(statistics[..., :1], np.finfo(float).tiny)
        return np.insert(means, 0, 1, -1)

    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the terms of the squared distance that depend on the state."""
        return np.insert(emissions[:, 1:], 0, -0.5 * np.sum(emissions[:, 1:] ** 2, 1), 1)

    def log_base(self, images: np.ndarray) -> np.ndarray:
        """Return the term of the squared distance that does not."""
        return -0.5 * np.sum(self.statistics(images)[..., 1:] ** 2, (1, 2, 3))

    def n_free_parameters(self, emissions: np.ndarray) -> int:
        """Count the means."""
        return len(emissions) * self.n_channels

    def n_pixels(self, statistics: np.ndarray) -> np.ndarray:
        """Return the count."""
        return statistics[:, 0]

    def embed(self, emissions: np.ndarray) -> np.ndarray:
        """Return the mean features."""
        return emissions[:, 1:]

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return the mean features, in their own units."""
        return self.scale * emissions[:, 1:]
