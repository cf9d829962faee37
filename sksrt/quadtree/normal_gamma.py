"""The leaf: a weighted linear regression under a normal-gamma prior, solved for many blocks.

A block's statistics are a column: the lower triangle, row by row, of the sum of ``z zᵀ / s`` over
its pixels' designs ``z`` and noise factors ``s``; then the sum of ``log s``; then the number of
pixels. They add up from children to parent. Blocks lie along the last axis, in the SIMD lanes.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import uint64
from scipy.special import digamma, zeta

from .._jit import kernel
from .neighbors import gather, mend_holes, pairs_of, stand_ins, taps_of

LANES = 64
_FUSE = {"contract"}


@dataclass(frozen=True)
class LeafPrior:
    """One channel's prior: ``τ ~ Gamma(shape, rate)`` and ``θ ~ N(mean, (τ precision)⁻¹)``.

    A pixel's variance is ``s / τ``, where its noise factor ``s`` is ``gains[0]`` plus
    ``gains[1:]`` times the absolute differences between its adjacent neighbours.
    """

    n_neighbors: int
    channel: int
    mean: np.ndarray
    precision: np.ndarray
    shape: float
    rate: float
    gains: np.ndarray

    @property
    def taps(self) -> np.ndarray:
        """The taps of this channel's design."""
        return taps_of(self.n_neighbors, self.channel)

    @property
    def pairs(self) -> np.ndarray:
        """The pairs of taps that ``gains[1:]`` weigh."""
        return pairs_of(self.n_neighbors, self.channel)

    @property
    def n_statistics(self) -> int:
        """The length of a block's column of statistics."""
        return len(self.taps) * (len(self.taps) + 1) // 2 + 2

    @cached_property
    def _as_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The prior as a triangle of pseudo-observations, and the pivots of eliminating it."""
        pull = self.precision @ self.mean
        gram = np.block([[self.precision, pull[:, None]], [pull, self.mean @ pull + 2 * self.rate]])
        pivots = np.append(np.diag(np.linalg.cholesky(self.precision)) ** 2, 2 * self.rate)
        return gram[np.tril_indices(len(gram))], pivots

    def statistics(
        self, images: np.ndarray, window: tuple[int, ...], n_nodes: int, spacing: int = 1
    ) -> np.ndarray:
        """Return ``n_nodes`` columns, the first of which describe the cells of a window.

        Neighbours are read ``spacing`` times as far away as their taps say.
        """
        statistics = np.empty((self.n_statistics, n_nodes))
        taps, others = self.taps * [1, spacing, spacing], stand_ins(images, self.taps)
        _cell_statistics(images, taps, others, self.pairs, self.gains, window, statistics)
        return statistics

    def log_evidence(self, statistics: np.ndarray) -> np.ndarray:
        """Return each block's log marginal likelihood."""
        return self._solve(statistics, sweep=False)[0]

    def update(self, statistics: np.ndarray) -> "LeafPosteriors":
        """Return each block's posterior."""
        evidence, swept = self._solve(statistics, sweep=True)
        n_below = len(swept) - len(self.mean) - 1
        shape = self.shape + statistics[-1] / 2
        return LeafPosteriors(evidence, swept[n_below:-1], swept[:n_below], shape, swept[-1] / 2)

    def _solve(self, statistics: np.ndarray, sweep: bool) -> tuple[np.ndarray, np.ndarray]:
        n_blocks = statistics.shape[1]
        evidence, swept = np.empty(n_blocks), np.empty((len(statistics) - 2, n_blocks * sweep))
        _solve(statistics, *self._as_statistics, float(self.shape), evidence, swept)
        return evidence, swept


@dataclass(frozen=True)
class LeafPosteriors:
    """Normal-gamma posteriors, with blocks along the last axis."""

    log_evidence: np.ndarray
    mean: np.ndarray
    minus_covariance: np.ndarray  # the lower triangle of -precision⁻¹
    shape: np.ndarray
    rate: np.ndarray


def unpack(triangles: np.ndarray) -> np.ndarray:
    """Turn lower triangles along the first axis into symmetric matrices on the last two."""
    i, j = np.indices((math.isqrt(2 * len(triangles)),) * 2)
    return triangles.T[..., np.maximum(i, j) * (np.maximum(i, j) + 1) // 2 + np.minimum(i, j)]


def with_rounding_noise(statistics: np.ndarray, variance: float) -> np.ndarray:
    """Add, in place, what noise of this variance on the predicted pixels would add on average.

    Without it, a fit could gain without bound by predicting a flat or saturated region exactly.
    """
    n_taps = math.isqrt(2 * (len(statistics) - 2))
    statistics[-3] += variance * statistics[-3 - n_taps]  # the constant's square sums the weights
    return statistics


def gamma_shape(gap: np.ndarray) -> np.ndarray:
    """Return the shape of the gamma distribution whose log mean exceeds its mean log by ``gap``."""
    gap = np.maximum(gap, 1e-4)
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # within 2%
    for _ in range(2):
        shape = shape - (np.log(shape) - digamma(shape) - gap) / (1 / shape - zeta(2, shape))
    return shape


@kernel(inline="always")
def noise_factor(design: np.ndarray, pairs: np.ndarray, gains: np.ndarray) -> float:
    """Return the noise factor of one pixel."""
    factor = gains[0]
    for pair in range(len(pairs)):
        factor += gains[pair + 1] * abs(design[pairs[pair, 0]] - design[pairs[pair, 1]])
    return factor


@kernel()
def _cell_statistics(
    images: np.ndarray,
    taps: np.ndarray,
    others: np.ndarray,
    pairs: np.ndarray,
    gains: np.ndarray,
    window: tuple[int, int, int, int, int],
    statistics: np.ndarray,
) -> None:
    n_cells, area = len(images) * window[2] * window[3], window[4] ** 2
    design = np.zeros((len(taps), max(area, 4), LANES))
    for first in range(0, n_cells, LANES):
        count = min(LANES, n_cells - first)
        gather(images, taps, window, first, count, design)
        mend_holes(design, others, count)
        _sum_cells(design, pairs, gains, first, count, statistics)


@kernel()
def design_statistics(
    design: np.ndarray, pairs: np.ndarray, gains: np.ndarray, statistics: np.ndarray
) -> None:
    """Fill the first columns of ``statistics`` from the cells of a design already gathered."""
    n_taps, area, n_cells = design.shape
    part = np.zeros((n_taps, max(area, 4), LANES))
    for first in range(0, n_cells, LANES):
        count = min(LANES, n_cells - first)
        for tap in range(n_taps):
            for place in range(area):
                for lane in range(count):
                    part[tap, place, lane] = design[tap, place, uint64(first + lane)]
        _sum_cells(part, pairs, gains, first, count, statistics)


@kernel(fastmath=_FUSE)
def _sum_cells(
    design: np.ndarray,
    pairs: np.ndarray,
    gains: np.ndarray,
    first: int,
    count: int,
    statistics: np.ndarray,
) -> None:
    """Sum over the pixels of ``count`` cells. Their design is padded to 4 or 16 places."""
    (n_taps, n_places, _), out = design.shape, uint64(first)
    weights, weighted = np.empty(n_places * LANES), np.empty(n_places * LANES)
    flat = design.reshape(n_taps, -1)
    sums, product = np.empty(LANES), np.empty(LANES)
    weights[:] = gains[0]
    for pair in range(len(pairs)):
        one, other, gain = pairs[pair, 0], pairs[pair, 1], gains[pair + 1]
        for pixel in range(len(weights)):
            weights[pixel] += gain * abs(flat[one, pixel] - flat[other, pixel])
    for pixel in range(len(weights)):
        weights[pixel] = 1 / weights[pixel] if flat[n_taps - 2, pixel] > 0 else 1.0

    # A cell has at most 16 pixels, so the product stays in range and one logarithm serves.
    product[:], sums[:] = 1.0, 0.0
    for place in range(n_places):
        for lane in range(count):
            product[lane] *= weights[uint64(place * LANES + lane)]
            sums[lane] += design[n_taps - 2, place, lane]
    for lane in range(count):
        statistics[-2, out + uint64(lane)] = -math.log(product[lane])
        statistics[-1, out + uint64(lane)] = sums[lane]

    for i in range(n_taps):
        for pixel in range(len(weights)):
            weighted[pixel] = weights[pixel] * flat[i, pixel]
        for j in range(i + 1):
            # A constant number of places lets the compiler keep each sum in a register.
            if n_places == 16:
                _sum_products(weighted, flat, j, 16, sums)
            else:
                _sum_products(weighted, flat, j, 4, sums)
            for lane in range(count):
                statistics[i * (i + 1) // 2 + j, out + uint64(lane)] = sums[lane]


@kernel(inline="always")
def _sum_products(
    weighted: np.ndarray, design: np.ndarray, tap: int, n_places: int, sums: np.ndarray
) -> None:
    for lane in range(len(sums)):
        total = 0.0
        for place in range(n_places):
            pixel = uint64(place * LANES + lane)
            total += weighted[pixel] * design[tap, pixel]
        sums[lane] = total


@kernel(inline="always")
def _entry(i: int, j: int) -> int:
    return max(i, j) * (max(i, j) + 1) // 2 + min(i, j)


@kernel(fastmath=_FUSE)
def _solve(
    statistics: np.ndarray,
    prior: np.ndarray,
    pivots: np.ndarray,
    shape: float,
    evidence: np.ndarray,
    swept: np.ndarray,
) -> None:
    """Eliminate the coefficients from prior plus data, which leaves twice the posterior rate.

    Unless ``swept`` is empty, also eliminate upwards. That turns the triangle into minus the
    inverse of the posterior precision, with the posterior mean in its last row.
    """
    n_blocks, n_taps, last = statistics.shape[1], len(pivots), len(prior) - 1
    width, sweep = 2 * LANES, swept.size > 0
    work, inverse, ratio = np.empty((len(prior), width)), np.empty(width), np.empty(width)
    growth, log_growth = np.empty(width), np.empty(width)
    known_size, constant = -1.0, 0.0
    for first in range(0, n_blocks, width):
        count, out = min(width, n_blocks - first), uint64(first)
        for entry in range(len(prior)):
            offset = prior[entry]
            for lane in range(count):
                work[entry, lane] = statistics[entry, out + uint64(lane)] + offset
        growth[:], log_growth[:] = 1.0, 0.0
        for j in range(n_taps - 1):
            diagonal, least, per_least = _entry(j, j), pivots[j], 1 / pivots[j]
            for lane in range(count):
                pivot = max(work[diagonal, lane], least)  # only rounding can lower a pivot
                inverse[lane] = 1 / pivot
                growth[lane] *= pivot * per_least
            if j % 8 == 7 or j == n_taps - 2:
                for lane in range(count):
                    log_growth[lane] += math.log(growth[lane])
                    growth[lane] = 1.0
            begin = 0 if sweep else j + 1
            # From the last row up, so that column j can be overwritten once its row is done.
            for i in range(n_taps - 1, begin - 1, -1):
                if i == j:
                    continue
                beside = _entry(i, j)
                for lane in range(count):
                    ratio[lane] = work[beside, lane] * inverse[lane]
                for k in range(begin, i + 1):
                    if k != j:
                        target, source = work[_entry(i, k)], work[_entry(k, j)]
                        for lane in range(count):
                            target[lane] -= ratio[lane] * source[lane]
                for lane in range(count if sweep else 0):
                    work[beside, lane] = ratio[lane]
            for lane in range(count if sweep else 0):
                work[diagonal, lane] = -inverse[lane]
        for lane in range(count):
            size = statistics[-1, first + lane]
            if size != known_size:
                known_size = size
                constant = math.lgamma(shape + size / 2) - math.lgamma(shape)
                constant += shape * math.log(pivots[-1]) - size / 2 * math.log(math.pi)
            work[last, lane] = max(work[last, lane], pivots[-1])
            misfit = (shape + size / 2) * math.log(work[last, lane])
            log_volume = log_growth[lane] + statistics[-2, first + lane]
            evidence[first + lane] = constant - misfit - log_volume / 2
        for entry in range(len(prior) if sweep else 0):
            for lane in range(count):
                swept[entry, out + uint64(lane)] = work[entry, lane]
