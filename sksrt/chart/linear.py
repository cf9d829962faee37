"""Grammars with a single parse, whose log probability is linear in the cells' statistics.

Most planes of a classifier with few images are such. One matrix product scores all their classes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..lanes.matmul import Matrix, Product, chart_kernel, matmul
from ..lanes.simd import LANES, empty_lanes
from ..structure.blocks import NO_TERMINAL
from .cells import Cells
from .plan import Plan

_AT_ONCE = 32  # grammars, whose slopes then stay in the cache


class LinearForm(NamedTuple):
    """A score is ``slopes`` times the integral image, plus ``offset``."""

    slopes: np.ndarray
    offset: float


def integral_slopes(plan: Plan, slopes: np.ndarray, n_row_lines: int) -> np.ndarray:
    """Move each leaf's slopes to its four corners."""
    leaves = plan.blocks[plan.blocks["terminal"] != NO_TERMINAL]
    rows, columns = plan.spans[leaves["spans"].T]
    own = slopes[plan.emission_of[leaves["first_state"]]]
    by_point = np.zeros((n_row_lines, plan.n_column_lines, slopes.shape[1]))
    for y, down in ("start", -1), ("stop", 1):
        for x, across in ("start", -1), ("stop", 1):
            np.add.at(by_point, (rows[y], columns[x]), down * across * own)
    return by_point.ravel()


@chart_kernel
def _multiply(slopes: np.ndarray, integrals: np.ndarray, shape: Product, out: np.ndarray) -> None:
    by_batch = Matrix(integrals, 0, 1, shape.depth)
    matmul(Matrix(out, 0, shape.n_columns, 1), Matrix(slopes, 0, shape.depth, 1), by_batch, shape)


def linear_scores(forms: Sequence[LinearForm], cells: Cells) -> np.ndarray:
    """Return the images' scores, one column a form."""
    n_batches, depth, _ = cells.integrals.shape
    out = empty_lanes(len(forms) * n_batches)
    for first in range(0, len(forms), _AT_ONCE):
        some = forms[first : first + _AT_ONCE]
        slopes, shape = (
            np.concatenate([f.slopes for f in some]),
            Product(len(some), n_batches, depth),
        )
        _multiply(slopes, cells.integrals.reshape(-1, LANES), shape, out[first * n_batches :])
    return out.reshape(len(forms), -1).T[: len(cells)] + [form.offset for form in forms]
