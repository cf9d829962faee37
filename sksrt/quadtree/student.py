"""Student's t distribution function from a table, at a few nanoseconds a value.

The table is interpolated linearly along both axes, so what it gives is itself a distribution
function, and the probabilities of all grey levels sum to one.
"""

import math
from functools import cache

import numpy as np
from scipy.special import stdtr

from .._jit import kernel

_ROWS, _COLUMNS = 96, 1024
_KNEE = 3.0  # half of the columns are for values nearer to zero than this, and so for the rows


@cache
def tail_table() -> np.ndarray:
    """Return upper tails, with rows even in ``knee / (knee + dof)`` and columns so in ``t``."""
    with np.errstate(divide="ignore"):
        dof, t = (_KNEE * (n / np.arange(n + 1) - 1) for n in (_ROWS, _COLUMNS))
    table = stdtr(np.clip(dof, 1e-3, 1e12)[:, None], -t)
    return np.pad(table, (0, 1), "edge")


@kernel(inline="always")
def _tail(table: np.ndarray, row: int, blend: float, t: float) -> float:
    place = _COLUMNS * _KNEE / (_KNEE + abs(t))
    column = int(place)
    near = table[row, column] + blend * (table[row + 1, column] - table[row, column])
    far = table[row, column + 1] + blend * (table[row + 1, column + 1] - table[row, column + 1])
    return near + (place - column) * (far - near)


@kernel(inline="always")
def interval_probability(table: np.ndarray, dof: float, low: float, high: float) -> float:
    """Return the probability from ``low`` to ``high``, either of which may be infinite."""
    place = _ROWS * _KNEE / (_KNEE + dof)
    row = int(place)
    beyond_low = _tail(table, row, place - row, low)
    beyond_high = _tail(table, row, place - row, high)
    return 1 - beyond_low - beyond_high if low < 0 < high else abs(beyond_low - beyond_high)


@kernel()
def density(dof: float, t: float) -> float:
    """Return the exact density."""
    log_peak = math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2) - math.log(dof * math.pi) / 2
    return math.exp(log_peak - (dof + 1) / 2 * math.log1p(t * t / dof))
