"""The posterior updated one pixel at a time, and the predictive mixture that it gives.

A pixel touches only the blocks on its path, so it costs O(depth). Blocks are met in raster order,
so only one row of them is kept for each level.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from .._jit import kernel
from .model import Model
from .neighbors import read_tap
from .normal_gamma import noise_factor
from .student import density, interval_probability, tail_table

_PIXELS_AT_ONCE = 2**17  # between returns to Python, where Ctrl-C is heard
# The chance of a level drawn evenly instead, as a range coder's finite precision requires. It
# bounds what a surprise can cost.
_ESCAPE = 2.0**-16
_TINY = 1e-300


class Mixture(NamedTuple):
    """A mixture of Student's t distributions, with one for each block on a pixel's path."""

    weights: np.ndarray
    locations: np.ndarray
    scales: np.ndarray
    dofs: np.ndarray


class SequentialPass:
    """Reads an image channel by channel, each in raster order.

    Parameters
    ----------
    model : Model
        The prior.
    shape : tuple of int
        The image's (height, width, channels).
    top_level : int, optional
        The highest grey level. If given, predictions are probabilities of the whole numbers from
        0 to this, with the tails given to the two ends. Otherwise they are densities.
    """

    def __init__(self, model: Model, shape: tuple[int, ...], top_level: int | None = None) -> None:
        self.model, self.forest = model, model.forest(1, *shape[:2])
        self._pixels, self._position = np.zeros((1, *shape)), 0
        self._log_odds = logit(model.split_probs)[self.forest.levels]
        columns = np.array([shape[2] for shape in self.forest.shapes])
        shifts = np.arange(len(columns)) + model.cell_size.bit_length() - 1
        slots = np.cumsum(columns) - columns
        self._layout = np.column_stack([shifts, columns, self.forest.starts[:-1], slots])
        self._table = np.empty((0, 0)) if top_level is None else tail_table()
        self._ends = 0.5 - model.offset, (top_level or 0) - 0.5 - model.offset
        self._escape = (0.0, 0.0) if top_level is None else (_ESCAPE, _ESCAPE / (top_level + 1))
        self._begin_channel(0)

    def predict(self) -> Mixture:
        """Return the distribution of the next value, before any rounding to grey levels."""
        nodes, locations, scales, dofs = self._run(0)[1]
        splits = expit(self._log_odds[nodes.astype(int)])
        reach = np.append(np.cumprod(splits[:0:-1])[::-1], 1)
        return Mixture(reach * (1 - splits), locations + self.model.offset, scales, dofs)

    def observe(self, values: np.ndarray) -> float:
        """Read the next values, and return their log probability given those before."""
        total, (_, height, width, n_channels) = 0.0, self._pixels.shape
        while len(values):
            count = min(len(values), height * width - self._position, _PIXELS_AT_ONCE)
            plane = self._pixels.reshape(-1, n_channels)[:, self._prior.channel]
            plane[self._position : self._position + count] = self.model.centre(values[:count])
            total += self._run(count)[0]
            values, self._position = values[count:], self._position + count
            if self._position == height * width and self._prior.channel + 1 < n_channels:
                self._begin_channel(self._prior.channel + 1)
        return total

    def split_probs(self) -> np.ndarray:
        """Return each node's probability of a split, given the values so far."""
        return expit(self._log_odds)

    def _begin_channel(self, channel: int) -> None:
        """Start new regressions. The posterior over trees carries on."""
        prior = self._prior = self.model.priors[channel]
        size = len(prior.mean)
        # A block's state: rows of precision⁻¹, the mean, then twice the shape and the rate.
        self._fresh = np.zeros((size + 2, -(-size // 8) * 8))
        self._fresh[:size, :size], self._fresh[size, :size] = (
            np.linalg.inv(prior.precision),
            prior.mean,
        )
        self._fresh[-1, :2] = 2 * prior.shape, 2 * prior.rate
        self._blocks = np.empty((self._layout[:, 1].sum(), *self._fresh.shape))
        self._position = 0

    def _run(self, count: int) -> tuple[float, np.ndarray]:
        regression = self._prior.taps, self._prior.pairs, self._prior.gains
        state = self._layout, self._fresh, self._blocks, self._log_odds
        span = self._position, self._position + count
        return _advance(
            self._pixels, *regression, *state, self._table, self._ends, self._escape, span
        )


@kernel(fastmath={"contract", "reassoc"})
def _advance(
    pixels: np.ndarray,
    taps: np.ndarray,
    pairs: np.ndarray,
    gains: np.ndarray,
    layout: np.ndarray,
    fresh: np.ndarray,
    blocks: np.ndarray,
    log_odds: np.ndarray,
    table: np.ndarray,
    ends: tuple[float, float],
    escape: tuple[float, float],
    span: tuple[int, int],
) -> tuple[float, np.ndarray]:
    """Observe a span of pixels, or only predict its first if it is empty.

    Returns their log probability, and the nodes, locations, scales and degrees of freedom on the
    last pixel's path.
    """
    size, n_levels, padded = len(taps) - 1, len(layout), fresh.shape[1]
    design, path = np.zeros(padded), np.empty((4, n_levels))
    gain, total = np.zeros(padded), 0.0
    for position in range(span[0], max(span[1], span[0] + 1)):
        y, x = divmod(position, pixels.shape[2])
        for tap in range(size):
            design[tap] = read_tap(pixels, 0, y, x, taps, tap)
        value, factor = pixels[0, y, x, taps[size, 0]], noise_factor(design, pairs, gains)
        mixed = 0.0
        for level in range(n_levels):
            shift = layout[level, 0]
            node = layout[level, 2] + (y >> shift) * layout[level, 1] + (x >> shift)
            slot = layout[level, 3] + (x >> shift)
            if (y | x) & ((1 << shift) - 1) == 0:
                for i in range(size + 2):
                    for j in range(padded):
                        blocks[slot, i, j] = fresh[i, j]
            spread, location = factor, 0.0
            for i in range(size):
                product = 0.0
                for j in range(padded):
                    product += blocks[slot, i, j] * design[j]
                gain[i] = product
                spread += product * design[i]
                location += blocks[slot, size, i] * design[i]
            spread = max(spread, factor)  # only rounding can lower it
            dof, squares = blocks[slot, size + 1, 0], blocks[slot, size + 1, 1]
            scale = math.sqrt(squares / dof * spread)
            path[0, level], path[1, level] = node, location
            path[2, level], path[3, level] = scale, dof
            if position == span[1]:
                continue

            error, inverse = value - location, 1 / spread
            for i in range(size + 1):
                step = (gain[i] if i < size else -error) * inverse
                for j in range(padded):
                    blocks[slot, i, j] -= step * gain[j]
            blocks[slot, size + 1, 0] = dof + 1
            blocks[slot, size + 1, 1] = squares + error * error * inverse

            if len(table):
                low = -np.inf if value < ends[0] else (error - 0.5) / scale
                high = np.inf if value > ends[1] else (error + 0.5) / scale
                own = max(interval_probability(table, dof, low, high), _TINY)
            else:
                own = max(density(dof, error / scale) / scale, _TINY)
            if level == 0:
                mixed = own
            else:
                odds = log_odds[node]
                log_odds[node] = odds + math.log(mixed / own)
                ratio = math.exp(-min(abs(odds), 700.0))
                likelier, other = (mixed, own) if odds > 0 else (own, mixed)
                mixed = (likelier + ratio * other) / (1 + ratio)
        if position < span[1]:
            total += math.log((1 - escape[0]) * mixed + escape[1])
    return total, path
