"""EM for one channel's leaf prior: where it starts, its expectations, and its M-step."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from .._jit import kernel
from .choices import Fixed
from .forest import Forest
from .neighbors import CONSTANT, pairs_of, taps_of
from .normal_gamma import LeafPosteriors, LeafPrior, gamma_shape, unpack

_PSEUDO_LEAVES = 1.0  # drawn from the starting prior; they keep a fit to few pixels sane


class Grain(NamedTuple):
    """How far some values spread, and how finely they are stored."""

    deviation: float
    rounding_variance: float

    @classmethod
    def of(cls, values: np.ndarray, value_range: tuple[float, float]) -> "Grain":
        """Take the values that are known as rounded to 256 or more levels of their range."""
        known = values[~np.isnan(values)]
        levels = np.unique(known)
        if len(levels) == 1:
            scale = abs(float(levels[0])) or 1.0
            return cls(scale, (scale / 255) ** 2 / 12)
        scale = float(known.std())
        step = min(np.diff(levels).min(), (np.ptp(value_range) or np.ptp(levels)) / 255)
        return cls(scale, float(max(step, 1e-3 * scale) ** 2 / 12))


class Expectations(NamedTuple):
    """What the M-step needs. Every field adds up over images."""

    n_leaves: float
    moments: np.ndarray  # the triangle of τ f fᵀ over leaves, where f = (θ, -1)
    log_tau: float
    gain_slopes: np.ndarray  # the rising and the falling part of the gains' gradient


def starting_prior(
    design: np.ndarray, layout: tuple[int, int], fixed: Fixed, grain: Grain, may_settle: bool
) -> tuple[LeafPrior, bool]:
    """Return a prior for ``design[tap, pixel]``, and whether there is anything left to learn."""
    if may_settle and (prior := _settled_prior(design, layout, *grain)) is not None:
        return prior, False
    return _broad_prior(design, layout, fixed, *grain), True


def _broad_prior(
    design: np.ndarray, layout: tuple[int, int], fixed: Fixed, scale: float, rounding: float
) -> LeafPrior:
    """Centre a prior on the least-squares fit to ``design[tap, pixel]``, but for fixed parts."""
    pairs, units, n_pixels = pairs_of(*layout), _units(design, scale), max(design[-2].sum(), 1)
    gram = design[:-1] @ design[:-1].T + units
    mean = np.linalg.solve(gram, design[:-1] @ design[-1])
    variance = max(np.sum((design[-1] - mean @ design[:-1]) ** 2) / n_pixels, rounding)
    precision = 16 * gram / n_pixels + units * variance / scale**2  # worth one cell of pixels
    if fixed.coefficients is not None:
        mean, precision = fixed.coefficients[layout[1]]
    if fixed.noise is not None:
        return LeafPrior(*layout, mean, precision, *fixed.noise, np.eye(len(pairs) + 1)[0])
    contrast = sum(np.abs(design[one] - design[other]).sum() for one, other in pairs) / n_pixels
    gain = 3 / max(contrast, np.sqrt(rounding))
    rate = 2 * max(variance / (1 + gain * contrast), rounding)
    return LeafPrior(*layout, mean, precision, 2.0, rate, np.append(1.0, [gain] * len(pairs)))


def _settled_prior(
    design: np.ndarray, layout: tuple[int, int], scale: float, rounding: float
) -> LeafPrior | None:
    """Return a sharp prior if the channel is constant or repeats an earlier one.

    Under a learned prior, an opaque or repeated channel would reward large leaves without limit,
    and so decide the tree. Under this one it has the same evidence in every tree.
    """
    taps, is_inside = taps_of(*layout), design[-2] > 0
    for tap in np.flatnonzero(~taps[:-1, 1:].any(1)):
        factor = design[-1, is_inside.argmax()] if taps[tap, 0] == CONSTANT else 1.0
        if np.array_equal(factor * design[tap, is_inside], design[-1, is_inside]):
            mean, gains = factor * np.eye(len(taps) - 1)[tap], np.eye(len(pairs_of(*layout)) + 1)[0]
            return LeafPrior(*layout, mean, 1e6 * _units(design, scale), 1e8, 1e7 * rounding, gains)
    return None


def _units(design: np.ndarray, scale: float) -> np.ndarray:
    """Return a diagonal precision that means the same on any scale of grey."""
    return np.diag([scale**2] * (len(design) - 2) + [1.0])


def expect(
    prior: LeafPrior,
    design: np.ndarray,
    fit: LeafPosteriors,
    forest: Forest,
    chances: np.ndarray,
    rounding: float,
) -> Expectations:
    """Sum over the nodes, given each one's posterior as a leaf and its chance of being one."""
    moments = np.empty((prior.n_statistics - 2, forest.n_nodes))
    _moments(fit.mean, fit.minus_covariance, fit.shape / fit.rate, chances, moments)
    total, log_tau = moments.sum(1), np.sum(chances * (digamma(fit.shape) - np.log(fit.rate)))
    forest.sum_down(moments)
    slopes = np.zeros((2, len(prior.gains)))
    _gain_slopes(design, moments, prior.pairs, prior.gains, rounding, slopes)
    return Expectations(chances.sum(), total, log_tau, slopes)


def maximize(prior: LeafPrior, start: LeafPrior, sums: Expectations, fixed: Fixed) -> LeafPrior:
    """Take the M-step for the parts that are not fixed."""
    n_leaves, total = sums.n_leaves + _PSEUDO_LEAVES, unpack(sums.moments)
    filter_ = np.append(start.mean, -1)
    total += _PSEUDO_LEAVES * start.shape / start.rate * np.outer(filter_, filter_)
    total[:-1, :-1] += _PSEUDO_LEAVES * np.linalg.inv(start.precision)
    if fixed.coefficients is None:
        mean = -total[-1, :-1] / total[-1, -1]
        precision = np.linalg.inv((total[:-1, :-1] + np.outer(mean, total[-1, :-1])) / n_leaves)
        prior = replace(prior, mean=mean, precision=(precision + precision.T) / 2)
    if fixed.noise is None:
        tau = total[-1, -1] / n_leaves
        log_tau = sums.log_tau + _PSEUDO_LEAVES * (digamma(start.shape) - np.log(start.rate))
        shape = float(gamma_shape(np.log(tau) - log_tau / n_leaves))
        # The gains have no closed form. This multiplicative step keeps them positive.
        rising, falling = sums.gain_slopes
        ratios = np.divide(rising, falling, np.ones(len(rising)), where=falling > 0)
        gains = prior.gains * ratios.clip(0.25, 4)
        prior = replace(prior, shape=shape, rate=shape / tau, gains=gains)
    return prior


@kernel()
def _moments(
    mean: np.ndarray,
    minus_covariance: np.ndarray,
    tau: np.ndarray,
    chances: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Fill the triangle of ``chance × E[τ f fᵀ]``, where ``f = (θ, -1)`` maps design to error."""
    n_coefficients, n_nodes = mean.shape
    for i in range(n_coefficients):
        for j in range(i + 1):
            entry = i * (i + 1) // 2 + j
            for node in range(n_nodes):
                product = tau[node] * mean[i, node] * mean[j, node]
                moments[entry, node] = chances[node] * (product - minus_covariance[entry, node])
        for node in range(n_nodes):
            moments[len(minus_covariance) + i, node] = -chances[node] * tau[node] * mean[i, node]
    for node in range(n_nodes):
        moments[-1, node] = chances[node] * tau[node]


@kernel(fastmath={"contract", "reassoc"})
def _gain_slopes(
    design: np.ndarray,
    moments: np.ndarray,
    pairs: np.ndarray,
    gains: np.ndarray,
    rounding: float,
    slopes: np.ndarray,
) -> None:
    """Sum each term of the noise factor ``s``, times ``E[τ error²] / s²`` and times ``1 / s``."""
    n_taps, area, n_cells = design.shape
    terms = np.empty((len(gains), n_cells))
    errors, factors = np.empty(n_cells), np.empty(n_cells)
    for place in range(area):
        for cell in range(n_cells):
            errors[cell], factors[cell] = rounding * moments[-1, cell], gains[0]
            terms[0, cell] = design[n_taps - 2, place, cell]  # 0 beyond the image
        for i in range(n_taps):
            for j in range(i + 1):
                entry, times = i * (i + 1) // 2 + j, 1.0 if i == j else 2.0
                for cell in range(n_cells):
                    product = design[i, place, cell] * design[j, place, cell]
                    errors[cell] += times * moments[entry, cell] * product
        for term in range(1, len(gains)):
            one, other, gain = pairs[term - 1, 0], pairs[term - 1, 1], gains[term]
            for cell in range(n_cells):
                terms[term, cell] = abs(design[one, place, cell] - design[other, place, cell])
                factors[cell] += gain * terms[term, cell]
        for term in range(len(gains)):
            rising = falling = 0.0
            for cell in range(n_cells):
                weight = 1 / factors[cell]
                rising += terms[term, cell] * errors[cell] * weight * weight
                falling += terms[term, cell] * weight
            slopes[0, term] += rising
            slopes[1, term] += falling
