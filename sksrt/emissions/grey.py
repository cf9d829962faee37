"""Terminals that are whole grey levels: a state picks a bin, and a shared histogram the level."""

from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from .._state import saved_as
from ..structure import Grid
from .base import normalize
from .categorical import Categorical
from .levels import Range, lattice_of, picture_range
from .survey import Survey

_GREY_BINS = 16
_MOST_LEVELS = 2**16
_MARKER_SHARE = 0.02  # a far value that fills this much, such as padding, is worth a bin
_TYPES = Range(0, 255), Range(-128, 127), Range(0, 2**16 - 1), Range(-(2**15), 2**15 - 1)


def grey_levels(survey: Survey) -> np.ndarray | None:
    """Return the evenly spaced levels that such pictures may use, unless they are too many."""
    usual = picture_range(survey)
    tame = np.append(survey.observed[usual.fenced().holds(survey.observed)], usual)
    origin, step = lattice_of(tame)
    seen = Range(*np.rint((np.array([tame.min(), tame.max()]) - origin) / step))
    low, high = (np.array(usual.fenced()) - origin) / step
    if seen.low >= 0 and seen.high < 32:
        low, high = 0, 2 ** max(int(seen.high).bit_length(), 1) - 1
    elif own := next((each for each in _TYPES if each.holds(np.array(seen)).all()), None):
        is_byte = own.high - own.low < 256
        low, high = own if is_byte else (max(low, own.low), min(high, own.high))
    if seen.high - seen.low >= _MOST_LEVELS:
        return None
    return np.arange(np.ceil(low), np.floor(high) + 1).astype(np.int64) * int(step) + int(origin)


@saved_as("grey")
class Grey(Categorical):
    """Evenly spaced levels, in bins that the training pixels fill about evenly."""

    name = "grey"

    @classmethod
    def suits(cls, survey: Survey) -> bool:
        """Tell whether the values are whole numbers that span up to 16 bits."""
        is_exact = max(map(abs, picture_range(survey))) < 2**50
        return survey.is_integer and is_exact and grey_levels(survey) is not None

    @classmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Bin the levels."""
        return cls.binned(survey, _GREY_BINS, evenness=0)

    @classmethod
    def binned(cls, survey: Survey, n_bins: int, evenness: float) -> Self:
        """Make about ``n_bins``, with one of its own for any very common level.

        ``evenness`` runs from 0, for bins that are equally full, to 1, for equally wide ones.
        """
        if not Grey.suits(survey) or (levels := grey_levels(survey)) is None:
            raise ValueError(f'emission="{cls.name}" needs whole numbers that span up to 16 bits.')
        usual, observed = picture_range(survey), survey.observed
        places = np.searchsorted(levels, observed[np.isin(observed, levels)])
        counts = np.bincount(places, minlength=len(levels)) * 1.0
        if (n_used := np.sum(usual.holds(levels))) > 32:
            # Smoothing gives levels that were not seen a probability like that of their neighbours.
            capped = np.minimum(counts, 4 * counts.sum() / n_used)
            counts += 0.1 * gaussian_filter1d(capped, n_used / 128, mode="constant")
        counts += 1 / len(levels)
        is_common = counts > counts.sum() / n_bins
        room = normalize(np.minimum(counts, counts.sum() / n_bins)) * (1 - evenness)
        room += normalize(usual.holds(levels) * 1.0) * evenness
        bins = ((np.cumsum(room) - room / 2) * n_bins).astype(int)
        if evenness:  # rare neighbours could otherwise slip into a common level's bin
            bins += np.cumsum(is_common | np.roll(is_common, 1))

        far, n_far = np.unique(observed[~np.isin(observed, levels)], return_counts=True)
        markers = far[(n_far >= _MARKER_SHARE * len(observed)) & ~usual.fenced().holds(far)]
        values = np.append(levels, markers.astype(np.int64))
        order = np.argsort(values)
        bins = np.append(bins, bins[-1] + 1 + np.arange(len(markers)))[order]
        bins = np.cumsum(np.diff(bins, prepend=bins[0]) != 0)
        counts = np.append(counts, np.ones(len(markers)))[order]
        within_bin = counts / np.bincount(bins, counts)[bins]
        return cls(values[order], bins, within_bin, survey.n_channels, is_open=True)
