"""A float32 matrix product in which a row's result does not depend on the rows beside it.

BLAS sums in an order that depends on the number of rows and of threads.
"""

import numpy as np

from .._jit import kernel
from .matmul import Matrix, Product, matmul
from .simd import LANES

FLOAT32_LANES = 2 * LANES
_PANEL = 2 * FLOAT32_LANES  # columns that are stored together


@kernel()
def _multiply(rows: np.ndarray, depth: int, panels: np.ndarray, out: np.ndarray) -> None:
    n_panels = out.shape[1] // _PANEL
    for panel in range(n_panels):
        result, columns = (
            Matrix(out, 2 * panel, 2 * n_panels, 1),
            Matrix(panels, 2 * panel * depth, 2, 1),
        )
        matmul(None, result, Matrix(rows, 0, depth, 1), columns, Product(len(out), 2, depth))


class Factor:
    """A matrix, laid out in narrow panels for rows to be multiplied by."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.depth, self.n_columns = matrix.shape
        wide = np.pad(matrix.astype(np.float32), ((0, 0), (0, -self.n_columns % _PANEL)))
        self.panels = wide.reshape(self.depth, -1, _PANEL).swapaxes(0, 1).reshape(-1, _PANEL).copy()

    def applied_to(self, rows: np.ndarray) -> np.ndarray:
        """Return ``rows @ matrix`` in float32."""
        out = np.empty((len(rows), self.panels.size // self.depth), np.float32)
        _multiply(np.require(rows, np.float32, ["C", "W"]).ravel(), self.depth, self.panels, out)
        return out[:, : self.n_columns]
