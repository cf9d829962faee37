"""The values that pictures use, whatever their storage, and the price of any other value."""

from typing import NamedTuple

import numpy as np

from .._units import robust_range
from .survey import Survey

# A pixel's chance of a value that the terminals do not list. It is lost in rounding beside 1, so
# the listed values need no correction.
_STRAY = 1e-16
_FENCE = 2  # in widths of the pictures' range
_FEWEST_LEVELS = 9  # fewer can be evenly spaced by chance


class Range(NamedTuple):
    """An interval of values, ends included."""

    low: float
    high: float

    def holds(self, values: np.ndarray) -> np.ndarray:
        """Say of each value whether it is inside. NaN is not."""
        return (self.low <= values) & (values <= self.high)

    def fenced(self) -> "Range":
        """Return the wider interval beyond which a value is no part of the picture."""
        reach = _FENCE * (self.high - self.low or 1.0)
        return Range(self.low - reach, self.high + reach)


class Lattice(NamedTuple):
    """The levels ``origin + k * step``, for whole k."""

    origin: float
    step: float

    def holds(self, values: np.ndarray) -> np.ndarray:
        """Say of each value whether it is a level."""
        return (values - self.origin) % self.step == 0


def picture_range(survey: Survey) -> Range:
    """Return the range of the training pictures, which no wild value moves."""
    low, high = robust_range(survey.probe)
    if not survey.observed.size:
        return Range(survey.low, survey.high)
    # What fills most of the images is their ground, however far it lies from the figure.
    median = float(np.quantile(survey.observed, 0.5, method="lower"))
    return Range(min(low, median), max(high, median))


def lattice_of(values: np.ndarray) -> Lattice:
    """Return the widest spacing that nearly all of some whole numbers keep, such as 257."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) >= _FEWEST_LEVELS:
        gaps, n_gaps = np.unique(np.diff(levels), return_counts=True)
        lattice = Lattice(float(levels[counts.argmax()]), float(gaps[n_gaps.argmax()]))
        is_level = lattice.holds(levels)
        if is_level.mean() > 0.9 and counts[is_level].sum() > 0.98 * counts.sum():
            return Lattice(lattice.origin % lattice.step, lattice.step)
    return Lattice(0.0, 1.0)


def log_strays(images: np.ndarray, is_stray: np.ndarray, usual: Range, step: float) -> np.ndarray:
    """Return what each image pays for its marked pixels, the same under every state.

    They follow a Cauchy law about the usual values. ``step`` is the spacing of the levels, or 0
    for a density.
    """
    width = max(usual.high - usual.low, step)
    distances = np.hypot(images[is_stray] / 2 - (usual.low + usual.high) / 4, width / 2)
    prices = np.log(_STRAY / (4 * np.pi) * (step or 1)) + np.log(width) - 2 * np.log(distances)
    return np.bincount(np.nonzero(is_stray)[0], prices, len(images))
