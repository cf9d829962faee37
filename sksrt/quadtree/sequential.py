"""The posterior updated one pixel at a time, and the predictive mixture that it gives.

A pixel touches only the blocks on its path, so it costs O(depth). Blocks are met in raster order,
so only one row of them is kept for each level.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit

from .._jit import kernel
from ..lanes.simd import LANES, add_product, empty_lanes, lane_sum, load, splat, store
from .model import Model
from .neighbors import REACH, read_tap
from .normal_gamma import noise_factor

_TINY = 1e-300
_DOF, _SQUARES, _PEAK = range(3)  # twice the shape, twice the rate, and Γ((dof+1)/2) / Γ(dof/2)


class Mixtures(NamedTuple):
    """For each of some pixels, a Student's t distribution for each block on its path, upwards."""

    weights: np.ndarray
    locations: np.ndarray
    scales: np.ndarray
    dofs: np.ndarray


class _Layout(NamedTuple):
    """Where each level's blocks are."""

    shifts: np.ndarray  # the logarithm of their side
    columns: np.ndarray
    first_nodes: np.ndarray
    first_slots: np.ndarray


class _Blocks(NamedTuple):
    """The posteriors of one row of blocks at each level, and in a last slot the prior."""

    matrices: np.ndarray  # in lanes: each slot's rows of precision⁻¹, then its mean
    noises: np.ndarray
    log_odds: np.ndarray  # of a split, for every node


class SequentialPass:
    """Reads an image channel by channel, each in raster order.

    Parameters
    ----------
    model : Model
        The prior.
    shape : tuple of int
        The image's (height, width, channels).
    n_levels : int, optional
        The height of the trees. By default one tree covers the image.
    """

    def __init__(self, model: Model, shape: tuple[int, ...], n_levels: int | None = None) -> None:
        self.model, self.forest = model, model.forest(1, shape[0], shape[1], n_levels)
        self.log_evidence = 0.0
        self._pixels, self._position = np.zeros((1, *shape)), 0
        self._log_odds = logit(model.split_probs)[self.forest.levels]
        columns = np.array([shape[2] for shape in self.forest.shapes])
        shifts = np.arange(len(columns)) + model.cell_size.bit_length() - 1
        self._layout = _Layout(shifts, columns, self.forest.starts, np.cumsum(columns) - columns)
        self._begin_channel(0)

    def predict(self) -> Mixtures:
        """Return the distribution of the next value."""
        return self._run(0)

    def observe(self, values: np.ndarray) -> Mixtures:
        """Read the next values of one channel, and return what was predicted for each.

        A NaN teaches nothing, and later pixels read its prediction in its place.
        """
        n_channels = self._pixels.shape[3]
        plane = self._pixels.reshape(-1, n_channels)[:, self._prior.channel]
        plane[self._position : self._position + len(values)] = self.model.centre(values)
        mixtures = self._run(len(values))
        self._position += len(values)
        if self._position == len(plane) and self._prior.channel + 1 < n_channels:
            self._begin_channel(self._prior.channel + 1)
        return mixtures

    def split_probs(self) -> np.ndarray:
        """Return each node's probability of a split, given the values so far."""
        return expit(self._log_odds)

    def _begin_channel(self, channel: int) -> None:
        """Start new regressions. The posterior over trees carries on."""
        prior = self._prior = self.model.priors[channel]
        size, n_slots = len(prior.mean), self._layout.columns.sum() + 1
        matrices = empty_lanes(n_slots * (size + 1) * -(-size // LANES))
        fresh = matrices.reshape(n_slots, size + 1, -1)[-1]
        fresh[:] = 0
        fresh[:, :size] = np.vstack([np.linalg.inv(prior.precision), prior.mean])
        peak = np.exp(gammaln(prior.shape + 0.5) - gammaln(prior.shape))
        noises = np.tile([2.0 * prior.shape, 2 * prior.rate, peak], (n_slots, 1))
        self._blocks, self._position = _Blocks(matrices, noises, self._log_odds), 0

    def _run(self, count: int) -> Mixtures:
        prior, found = self._prior, Mixtures(*np.empty((4, max(count, 1), self.forest.n_levels)))
        span = self._position, self._position + count
        self.log_evidence += _advance(
            self._pixels,
            prior.taps,
            prior.pairs,
            prior.gains,
            self._layout,
            self._blocks,
            span,
            found,
        )
        return found._replace(locations=found.locations + self.model.offset)


@kernel(fastmath={"contract"})
def _advance(
    pixels: np.ndarray,
    taps: np.ndarray,
    pairs: np.ndarray,
    gains: np.ndarray,
    layout: _Layout,
    blocks: _Blocks,
    span: tuple[int, int],
    found: Mixtures,
) -> float:
    """Return the log density of a span of pixels, or only predict its first if it is empty."""
    (shifts, columns, first_nodes, first_slots), (matrices, noises, log_odds) = layout, blocks
    weights, locations, scales, dofs = found
    size, n_levels, width = len(taps) - 1, len(shifts), pixels.shape[2]
    n_vectors, channel, total = -(-size // LANES), taps[size, 0], 0.0
    stride = (size + 1) * n_vectors
    design_lanes, pull_lanes = np.zeros((n_vectors, LANES)), np.zeros((n_levels * n_vectors, LANES))
    design, pulls = design_lanes.reshape(-1), pull_lanes.reshape(-1)
    spreads, splits, stops = np.empty(n_levels), np.empty(n_levels), np.empty(n_levels)
    for index in range(len(weights)):
        y, x = divmod(span[0] + index, width)
        if y >= REACH and REACH <= x < width - REACH:
            for tap in range(size - 1):
                design[tap] = pixels[0, y + taps[tap, 1], x + taps[tap, 2], taps[tap, 0]]
        else:
            for tap in range(size):
                design[tap] = read_tap(pixels, 0, y, x, taps, tap)
        design[size - 1] = 1.0
        factor, reach, mean = noise_factor(design, pairs, gains), 1.0, 0.0
        for level in range(n_levels - 1, -1, -1):
            shift = shifts[level]
            slot = first_slots[level] + (x >> shift)
            if (y | x) & ((1 << shift) - 1) == 0:
                for row in range(stride):
                    store(
                        matrices, slot * stride + row, load(matrices, len(matrices) - stride + row)
                    )
                for entry in range(3):
                    noises[slot, entry] = noises[-1, entry]
            doubt = centre = splat(0.0)
            for part in range(n_vectors):
                pull, first = splat(0.0), slot * stride + part
                for i in range(size):
                    pull = add_product(
                        False, pull, load(matrices, first + i * n_vectors), load(design, i)
                    )
                store(pull_lanes, level * n_vectors + part, pull)
                doubt += pull * load(design_lanes, part)
                centre += load(matrices, first + size * n_vectors) * load(design_lanes, part)
            spreads[level] = factor + max(lane_sum(doubt), 0.0)  # only rounding makes it negative
            odds = log_odds[first_nodes[level] + (y >> shift) * columns[level] + (x >> shift)]
            ratio = math.exp(-min(abs(odds), 700.0)) if abs(odds) < np.inf else 0.0
            splits[level] = (1.0 if odds > 0 else ratio) / (1 + ratio)
            stops[level] = (ratio if odds > 0 else 1.0) / (1 + ratio)
            weights[index, level], locations[index, level] = reach * stops[level], lane_sum(centre)
            dofs[index, level] = noises[slot, _DOF]
            scales[index, level] = math.sqrt(
                noises[slot, _SQUARES] / noises[slot, _DOF] * spreads[level]
            )
            mean += weights[index, level] * locations[index, level]
            reach = reach * splits[level] if reach * splits[level] > 1e-150 else 0.0
        value, mixed = pixels[0, y, x, channel], 0.0
        if span[0] == span[1]:
            break
        if np.isnan(value):
            pixels[0, y, x, channel] = mean
            continue

        for level in range(n_levels):
            shift = shifts[level]
            slot = first_slots[level] + (x >> shift)
            error, inverse = value - locations[index, level], 1 / spreads[level]
            for part in range(n_vectors):
                step, first = (
                    load(pull_lanes, level * n_vectors + part) * -inverse,
                    slot * stride + part,
                )
                for i in range(size):
                    row, pull = first + i * n_vectors, load(pulls, level * n_vectors * LANES + i)
                    store(matrices, row, add_product(False, load(matrices, row), step, pull))
                row = first + size * n_vectors
                store(matrices, row, load(matrices, row) - step * error)
            dof, squares, peak = noises[slot, _DOF], noises[slot, _SQUARES], noises[slot, _PEAK]
            noises[slot, _DOF], noises[slot, _PEAK] = dof + 1, dof / 2 / peak
            noises[slot, _SQUARES] = squares + error * error * inverse
            tail = math.exp(-(dof + 1) / 2 * math.log(noises[slot, _SQUARES] / squares))
            own = max(peak * tail * math.sqrt(inverse / (math.pi * squares)), _TINY)
            if level:
                node = first_nodes[level] + (y >> shift) * columns[level] + (x >> shift)
                log_odds[node] += math.log(mixed / own)
            mixed = splits[level] * mixed + stops[level] * own
        total += math.log(mixed)
    return total
