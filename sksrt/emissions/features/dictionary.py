"""A dictionary of small patches, and the rectified responses of images to it.

A patch loses its mean and is divided by its contrast. Each filter then gives two responses, one for
either sign. Images here are float32 without holes, in units of about one deviation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter

from ..._jit import kernel
from ..._state import saved_as
from ...lanes.matmul import Matrix, Product, matmul
from ...lanes.products import FLOAT32_LANES

SIDE = 6
_N_PATCHES, _STEPS, _WHITENING_RIDGE = 8000, 6, 0.1
_EVEN_SHARE = 0.01  # the variance below which a patch's pixels share alike
_THRESHOLD = np.float32(0.5)  # in deviations of a response


class _Bank(NamedTuple):
    """The filters, and room for one row of an image's patches and their responses."""

    filters: np.ndarray
    softening: np.float32
    strip: np.ndarray
    products: np.ndarray
    responses: np.ndarray


@kernel(fastmath=True)
def _respond(bank: _Bank, image: np.ndarray, y: int, weights: np.ndarray) -> None:
    """Fill ``bank.responses`` for the patches of one row of a padded image, each times a weight."""
    (depth, n_filters), width, n_channels = bank.filters.shape, len(weights), image.shape[2]
    strip, step, n_vectors = bank.strip, SIDE * n_channels, n_filters // FLOAT32_LANES
    # With the rows' columns laid end to end, each patch is one run.
    for v in range(SIDE):
        for x in range(image.shape[1]):
            for c in range(n_channels):
                strip[np.uint64(x * step + v * n_channels + c)] = image[y + v, x, c]
    out, filters = Matrix(bank.products, 0, n_vectors, 1), Matrix(bank.filters, 0, n_vectors, 1)
    matmul(None, out, Matrix(strip, 0, step, 1), filters, Product(width, n_vectors, depth))
    for x in range(width):
        total, squares = np.float32(0), np.float32(0)
        for k in range(np.uint64(x * step), np.uint64(x * step + depth)):
            total += strip[k]
            squares += strip[k] ** 2
        variance = max(squares - total**2 / np.float32(depth), np.float32(0)) / np.float32(depth)
        gain, threshold = weights[x] / np.sqrt(variance + bank.softening), weights[x] * _THRESHOLD
        for k in range(np.uint64(n_filters)):
            response = bank.products[x, k] * gain
            bank.responses[x, k] = max(response - threshold, np.float32(0))
            bank.responses[x, k + np.uint64(n_filters)] = max(-response - threshold, np.float32(0))


@kernel()
def _pool(
    bank: _Bank,
    padded: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    out: np.ndarray,
) -> None:
    (_, height, width), (_, n_rows, n_columns, size) = weights.shape, out.shape
    lines, n_vectors = np.empty((height, n_columns * size), np.float32), size // FLOAT32_LANES
    line_vectors, responses = n_columns * n_vectors, Matrix(bank.responses, 0, n_vectors, 1)
    for n in range(len(padded)):
        for y in range(height):
            _respond(bank, padded[n], y, weights[n, y])
            line, across = (
                Matrix(lines, y * line_vectors, n_vectors, 1),
                Matrix(columns, 0, width, 1),
            )
            matmul(None, line, across, responses, Product(n_columns, n_vectors, width))
        cells = Matrix(out[n].reshape(n_rows, -1), 0, line_vectors, 1)
        down, by_line = Matrix(rows, 0, height, 1), Matrix(lines, 0, line_vectors, 1)
        matmul(None, cells, down, by_line, Product(n_rows, line_vectors, height))


@kernel(fastmath=True)
def _weigh(
    bank: _Bank,
    padded: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write what each patch adds to the sum of the pooled responses times their slopes."""
    n_responses = slopes.shape[3]
    line = np.empty((len(columns), n_responses), np.float32)
    for n in range(len(padded)):
        for y in range(out.shape[1]):
            _respond(bank, padded[n], y, weights[n, y])
            line.fill(0)
            for i in range(len(rows)):
                for j in range(len(columns) if rows[i, y] else 0):
                    for k in range(n_responses):
                        line[j, k] += rows[i, y] * slopes[n, i, j, k]
            for x in range(out.shape[2]):
                for j in range(len(columns)):
                    total = np.float32(0)
                    for k in range(n_responses if columns[j, x] else 0):
                        total += line[j, k] * bank.responses[x, k]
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
    """

    filters: np.ndarray
    softening: float

    @classmethod
    def learned_from(cls, images: np.ndarray, n_filters: int, softening: float) -> "Dictionary":
        """Whiten random patches, and find their commonest directions by spherical k-means."""
        rng = np.random.default_rng(0)  # the images are a random sample already
        windows = sliding_window_view(_padded(images), (SIDE, SIDE), (1, 2)).swapaxes(3, 5)
        places = rng.integers(windows.shape[:3], size=(_N_PATCHES, 3))
        patches = windows[tuple(places.T)].reshape(_N_PATCHES, -1).astype(float)
        patches -= patches.mean(1, keepdims=True)
        patches /= np.sqrt(patches.var(1, keepdims=True) + softening)
        variances, axes = np.linalg.eigh(patches.T @ patches / _N_PATCHES)
        whitening = (axes / np.sqrt(np.maximum(variances, 0) + _WHITENING_RIDGE)) @ axes.T
        whitened, directions = patches @ whitening, rng.normal(size=(len(axes), n_filters))
        for _ in range(_STEPS):
            directions /= np.linalg.norm(directions, axis=0)
            products = whitened @ directions
            is_nearest = np.abs(products).argmax(1)[:, None] == np.arange(n_filters)
            directions += whitened.T @ (products * is_nearest)
        filters = whitening @ (directions / np.linalg.norm(directions, axis=0))
        filters -= filters.mean(0)
        return cls((filters / max(np.std(patches @ filters), 1e-3)).astype(np.float32), softening)

    @property
    def n_responses(self) -> int:
        """The number of responses to a patch."""
        return 2 * self.filters.shape[1]

    def pictures(self) -> np.ndarray:
        """Return the filters as (filter, row, column, channel)."""
        return self.filters.T.reshape(self.filters.shape[1], SIDE, SIDE, -1).swapaxes(1, 2)

    def pooled(
        self, images: np.ndarray, weights: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """Sum the patches' responses, times their ``weights``, by the (cell, pixel) matrices."""
        out = np.empty((len(images), len(rows), len(columns), self.n_responses), np.float32)
        _pool(self._bank(images), _padded(images), weights, rows.ravel(), columns.ravel(), out)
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
        _weigh(self._bank(images), _padded(images), weights, rows, columns, slopes, out)
        return out

    def _bank(self, images: np.ndarray) -> _Bank:
        width, n_channels = images.shape[2:]
        return _Bank(
            filters=np.array(self.filters, order="C"),
            softening=np.float32(self.softening),
            strip=np.empty((width + SIDE) * SIDE * n_channels, np.float32),
            products=np.empty((width, self.filters.shape[1]), np.float32),
            responses=np.empty((width, self.n_responses), np.float32),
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


def _padded(images: np.ndarray) -> np.ndarray:
    margins = SIDE // 2, (SIDE - 1) // 2
    return np.ascontiguousarray(
        np.pad(images, ((0, 0), margins, margins, (0, 0)), "edge"), np.float32
    )
