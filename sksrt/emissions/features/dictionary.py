"""A dictionary of small patches, and the rectified responses of images to it.

A patch loses its mean and is divided by its contrast. Each filter then gives two responses, one for
either sign. Images here have no holes, and are in units of about one deviation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.sparse import csr_array

from ..._jit import kernel, subroutine
from ..._state import saved_as
from ...lanes.matmul import Matrix, Product, matmul
from ...lanes.products import FLOAT32_LANES, empty_float32

SIDE = 6
_N_PATCHES, _STEPS, _WHITENING_RIDGE = 8000, 6, 0.1
_EVEN_SHARE = 0.01  # the variance below which a patch's pixels share alike
_THRESHOLD = np.float32(0.5)  # in deviations of a response


class _Bank(NamedTuple):
    """The filters, and room for one row of an image's patches and their responses.

    No patch of less variance than ``faintest`` has any response.
    """

    filters: np.ndarray
    stride: int
    softening: np.float32
    faintest: np.float32
    strip: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    variances: np.ndarray
    products: np.ndarray
    responses: np.ndarray


@subroutine(fastmath=True)
def _lay_strip(bank: _Bank, image: np.ndarray, y: int) -> None:
    """Lay the columns around a row end to end, so that each patch is one run, and sum each."""
    height, width, n_channels = image.shape
    for x in range(width + SIDE - 1):
        column, total, squares = np.uint64(min(max(x - SIDE // 2, 0), width - 1)), 0.0, 0.0
        for c in range(np.uint64(n_channels)):
            for v in range(SIDE):
                value = image[np.uint64(min(max(y + v - SIDE // 2, 0), height - 1)), column, c]
                bank.strip[np.uint64((x * SIDE + v) * n_channels) + c] = value
                total, squares = total + value, squares + value**2
        bank.sums[np.uint64(x)], bank.squares[np.uint64(x)] = total, squares


@subroutine(fastmath=True)
def _respond(bank: _Bank, image: np.ndarray, y: int, weights: np.ndarray) -> tuple[int, int]:
    """Fill ``bank.responses`` for a row, each times a weight, leaving out its plain ends.

    Returns the column of the first patch, and the number of patches.
    """
    _lay_strip(bank, image, y)
    (depth, n_filters), step = bank.filters.shape, SIDE * image.shape[2]
    first, count, stride, n_vectors = 0, 0, bank.stride, n_filters // FLOAT32_LANES
    for x in range(y % stride, len(weights), stride):
        total, squares = 0.0, 0.0
        for k in range(SIDE):
            total += bank.sums[np.uint64(x + k)]
            squares += bank.squares[np.uint64(x + k)]
        bank.variances[x] = max(squares - total**2 / depth, 0.0) / depth
        if bank.variances[x] > bank.faintest:
            first = first if count else x
            count = x - first + stride
    count //= stride
    out, filters = Matrix(bank.products, 0, n_vectors, 1), Matrix(bank.filters, 0, n_vectors, 1)
    patches = Matrix(bank.strip, first * step, stride * step, 1)
    matmul(out, patches, filters, Product(count, n_vectors, depth))
    for slot in range(count):
        weight, variance = weights[first + stride * slot], bank.variances[first + stride * slot]
        gain, threshold = weight / np.sqrt(variance + bank.softening), weight * _THRESHOLD
        products, responses = bank.products[slot], bank.responses[slot]
        for k in range(np.uint64(n_filters)):
            response = products[k] * gain
            responses[k] = max(response - threshold, np.float32(0))
            responses[k + np.uint64(n_filters)] = max(-response - threshold, np.float32(0))
    return first, count


@kernel()
def _pool(
    bank: _Bank,
    images: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    lines: np.ndarray,
    out: np.ndarray,
) -> None:
    (_, height, width), (_, n_rows, n_columns, size) = weights.shape, out.shape
    n_vectors = size // FLOAT32_LANES
    line_vectors, responses = n_columns * n_vectors, Matrix(bank.responses, 0, n_vectors, 1)
    for n in range(len(images)):
        for y in range(height):
            first, count = _respond(bank, images[n], y, weights[n, y])
            line = Matrix(lines, y * line_vectors, n_vectors, 1)
            across = Matrix(columns, first, width, bank.stride)
            matmul(line, across, responses, Product(n_columns, n_vectors, count))
        cells = Matrix(out[n].reshape(n_rows, -1), 0, line_vectors, 1)
        down, by_line = Matrix(rows, 0, height, 1), Matrix(lines, 0, line_vectors, 1)
        matmul(cells, down, by_line, Product(n_rows, line_vectors, height))


@kernel(fastmath=True)
def _weigh(
    bank: _Bank,
    images: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write what each patch adds to the sum of the pooled responses times their slopes."""
    n_responses = slopes.shape[3]
    line = np.empty((len(columns), n_responses), np.float32)
    for n in range(len(images)):
        for y in range(out.shape[1]):
            first, count = _respond(bank, images[n], y, weights[n, y])
            line.fill(0)
            for i in range(len(rows)):
                for j in range(len(columns) if rows[i, y] else 0):
                    for k in range(n_responses):
                        line[j, k] += rows[i, y] * slopes[n, i, j, k]
            for slot in range(count):
                x = first + bank.stride * slot
                for j in range(len(columns)):
                    total = np.float32(0)
                    for k in range(n_responses if columns[j, x] else 0):
                        total += line[j, k] * bank.responses[slot, k]
                    out[n, y, x] += columns[j, x] * total


@saved_as("dictionary")
@dataclass(frozen=True, eq=False)
class Dictionary:
    """Filters for patches.

    Attributes
    ----------
    filters : ndarray of shape (n_values, n_filters)
        A patch's values go by column, then row, then channel.
    softening : float
        The variance that is added to a patch's own before dividing, so that noise stays faint.
    stride : int
        The columns from one patch to the next. With 2, they lie as on a chequerboard.
    """

    filters: np.ndarray
    softening: float
    stride: int = 1

    @classmethod
    def learned_from(
        cls, images: np.ndarray, n_filters: int, softening: float, stride: int = 1
    ) -> "Dictionary":
        """Whiten random patches, and find their commonest directions by spherical k-means."""
        rng = np.random.default_rng(0)  # the images are a random sample already
        places = rng.integers(images.shape[:3], size=(_N_PATCHES, 3)).T[..., None, None]
        reach = np.arange(SIDE) - SIDE // 2
        rows = (places[1] + reach).clip(0, images.shape[1] - 1)
        columns = (places[2] + reach[:, None]).clip(0, images.shape[2] - 1)
        patches = images[places[0], rows, columns].reshape(_N_PATCHES, -1)
        # Rounded, so that the last digits of the images' units cannot tip a near tie.
        patches = patches.astype(np.float32).astype(float)
        patches -= patches.mean(1, keepdims=True)
        patches /= np.sqrt(patches.var(1, keepdims=True) + softening)
        variances, axes = np.linalg.eigh(patches.T @ patches / _N_PATCHES)
        whitening = (axes / np.sqrt(np.maximum(variances, 0) + _WHITENING_RIDGE)) @ axes.T
        whitened, directions = patches @ whitening, rng.normal(size=(len(axes), n_filters))
        each, starts = np.arange(_N_PATCHES), np.arange(_N_PATCHES + 1)
        for _ in range(_STEPS):
            directions /= np.linalg.norm(directions, axis=0)
            products = whitened @ directions
            nearest = np.abs(products).argmax(1)
            loadings = csr_array((products[each, nearest], nearest, starts), products.shape)
            directions += (loadings.T @ whitened).T
        filters = whitening @ (directions / np.linalg.norm(directions, axis=0))
        filters -= filters.mean(0)
        return cls(
            (filters / max(np.std(patches @ filters), 1e-3)).astype(np.float32), softening, stride
        )

    @property
    def n_responses(self) -> int:
        """The number of responses to a patch."""
        return 2 * self.filters.shape[1]

    def is_read(self, shape: tuple[int, ...]) -> np.ndarray:
        """Mark the pixels whose patches are read."""
        return np.arange(shape[0])[:, None] % self.stride == np.arange(shape[1]) % self.stride

    def pictures(self) -> np.ndarray:
        """Return the filters as (filter, row, column, channel)."""
        return self.filters.T.reshape(self.filters.shape[1], SIDE, SIDE, -1).swapaxes(1, 2)

    def pooled(
        self, images: np.ndarray, weights: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """Sum the patches' responses, times their ``weights``, by the (cell, pixel) matrices."""
        out = np.empty((len(images), len(rows), len(columns), self.n_responses), np.float32)
        images = np.require(images, float, ["C", "W"])
        lines = empty_float32(images.shape[1], len(columns) * self.n_responses)
        _pool(self._bank(images), images, weights, rows.flatten(), columns.flatten(), lines, out)
        return out

    def patch_shares(
        self,
        images: np.ndarray,
        weights: np.ndarray,
        rows: np.ndarray,
        columns: np.ndarray,
        slopes: np.ndarray,
    ) -> np.ndarray:
        """Divide the sum of :meth:`pooled` times ``slopes`` among the patches."""
        out, slopes = np.zeros(weights.shape), np.ascontiguousarray(slopes, np.float32)
        images = np.require(images, float, ["C", "W"])
        _weigh(self._bank(images), images, weights, rows, columns, slopes, out)
        return out

    def _bank(self, images: np.ndarray) -> _Bank:
        width, n_channels = images.shape[2:]
        filters = empty_float32(*self.filters.shape)
        filters[:] = self.filters
        # No response is larger than the lengths of a filter and a patch multiplied.
        strongest = len(self.filters) * np.max(np.einsum("kf,kf->f", self.filters, self.filters))
        return _Bank(
            filters=filters,
            stride=self.stride,
            softening=np.float32(self.softening),
            faintest=np.float32(self.softening * _THRESHOLD**2 / max(strongest, 1)),
            strip=np.empty((width + SIDE) * SIDE * n_channels, np.float32),
            sums=np.empty(width + SIDE),
            squares=np.empty(width + SIDE),
            variances=np.empty(width, np.float32),
            products=empty_float32(width, self.filters.shape[1]),
            responses=empty_float32(width, self.n_responses),
        )


def within_patches(shares: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Divide each patch's share among its pixels, by their squared distances from its mean."""
    size = 1, SIDE, SIDE
    means = uniform_filter(grey, size, mode="nearest")
    rates = shares / (uniform_filter(grey**2, size, mode="nearest") - means**2 + _EVEN_SHARE)
    # The patches that hold a pixel mirror the pixels that a patch holds.
    own, cross, square = (
        uniform_filter(rates * means**power, size, origin=(0, -1, -1)) for power in range(3)
    )
    return (grey**2 + _EVEN_SHARE) * own - 2 * grey * cross + square
