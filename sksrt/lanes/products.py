"""A float32 matrix product in which a row's result does not depend on the rows beside it.

BLAS sums in an order that depends on the number of rows and of threads.
"""

import numpy as np

from .._jit import kernel
from .matmul import TILE_WIDTH, Matrix, Product, matmul
from .simd import LANES, empty_lanes

FLOAT32_LANES = 2 * LANES
_PANEL = TILE_WIDTH * FLOAT32_LANES  # columns that are stored together


def empty_float32(n_rows: int, n_columns: int) -> np.ndarray:
    """Allocate a matrix whose rows are whole vectors, so that none straddles two cache lines."""
    lanes = empty_lanes(n_rows * n_columns // FLOAT32_LANES)
    return lanes.view(np.float32).reshape(n_rows, n_columns)


@kernel()
def _multiply(rows: np.ndarray, depth: int, panels: np.ndarray, out: np.ndarray) -> None:
    n_panels = out.shape[1] // _PANEL
    for panel in range(n_panels):
        result = Matrix(out, TILE_WIDTH * panel, TILE_WIDTH * n_panels, 1)
        columns = Matrix(panels, TILE_WIDTH * panel * depth, TILE_WIDTH, 1)
        shape = Product(len(out), TILE_WIDTH, depth)
        matmul(result, Matrix(rows, 0, depth, 1), columns, shape)


class Factor:
    """A matrix, laid out in narrow panels for rows to be multiplied by."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.depth, self.n_columns = matrix.shape
        n_panels = -(-self.n_columns // _PANEL)
        self.panels = empty_float32(n_panels * self.depth, _PANEL)
        self.panels[-self.depth :] = 0
        for panel, first in zip(
            self.panels.reshape(n_panels, self.depth, _PANEL),
            range(0, self.n_columns, _PANEL),
            strict=True,
        ):
            panel[:, : self.n_columns - first] = matrix[:, first : first + _PANEL]

    def applied_to(self, rows: np.ndarray) -> np.ndarray:
        """Return ``rows @ matrix`` in float32."""
        out = empty_float32(len(rows), self.panels.size // self.depth)
        _multiply(np.require(rows, np.float32, ["C", "W"]).ravel(), self.depth, self.panels, out)
        return out[:, : self.n_columns]
