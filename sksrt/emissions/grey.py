"""Terminals that are whole grey levels: a state picks a bin, and a shared histogram the level."""

from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from .._state import saved_as
from ..structure import Grid
from .categorical import Categorical
from .survey import Survey

_GREY_BINS = 16


@saved_as("grey")
class Grey(Categorical):
    """All levels up to a power of two, in bins that the training pixels fill about evenly."""

    name = "grey"

    @classmethod
    def suits(cls, survey: Survey) -> bool:
        """Tell whether the values are whole numbers of up to 16 bits."""
        return survey.is_integer and survey.low >= 0 and survey.high < 2**16

    @classmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Bin the levels, with a bin of its own for any very common one."""
        if not cls.suits(survey):
            raise ValueError('emission="grey" needs whole numbers from 0 to 65535.')
        observed, highest = survey.observed.astype(np.intp), int(survey.high)
        n_levels = (
            2**16 if highest > 255 else 256 if highest > 31 else 2 ** max(highest.bit_length(), 1)
        )
        counts = np.bincount(observed, minlength=n_levels)
        # Smoothing gives levels that were not seen a probability like that of their neighbours.
        nearby = gaussian_filter1d(
            np.minimum(counts, np.mean(counts) * 4), n_levels / 128, mode="nearest"
        )
        counts = counts + 0.1 * nearby * (n_levels > 32) + 1 / n_levels
        room = np.minimum(counts / counts.sum(), 1 / _GREY_BINS)
        middle = (np.cumsum(room) - room / 2) / room.sum()
        bins = np.unique((middle * _GREY_BINS).astype(int), return_inverse=True)[1]
        return cls(
            np.arange(n_levels), bins, counts / np.bincount(bins, counts)[bins], survey.n_channels
        )
