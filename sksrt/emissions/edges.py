"""Terminals that describe a pixel by the direction of the edge through it.

Edges tell shapes apart better than intensities do. But neighbours share their evidence, so this
is no density over pixels, and serves only to compare classes.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.ndimage import gaussian_filter

from .._jit import kernel, subroutine
from .._state import saved_as
from ..lanes.matmul import helper
from ..lanes.simd import LANES, Lanes, if_above, lane_sum, larger, load, splat, sqrt, store
from ..structure import Grid
from .base import Alphabet, PartStyle, normalize, pixel_grid
from .survey import Survey, observed_mean

# How many observations the edges of one cell count as, and its tones relative to that.
_CELL_WEIGHT, _TONE_SHARE = 6.0, 0.3
_FULL_EDGE = 0.7  # of the root mean square gradient
_CELLS = 12  # along a side
N_DIRECTIONS = 8
_SHAPE = N_DIRECTIONS + 1  # the directions, and no edge


@helper
def _clip(value: Lanes) -> Lanes:
    return if_above(value, 1.0, 1.0, larger(value, 0.0))


@helper
def _is_observed(value: Lanes) -> Lanes:
    return if_above(value, -np.inf, 1.0, 0.0)


@subroutine()
def _fill_holes(plane: np.ndarray, height: int, width: int) -> None:
    """Spread known values into NaN pixels, so that a hole's rim is not taken for an edge."""
    before = plane.copy()
    for y in range(height):
        for x in range(width):
            total, weight = splat(0.0), splat(0.0)
            for v in range(max(y - 1, 0), min(y + 2, height)):
                for u in range(max(x - 1, 0), min(x + 2, width)):
                    value, closeness = load(before, v * width + u), 3.0 if v == y or u == x else 1.0
                    total += if_above(value, -np.inf, value * closeness, 0.0)
                    weight += _is_observed(value) * closeness
            own = load(before, y * width + x)
            store(plane, y * width + x, if_above(own, -np.inf, own, total / weight))


@subroutine()
def _grey_plane(pixels: np.ndarray, shape: tuple[int, int, int], margin: int) -> np.ndarray:
    """Return the mean over channels, with the border repeated and the rims of its holes filled."""
    height, width, n_channels = shape
    padded_height, padded_width = height + 2 * margin, width + 2 * margin
    plane, n_holes = np.empty((padded_height * padded_width, LANES)), splat(0.0)
    for y in range(-margin, height + margin):
        for x in range(-margin, width + margin):
            v, u = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
            grey = splat(0.0)
            for c in range(n_channels):
                grey += load(pixels, (v * width + u) * n_channels + c) * (1 / n_channels)
            n_holes += 1.0 - _is_observed(grey)
            store(plane, (y + margin) * padded_width + x + margin, grey)
    for _ in range(margin if lane_sum(n_holes) else 0):
        _fill_holes(plane, padded_height, padded_width)
    return plane


@helper
def _count_directions(dy: Lanes, dx: Lanes, contrast: float, seen: Lanes, out: np.ndarray) -> None:
    """Share a gradient between its nearest axis and its nearest diagonal. The rest is flat."""
    down, up, right, left = (
        larger(dy, 0.0),
        larger(0.0 - dy, 0.0),
        larger(dx, 0.0),
        larger(0.0 - dx, 0.0),
    )
    tall, wide = down + up, right + left
    diagonal = if_above(tall, wide, wide, tall) * np.sqrt(2.0)
    strength = _clip(sqrt(tall * tall + wide * wide) * (1 / contrast))
    scale = seen * strength / larger(diagonal + larger(tall - wide, wide - tall), 1e-300)
    for k, along, across in (0, down, wide), (1, up, wide), (2, right, tall), (3, left, tall):
        store(out, k, larger(along - across, 0.0) * scale)
    for k, a, b in (4, down, right), (5, down, left), (6, up, right), (7, up, left):
        store(out, k, if_above(a, b, b, a) * np.sqrt(2.0) * scale)
    store(out, N_DIRECTIONS, seen * (1.0 - strength))


@helper
def _share(source: np.ndarray, size: int, place: float, out: np.ndarray) -> None:
    """Add ``size`` rows to the two runs of ``out`` on either side of a fractional place."""
    at, after = int(place) * size, place - int(place)
    for k in range(size):
        store(out, at + k, load(out, at + k) + load(source, k) * (1 - after))
        store(out, at + size + k, load(out, at + size + k) + load(source, k) * after)


@kernel()
def _count(
    images: np.ndarray,
    low: float,
    high: float,
    contrast: float,
    taps: np.ndarray,
    row_places: np.ndarray,
    column_places: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum the pixels' counts into cells, one image in each lane."""
    n_images, height, width, n_channels = images.shape
    _, n_rows, n_columns, size = out.shape
    n_taps, padded_width = taps.shape[1], width + taps.shape[1] - 1
    values, sums = images.reshape(n_images, -1), out.reshape(n_images, -1)
    pixels, filtered = np.zeros((values.shape[1], LANES)), np.empty((2 * padded_width, LANES))
    counts, line = np.empty((size, LANES)), np.empty(((n_columns + 1) * size, LANES))
    cells = np.empty(((n_rows + 1) * n_columns * size, LANES))
    for first in range(0, n_images, LANES):
        for lane in range(min(LANES, n_images - first)):
            for k in range(len(pixels)):
                pixels[k, lane] = (values[first + lane, k] - low) / (high - low)
        plane = _grey_plane(pixels, (height, width, n_channels), n_taps // 2)
        cells.fill(0)
        for y in range(height):
            for x in range(2 * padded_width):  # smoothed down the columns, then differentiated
                total = splat(0.0)
                for k in range(n_taps):
                    total += load(plane, (y + k) * padded_width + x // 2) * taps[x % 2, k]
                store(filtered, x, total)
            line.fill(0)
            for x in range(width):
                dy, dx, seen = splat(0.0), splat(0.0), splat(1.0)
                for k in range(n_taps):
                    dy += load(filtered, 2 * (x + k) + 1) * taps[0, k]
                    dx += load(filtered, 2 * (x + k)) * taps[1, k]
                for c in range(n_channels):
                    value = load(pixels, (y * width + x) * n_channels + c)
                    store(counts, _SHAPE + 2 * c, _clip(value))
                    store(counts, _SHAPE + 2 * c + 1, _is_observed(value) - _clip(value))
                    seen = seen * _is_observed(value)
                _count_directions(dy, dx, contrast, seen, counts)
                _share(counts, size, column_places[x], line)
            _share(line, n_columns * size, row_places[y], cells)
        for lane in range(min(LANES, n_images - first)):
            for cell in range(0, sums.shape[1], size):
                for k in range(size):
                    sums[first + lane, cell + k] = cells[cell + k, lane] * weights[k]


@saved_as("edges")
@dataclass(eq=False)
class Edges(Alphabet):
    """Fractional counts of eight edge directions and of "flat", then of light and dark.

    An unobserved pixel has no counts.

    Attributes
    ----------
    low, high : float
        The values that stand for dark and for light.
    blur : float
        The deviation in pixels of the smoothing before the gradient.
    contrast : float
        The gradient at which a pixel is wholly an edge.
    edge_weight, tone_weight : float
        How many observations a pixel's direction and its tone count as.
    """

    name = "edges"
    is_density = False
    # Tall parts keep upright strokes whole, and a class that mixes freely takes in its rivals.
    part_style = PartStyle(tallest=2.01, rule_prior=1e-4, smoothing=0.03)

    low: float
    high: float
    blur: float
    contrast: float
    edge_weight: float
    tone_weight: float
    n_channels: int = 1

    @classmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Smooth by the images' noise, and judge edges by their typical gradient."""
        blur = float(np.sqrt(survey.noise))
        smooth = gaussian_filter(survey.grey, (0, blur, blur), radius=(0, 1, 1))
        steps = smooth[:, 2:] - smooth[:, :-2], smooth[:, :, 2:] - smooth[:, :, :-2]
        gradient = float(np.sqrt(sum(observed_mean(step**2) for step in steps)))
        weight = _CELL_WEIGHT / float(np.prod([np.diff(lines).mean() for lines in grid]))
        return cls(
            survey.low,
            survey.low + survey.span,
            blur=blur,
            contrast=_FULL_EDGE * gradient or 1.0,
            edge_weight=weight,
            tone_weight=weight * _TONE_SHARE / survey.n_channels,
            n_channels=survey.n_channels,
        )

    @classmethod
    def cell_size(cls, shape: tuple[int, ...]) -> float:
        """Return the side of a cell that pools a few edges."""
        return max(np.sqrt(shape[0] * shape[1]) / _CELLS, min(2, min(shape[:2]) / 8), 1)

    @classmethod
    def suits(cls, survey: Survey) -> bool:
        """Tell whether the images are large enough to have shapes."""
        return survey.has_room_for_shapes

    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Return each pixel's counts."""
        return self.cell_statistics(images, pixel_grid(images.shape[1:3]))

    def cell_statistics(self, images: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the counts in each cell. A pixel is shared between the nearest cells' centres."""
        reach = round(2 * self.blur)
        bell = normalize(np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(self.blur, 0.1)) ** 2))
        taps = np.array([np.convolve(bell, [0.25, 0.5, 0.25]), np.convolve(bell, [-1, 0, 1])])
        centres = [(lines[1:] + lines[:-1] - 1) / 2 for lines in grid]
        places = [
            np.interp(np.arange(n), c, np.arange(len(c)))
            for n, c in zip(images.shape[1:], centres, strict=False)
        ]
        out = np.empty((len(images), *map(len, centres), len(self._weights)))
        _count(
            np.require(images, float, ["C", "W"]),
            low=float(self.low),
            high=float(self.high),
            contrast=float(self.contrast),
            taps=taps,
            row_places=places[0],
            column_places=places[1],
            weights=self._weights,
            out=out,
        )
        return out

    @property
    def n_tones(self) -> int:
        """The number of channels whose light and dark are counted."""
        return self.n_channels

    @property
    def _weights(self) -> np.ndarray:
        return np.repeat([self.edge_weight, self.tone_weight], [_SHAPE, 2 * self.n_tones])

    def pixel_shares(
        self, images: np.ndarray, grid: Grid, slopes: np.ndarray, notes: Any
    ) -> np.ndarray:
        """Share each pixel's score with the neighbours that its edge was found from."""
        return gaussian_filter(super().pixel_shares(images, grid, slopes, notes), (0, 1.5, 1.5))

    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Return the counts' frequencies, times the weights."""
        edges, tones = np.split(np.maximum(statistics, 0), [_SHAPE], -1)
        return (
            np.concatenate([normalize(edges), normalize(tones, self.n_tones)], -1) * self._weights
        )

    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the log frequencies."""
        return np.log(np.maximum(emissions / self._weights, np.finfo(float).tiny))

    def n_free_parameters(self, emissions: np.ndarray) -> int:
        """Count the frequencies, less one a group."""
        return len(emissions) * (N_DIRECTIONS + self.n_tones)

    def embed(self, emissions: np.ndarray) -> np.ndarray:
        """Return the weighted frequencies."""
        return emissions / (self.edge_weight + self.tone_weight)

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean tone."""
        return self.low + (self.high - self.low) * emissions[:, _SHAPE::2] / self.tone_weight
