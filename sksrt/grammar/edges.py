"""Terminals that describe a pixel by the direction of the edge through it.

Edges tell shapes apart better than intensities do. But neighbours share their evidence, so this
is no density over pixels, and serves only to compare classes.
"""

from dataclasses import dataclass

import numpy as np

from .._jit import kernel
from .alphabets import Alphabet, normalize
from .storage import stored_as
from .structure import Grid

N_DIRECTIONS = 8
_SHAPE = N_DIRECTIONS + 1  # the directions, and no edge


@kernel()
def _fill_holes(plane: np.ndarray, scratch: np.ndarray) -> None:
    """Spread known values into NaN pixels, so that a hole's rim is not taken for an edge."""
    height, width = plane.shape
    for _ in range(3):
        for y in range(height):
            for x in range(width):
                scratch[y, x] = plane[y, x]
        for y in range(height):
            for x in range(width):
                if np.isnan(scratch[y, x]):
                    total = weight = 0.0
                    for v in range(max(y - 1, 0), min(y + 2, height)):
                        for u in range(max(x - 1, 0), min(x + 2, width)):
                            if not np.isnan(scratch[v, u]):
                                closeness = 3.0 if v == y or u == x else 1.0
                                total += closeness * scratch[v, u]
                                weight += closeness
                    plane[y, x] = total / weight


@kernel(fastmath={"contract"})
def _gradient(
    plane: np.ndarray, taps: np.ndarray, down: np.ndarray, right: np.ndarray, scratch: np.ndarray
) -> None:
    """Filter a padded plane by a smoothed derivative, ``taps[1]``, smoothing across it."""
    height, width = down.shape
    for y in range(height):
        smooth, slope, dy, dx = scratch[0], scratch[1], down[y], right[y]
        for x in range(plane.shape[1]):
            smooth[x] = slope[x] = 0.0
        for k in range(taps.shape[1]):
            row, blur, derive = plane[y + k], taps[0, k], taps[1, k]
            for x in range(plane.shape[1]):
                smooth[x] += blur * row[x]
                slope[x] += derive * row[x]
        for x in range(width):
            dy[x] = dx[x] = 0.0
        for k in range(taps.shape[1]):
            smooth_from, slope_from, blur, derive = smooth[k:], slope[k:], taps[0, k], taps[1, k]
            for x in range(width):
                dy[x] += blur * slope_from[x]
                dx[x] += derive * smooth_from[x]


@kernel()
def _count(
    images: np.ndarray,
    taps: np.ndarray,
    background: float,
    contrast: float,
    row_cell: np.ndarray,
    column_cell: np.ndarray,
    out: np.ndarray,
) -> None:
    n_images, height, width, n_channels = images.shape
    margin = taps.shape[1] // 2
    plane = np.empty((height + 2 * margin, width + 2 * margin))
    scratch = np.empty(plane.shape)
    down, right = np.empty((height, width)), np.empty((height, width))
    for n in range(n_images):
        has_holes = False
        for y in range(-margin, height + margin):
            for x in range(-margin, width + margin):
                v, u = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
                grey = 0.0
                for c in range(n_channels):
                    grey += images[n, v, u, c]
                has_holes |= np.isnan(grey)
                is_known = (v == y and u == x) or np.isnan(background)
                plane[y + margin, x + margin] = grey / n_channels if is_known else background
        if has_holes:
            _fill_holes(plane, scratch)
        _gradient(plane, taps, down, right, scratch)
        for y in range(height):
            for x in range(width):
                cell, dy, dx = out[n, row_cell[y], column_cell[x]], down[y, x], right[y, x]
                size = np.sqrt(dy * dy + dx * dx)
                for c in range(n_channels):
                    value = images[n, y, x, c]
                    if np.isnan(value):
                        size = np.nan
                    else:
                        cell[_SHAPE + 2 * c] += min(max(value, 0.0), 1.0)
                        cell[_SHAPE + 2 * c + 1] += 1 - min(max(value, 0.0), 1.0)
                if np.isnan(size):
                    continue
                strength = min(size / contrast, 1.0)
                cell[N_DIRECTIONS] += 1 - strength
                if size > 0:
                    # The gradient is a sum of its nearest axis and its nearest diagonal.
                    diagonal, axial = np.sqrt(2.0) * min(abs(dy), abs(dx)), abs(abs(dy) - abs(dx))
                    scale = strength / (diagonal + axial)
                    cell[4 + 2 * (dy > 0) + (dx > 0)] += diagonal * scale
                    cell[int(dy > 0) if abs(dy) > abs(dx) else 2 + (dx > 0)] += axial * scale


@stored_as("edges")
@dataclass(eq=False)
class Edges(Alphabet):
    """Fractional counts of eight edge directions and of "flat", then of light and dark.

    An unobserved pixel has no counts.

    Attributes
    ----------
    low, high : float
        The values that stand for dark and for light.
    background : float
        The value beyond the border, from 0 to 1, or NaN to repeat the border.
    blur : float
        The deviation in pixels of the smoothing before the gradient.
    contrast : float
        The gradient at which a pixel is wholly an edge.
    edge_weight, tone_weight : float
        How many observations a pixel's direction and its tone count as.
    """

    low: float
    high: float
    background: float
    blur: float
    contrast: float
    edge_weight: float
    tone_weight: float
    n_channels: int = 1

    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Return each pixel's counts."""
        return self.cell_statistics(
            images, (np.arange(images.shape[1] + 1), np.arange(images.shape[2] + 1))
        )

    def cell_statistics(self, images: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the counts in each cell."""
        reach = round(2 * self.blur)
        bell = normalize(np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(self.blur, 0.1)) ** 2))
        taps = np.array([np.convolve(bell, [0.25, 0.5, 0.25]), np.convolve(bell, [-1, 0, 1])])
        cells = [np.repeat(np.arange(len(lines) - 1), np.diff(lines)) for lines in grid]
        out = np.zeros((len(images), len(grid[0]) - 1, len(grid[1]) - 1, len(self._weights)))
        scaled = (images - self.low) / (self.high - self.low)
        _count(scaled, taps, self.background, self.contrast, *cells, out)
        out *= self._weights
        return out

    @property
    def _weights(self) -> np.ndarray:
        return np.repeat([self.edge_weight, self.tone_weight], [_SHAPE, 2 * self.n_channels])

    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Return the counts' frequencies, times the weights."""
        edges, tones = np.split(np.maximum(statistics, 0), [_SHAPE], -1)
        return (
            np.concatenate([normalize(edges), normalize(tones, self.n_channels)], -1)
            * self._weights
        )

    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the log frequencies."""
        return np.log(np.maximum(emissions / self._weights, np.finfo(float).tiny))

    def n_free_parameters(self, emissions: np.ndarray) -> int:
        """Count the frequencies, less one a group."""
        return len(emissions) * (N_DIRECTIONS + self.n_channels)

    def embed(self, emissions: np.ndarray) -> np.ndarray:
        """Return the weighted frequencies."""
        return (emissions / (self.edge_weight + self.tone_weight)) ** P["pw"]

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean tone."""
        return self.low + (self.high - self.low) * emissions[:, _SHAPE::2] / self.tone_weight


P = dict(pw=1.0)
