"""Terminals that are symbols."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from .._parallel import interruptibly
from .._state import saved_as
from ..structure import Grid
from .base import LEAST_PROBABILITY, Alphabet, normalize
from .levels import Range, log_strays
from .survey import MOST_SYMBOLS, Survey

_FEW_SYMBOLS = 8


@saved_as("categorical")
@dataclass(eq=False)
class Categorical(Alphabet):
    """Symbols or grey levels, independent between channels.

    Attributes
    ----------
    values : ndarray
        The values that a pixel can take, in order.
    bins : ndarray
        The bin of each value, in order. States choose among bins.
    within_bin : ndarray
        Each value's probability given its bin, the same for all states.
    is_open : bool
        Whether any other value is improbable rather than an error. It counts as the nearest
        value, or as unobserved if it is far from them all.
    """

    name = "categorical"

    values: np.ndarray
    bins: np.ndarray
    within_bin: np.ndarray
    n_channels: int = 1
    is_open: bool = False

    @classmethod
    def of_symbols(cls, values: np.ndarray, n_channels: int = 1) -> Self:
        """Give every value a bin of its own."""
        return cls(np.asarray(values), np.arange(len(values)), np.ones(len(values)), n_channels)

    @classmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Take the values seen in training as the symbols."""
        if survey.values is None:
            raise ValueError(
                f"The images have more than {MOST_SYMBOLS} values, too many for emission="
                '"categorical". Use "grey" or "gaussian".'
            )
        return replace(cls.of_symbols(survey.values, survey.n_channels), is_open=True)

    @classmethod
    def suits(cls, survey: Survey) -> bool:
        """Tell whether there are few values, each seen many times."""
        most = min(_FEW_SYMBOLS if survey.is_integer else 2, survey.observed.size / 8)
        return survey.values is not None and 2 <= len(survey.values) <= most

    @property
    def symbols(self) -> np.ndarray:
        """The values, if each statistic counts one of them."""
        return self.values if len(self.values) == self.n_bins * self.n_channels else np.empty(0)

    @property
    def n_bins(self) -> int:
        """The number of bins in a channel."""
        return int(self.bins[-1]) + 1

    @property
    def centres(self) -> np.ndarray:
        """The mean value in each bin."""
        return np.bincount(self.bins, self.values * self.within_bin)

    @property
    def _range(self) -> Range:
        return Range(float(self.values[0]), float(self.values[-1]))

    def _codes(self, images: np.ndarray) -> np.ndarray:
        """Return each pixel's position in ``values``, or one past the end if it is unobserved."""
        midpoints = (self.values[1:] + 0.0 + self.values[:-1]) / 2
        codes = interruptibly(partial(np.searchsorted, midpoints, images), 30 * images.size)
        if not self.is_open and np.any(unknown := np.abs(self.values[codes] - images) > 0):
            known = f"the {len(self.values)} values from {self.values[0]:g} to {self.values[-1]:g}"
            raise ValueError(
                f"The images hold the value {images[unknown][0]:g}, which is not among the "
                f"grammar's terminals, {known}. Mark unknown pixels with NaN."
            )
        return np.where(self._range.fenced().holds(images), codes, len(self.values))

    def bins_of(self, images: np.ndarray) -> np.ndarray:
        """Return each pixel's bin, or ``n_bins`` if it is unobserved."""
        return np.append(self.bins, self.n_bins).astype(np.int16)[self._codes(images)]

    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Return a one in each channel's bin."""
        bins = self.bins_of(images)
        return (bins[..., None] == np.arange(self.n_bins)).reshape(*images.shape[:-1], -1) * 1.0

    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Return the bins' frequencies."""
        # Differences of integral images can round a count of zero to just below it.
        return normalize(np.maximum(statistics, 0), self.n_channels)

    def maximize(self, statistics: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Take the M-step, in which the impossible stays impossible."""
        emissions = super().maximize(statistics, before)
        return np.where(before > 0, np.maximum(emissions, LEAST_PROBABILITY), 0)

    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the bins' log probabilities."""
        with np.errstate(divide="ignore"):
            return np.log(emissions)

    def n_free_parameters(self, emissions: np.ndarray) -> int:
        """Count the possible bins, less one a channel."""
        return int(np.count_nonzero(emissions)) - len(emissions) * self.n_channels

    def embed(self, emissions: np.ndarray) -> np.ndarray:
        """Return the mean bin, which depends neither on the values' scale nor on outliers."""
        ranks = np.arange(self.n_bins) / self.n_bins
        return np.sum(emissions.reshape(len(emissions), self.n_channels, -1) * ranks, -1)

    def nearest(self, images: np.ndarray) -> np.ndarray:
        """Round to the nearest value."""
        return np.append(self.values, np.nan)[replace(self, is_open=True)._codes(images)]

    def log_base(self, images: np.ndarray) -> np.ndarray:
        """Return the log probability of the values given their bins."""
        codes = self._codes(images)
        is_stray = (np.append(self.values, np.nan)[codes] != images) & ~np.isnan(images)
        listed = np.log(np.append(self.within_bin, 1))[codes].sum((1, 2, 3))
        step = np.diff(self.values * 1.0).min() if len(self.values) > 1 else 1.0
        return listed + log_strays(images, is_stray, self._range, step)

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean pixel."""
        return emissions.reshape(len(emissions), self.n_channels, -1) @ self.centres

    def sample(self, emissions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a bin, then a value in it."""
        cumulative = emissions.reshape(len(emissions), self.n_channels, -1).cumsum(-1)
        chance = rng.random((2, *cumulative.shape[:2]))
        bins = (chance[0, ..., None] >= cumulative[..., :-1]).sum(-1)
        # Each bin's values fill one unit of the cumulative sum.
        return self.values[
            np.searchsorted(self.within_bin.cumsum()[:-1], bins + chance[1], "right")
        ]
