"""Terminals that are real values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._state import saved_as
from ..structure import Grid
from .base import Alphabet
from .levels import Lattice, Range, lattice_of, log_strays, picture_range
from .survey import Survey, observed_mean

# In squared steps. A narrower bell would make the next level all but impossible.
_LEAST_WHOLE_VARIANCE = 1 / 8
_HARMONICS = 2 * np.pi * np.arange(1, 5)  # enough for a sum over levels, at that variance
_NEIGHBOURS = np.arange(-16, 17)  # the levels that a bell of up to two steps can reach


@saved_as("gaussian")
@dataclass(eq=False)
class Gaussian(Alphabet):
    """Real values, normal and independent between channels.

    On whole numbers the bell is scaled to sum to 1 over the levels, so that it gives probabilities
    as the other terminals do.

    Attributes
    ----------
    centre, scale : ndarray of shape (n_channels,)
        Statistics are 1, z and z squared, for ``z = (pixel - centre) / scale``.
    least_variance : float
        The smallest variance of z, which keeps the likelihood of constant regions finite.
    low, high : float
        The values beyond which a pixel is wild: improbable, and the same to every state.
    origin, step : float
        The levels of whole numbers. ``step`` is 0 for real values.
    """

    name = "gaussian"

    centre: np.ndarray
    scale: np.ndarray
    least_variance: float = 0.01
    low: float = -1e100
    high: float = 1e100
    origin: float = 0.0
    step: float = 0.0

    @classmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Standardise each channel."""
        usual = picture_range(survey)
        fence, span = usual.fenced(), usual.high - usual.low or 1.0
        channels = np.moveaxis(survey.probe, -1, 0)
        if survey.n_channels > 1:  # a channel may have units of its own
            fences = [picture_range(replace(survey, probe=c[..., None])).fenced() for c in channels]
            fence = Range(np.min([fence, *fences]), np.max([fence, *fences]))
        channels = np.where(fence.holds(channels), channels, np.nan)
        centre = np.array([observed_mean(channel) for channel in channels])
        squares = [observed_mean((c - m) ** 2) for c, m in zip(channels, centre, strict=True)]
        spread = np.where(np.sqrt(squares) > 1e-9 * span, np.sqrt(squares), span)
        lattice = lattice_of(channels[~np.isnan(channels)]) if survey.is_integer else Lattice(0, 0)
        return cls(centre, spread, **fence._asdict(), **lattice._asdict())

    @property
    def n_channels(self) -> int:  # type: ignore[override]
        """The number of values in a pixel."""
        return len(self.centre)

    def _moments(self, emissions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, total, squares = np.split(emissions, 3, -1)
        count = np.maximum(count, np.finfo(float).tiny)
        mean = total / count
        least = _LEAST_WHOLE_VARIANCE * (self.step / self.scale) ** 2
        return mean, np.maximum(squares / count - mean**2, np.maximum(self.least_variance, least))

    def _in_steps(self, emissions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bells' centres and variances, in levels from the origin."""
        mean, variance = self._moments(emissions)
        centre = (self.centre + self.scale * mean - self.origin) / self.step
        return centre, variance * (self.scale / self.step) ** 2

    def _level_sums(self, emissions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each bell's sum over the levels, and how many steps they move its mean."""
        centre, variance = self._in_steps(emissions)
        total, shift, is_narrow = np.ones_like(centre), np.zeros_like(centre), variance < 2
        # Poisson's summation formula. Its terms vanish for wide bells.
        heights = 2 * np.exp(-0.5 * variance[is_narrow, None] * _HARMONICS**2)
        phases = centre[is_narrow, None] % 1 * _HARMONICS
        total[is_narrow] += np.sum(heights * np.cos(phases), -1)
        shift[is_narrow] = -np.sum(heights * _HARMONICS * np.sin(phases), -1)
        return total, variance * shift / total

    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Return 1, z and z squared for each channel."""
        observed = Range(self.low, self.high).holds(images)
        z = (np.where(observed, images, self.centre) - self.centre) / self.scale
        return np.concatenate([observed, z, z**2], -1)

    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Return the first two moments."""
        mean, variance = self._moments(statistics)
        return np.concatenate([np.ones_like(mean), mean, variance + mean**2], -1)

    def maximize(self, statistics: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Take the M-step. On whole numbers moments are only near the best, so keep any better."""
        after = super().maximize(statistics, before)
        if not self.step:
            return after
        gains = np.sum(statistics * (self.slopes(after) - self.slopes(before)), -1, keepdims=True)
        return np.where(gains >= 0, after, before)

    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the normal density's natural parameters."""
        mean, variance = self._moments(emissions)
        constant = -0.5 * (np.log(2 * np.pi * variance) + mean**2 / variance) - np.log(self.scale)
        if self.step:
            constant += np.log(self.step / self._level_sums(emissions)[0])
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

    def log_base(self, images: np.ndarray) -> np.ndarray:
        """Return the price of wild values, and of values between the levels."""
        fence = Range(self.low, self.high)
        is_usual = fence.holds(images)
        if self.step:
            is_usual &= Lattice(self.origin, self.step).holds(images)
        return log_strays(images, ~is_usual & ~np.isnan(images), fence, self.step)

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean pixel."""
        mean = self.centre + self.scale * self._moments(emissions)[0]
        return mean + self.step * self._level_sums(emissions)[1] if self.step else mean

    def sample(self, emissions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one pixel from each emission."""
        if not self.step:
            mean, variance = self._moments(emissions)
            return self.centre + self.scale * rng.normal(mean, np.sqrt(variance))
        centre, variance = self._in_steps(emissions)
        levels = np.rint(rng.normal(centre, np.sqrt(variance - 1 / 12)))  # rounding adds a twelfth
        is_narrow = variance < 4
        near = np.rint(centre[is_narrow, None]) + _NEIGHBOURS
        scores = -0.5 * (near - centre[is_narrow, None]) ** 2 / variance[is_narrow, None]
        winners = np.argmax(scores + rng.gumbel(size=near.shape), -1)
        levels[is_narrow] = near[np.arange(len(near)), winners]
        return self.origin + self.step * levels
