"""Images as the recursion reads them: integral images of their cells, one image in each lane."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..lanes.matmul import chart_kernel
from ..lanes.simd import LANES, empty_lanes, load, splat, store


@chart_kernel
def _integrate(statistics: np.ndarray, integrals: np.ndarray) -> None:
    n_images, height, width, size = statistics.shape
    for batch in range(len(integrals)):
        first, out = batch * LANES, integrals[batch]
        for at in range(len(out)):
            store(out, at, splat(0.0))
        for y in range(height):
            row = ((y + 1) * (width + 1) + 1) * size
            for lane in range(min(LANES, n_images - first)):
                for x in range(width):
                    for k in range(size):
                        out[np.uint64(row + x * size + k), lane] = statistics[first + lane, y, x, k]
            for at in range(row, row + width * size):
                store(out, at, load(out, at) + load(out, at - size))
            for at in range(row, row + width * size):
                store(out, at, load(out, at) + load(out, at - (width + 1) * size))


@dataclass(eq=False)
class Cells:
    """Statistics summed over the cells of a grid, as (image, row, column, statistic)."""

    statistics: np.ndarray
    _integrals: np.ndarray | None = None  # a cached property would lock out other threads

    def __len__(self) -> int:
        return len(self.statistics)

    def __getitem__(self, images: Any) -> "Cells":
        return Cells(self.statistics[images])

    @property
    def integrals(self) -> np.ndarray:
        """One array of lanes for each batch, made once for all grammars. Spare lanes are blank."""
        if self._integrals is None:
            n_images, height, width, size = self.statistics.shape
            n_batches, n_rows = -(-n_images // LANES), (height + 1) * (width + 1) * size
            integrals = empty_lanes(n_batches * n_rows).reshape(n_batches, n_rows, LANES)
            _integrate(np.require(self.statistics, float, ["C", "W"]), integrals)
            self._integrals = integrals
        return self._integrals

    def batches(self) -> list["Cells"]:
        """Cut the images into pieces that each fill the lanes once."""
        return [self[first : first + LANES] for first in range(0, len(self), LANES)]
