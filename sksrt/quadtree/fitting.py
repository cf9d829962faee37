"""Empirical Bayes: the prior that maximises the training images' evidence, found by EM.

Trees and leaf parameters are the hidden variables, and the E-step is exact. The leaves' prior is
fitted on a bounded sample of tiles, so the cost of a fit stops growing with the training set.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import digamma

from .._jit import kernel
from .._parallel import parallel_map
from .choices import Fixed
from .forest import Forest
from .model import N_LEVELS, Model
from .neighbors import CONSTANT, design_of, pairs_of, taps_of
from .normal_gamma import (
    LeafPosteriors,
    LeafPrior,
    design_statistics,
    gamma_shape,
    unpack,
    with_rounding_noise,
)
from .posterior import weigh_blocks
from .tiles import Tile, sample_tiles

MOST_STEPS = 60
_TOLERANCE = 1e-4  # nats a value
_TILE_CELLS, _SAMPLE_CELLS = 16, 2**14  # a tile's side, and the sample's area
_LARGEST_SIDE_FOR_SPLITS, _CELLS_FOR_SPLITS = 512, 2**18
_PSEUDO_LEAVES = 1.0  # drawn from the starting prior; they keep a fit to few pixels sane


@dataclass(frozen=True)
class _Channel:
    """One channel of the sample, and where its EM started."""

    design: np.ndarray
    contrasts: np.ndarray  # the terms of each pixel's noise factor, or zeros beyond the image
    start: LeafPrior
    rounding_variance: float
    is_settled: bool  # whether EM has nothing to learn


def fit_model(
    images: np.ndarray,
    n_neighbors: int,
    min_block_size: int,
    fixed: Fixed,
    n_jobs: int | None = None,
    finish_step: Callable[[], bool] = lambda: False,
) -> tuple[Model, list[float]]:
    """Return the fitted prior, and the sample's log evidence per value before each EM step."""
    value_range = float(images.min()), float(images.max())
    model = Model((), np.zeros(N_LEVELS), min_block_size, 0.0, value_range, 0.0)
    split_probs = np.zeros(N_LEVELS)
    levels = list(model.splitting_levels(N_LEVELS))
    split_probs[levels] = fixed.split_probs_by_level(model.n_levels(*images.shape[1:3]))[levels]

    side = _TILE_CELLS * model.cell_size
    tiles = sample_tiles(images, side, _SAMPLE_CELLS * model.cell_size**2)
    values = np.concatenate([tile.pixels.ravel() for tile in tiles]).astype(np.float64)
    offset = 0.0 if fixed.coefficients else float(values.mean())
    scale, rounding_variance = _spread_and_resolution(values)
    model = replace(
        model, split_probs=split_probs, offset=offset, rounding_variance=rounding_variance
    )
    forest = model.forest(len(tiles), min(images.shape[1], side), min(images.shape[2], side))
    channels = [
        _start(model, tiles, forest, (n_neighbors, channel), fixed, scale)
        for channel in range(images.shape[3])
    ]
    model = replace(model, priors=tuple(channel.start for channel in channels))

    history: list[float] = []
    n_values = sum(channel.design[-2].sum() for channel in channels)
    while len(history) < MOST_STEPS:
        fits = [
            prior.update(forest.sum_up(_statistics(prior, channel, forest)))
            for prior, channel in zip(model.priors, channels, strict=True)
        ]
        as_leaf = np.sum([fit.log_evidence for fit in fits], axis=0)
        evidence, splits = forest.weigh(as_leaf, model.split_probs)
        history.append(float(evidence.sum() / n_values))
        if len(history) > 1 and history[-1] - history[-2] < _TOLERANCE:
            break
        reach = forest.reach(splits)
        priors = tuple(
            _improve(*own, forest, reach * (1 - splits), fixed)
            for own in zip(model.priors, channels, fits, strict=True)
        )
        model = replace(model, priors=priors)
        if fixed.split_probs is None:
            model = _with_split_counts(model, _split_counts(forest, reach, splits))
        if finish_step():
            break
    if fixed.split_probs is None:
        model = _fit_split_probs(model, images, n_jobs)
    return model, history


def _spread_and_resolution(values: np.ndarray) -> tuple[float, float]:
    """Return the values' deviation, and the variance of rounding to their 256 or more levels."""
    levels = np.unique(values)
    if len(levels) == 1:
        scale = abs(float(levels[0])) or 1.0
        return scale, (scale / 255) ** 2 / 12
    scale = float(values.std())
    step = min(np.diff(levels).min(), (levels[-1] - levels[0]) / 255)
    return scale, float(max(step, 1e-3 * scale) ** 2 / 12)


def _start(
    model: Model,
    tiles: list[Tile],
    forest: Forest,
    layout: tuple[int, int],
    fixed: Fixed,
    scale: float,
) -> _Channel:
    """Read one channel of the sample, and centre a broad prior on its least-squares fit."""
    taps, pairs, grid = taps_of(*layout), pairs_of(*layout), forest.shapes[0][1:]
    design = np.concatenate(
        [
            design_of(
                model.centre(tile.pixels), taps, (tile.top, tile.left, *grid, model.cell_size)
            )
            for tile in tiles
        ],
        axis=2,
    )
    flat, rounding_variance = design.reshape(len(taps), -1), model.rounding_variance
    contrasts = np.vstack([flat[-2], np.abs(flat[pairs[:, 0]] - flat[pairs[:, 1]])])
    units = np.append(np.full(len(taps) - 2, scale**2), 1.0)
    gram = flat[:-1] @ flat[:-1].T + np.diag(units)
    mean = np.linalg.solve(gram, flat[:-1] @ flat[-1])
    n_pixels = flat[-2].sum()
    variance = max(np.sum((flat[-1] - mean @ flat[:-1]) ** 2) / n_pixels, rounding_variance)
    precision = 16 * gram / n_pixels + np.diag(units) * variance / scale**2

    gains = np.append(1.0, np.zeros(len(pairs)))
    is_learned = fixed.coefficients is None and fixed.noise is None
    if (
        is_learned
        and tiles[0].pixels.shape[3] > 1
        and (copy := _exact_copy(flat, taps)) is not None
    ):
        # An opaque or repeated channel would reward large leaves without limit, and so decide the
        # tree. Under a prior this sharp, it has the same evidence in every tree.
        noise = 1e8, 1e8 * rounding_variance / 8
        prior = LeafPrior(*layout, copy, 1e6 * np.diag(units), *noise, gains)
        return _Channel(design, contrasts, prior, rounding_variance, True)
    if fixed.noise is None:
        typical = contrasts[1:].sum() / n_pixels
        gains[1:] = 3 / max(typical, np.sqrt(rounding_variance))
    factor = gains @ contrasts.sum(1) / n_pixels
    shape, rate = fixed.noise or (2.0, 2 * max(variance / factor, rounding_variance))
    mean, precision = fixed.coefficients[layout[1]] if fixed.coefficients else (mean, precision)
    prior = LeafPrior(*layout, mean, precision, shape, rate, gains)
    return _Channel(design, contrasts, prior, rounding_variance, False)


def _exact_copy(design: np.ndarray, taps: np.ndarray) -> np.ndarray | None:
    """Return the coefficients of a channel that is constant or repeats an earlier one."""
    design = design[:, design[-2] > 0]
    for tap in np.flatnonzero(~taps[:-1, 1:].any(1)):
        factor = design[-1, 0] if taps[tap, 0] == CONSTANT else 1.0
        if np.array_equal(factor * design[tap], design[-1]):
            return factor * np.eye(len(taps) - 1)[tap]
    return None


def _statistics(prior: LeafPrior, channel: _Channel, forest: Forest) -> np.ndarray:
    statistics = np.empty((prior.n_statistics, forest.n_nodes))
    design_statistics(channel.design, prior.pairs, prior.gains, statistics)
    return with_rounding_noise(statistics, channel.rounding_variance)


def _improve(
    prior: LeafPrior,
    channel: _Channel,
    fit: LeafPosteriors,
    forest: Forest,
    chances: np.ndarray,
    fixed: Fixed,
) -> LeafPrior:
    """Take one channel's M-step, given each node's posterior chance of being a leaf."""
    if channel.is_settled:
        return prior
    start, n_leaves = channel.start, chances.sum() + _PSEUDO_LEAVES
    moments = _moments(fit.mean, fit.minus_covariance, fit.shape / fit.rate, chances)
    total = unpack(moments.sum(1))
    filter_ = np.append(start.mean, -1)
    total += _PSEUDO_LEAVES * start.shape / start.rate * np.outer(filter_, filter_)
    total[:-1, :-1] += _PSEUDO_LEAVES * np.linalg.inv(start.precision)

    if fixed.coefficients is None:
        mean = -total[-1, :-1] / total[-1, -1]
        precision = np.linalg.inv((total[:-1, :-1] + np.outer(mean, total[-1, :-1])) / n_leaves)
        prior = replace(prior, mean=mean, precision=(precision + precision.T) / 2)
    if fixed.noise is None:
        log_tau = chances @ (digamma(fit.shape) - np.log(fit.rate))
        log_tau += _PSEUDO_LEAVES * (digamma(start.shape) - np.log(start.rate))
        tau = total[-1, -1] / n_leaves
        shape = float(gamma_shape(np.log(tau) - log_tau / n_leaves))
        cell_tau = forest.sum_down(moments)[-1]
        errors = _expected_errors(channel.design, moments)
        errors += channel.rounding_variance * cell_tau
        gains = _improve_gains(prior.gains, channel.contrasts, errors.ravel())
        prior = replace(prior, shape=shape, rate=shape / tau, gains=gains)
    return prior


def _improve_gains(gains: np.ndarray, contrasts: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Take multiplicative steps, none of which lowers the expected log likelihood."""
    for _ in range(2):
        weights = 1 / np.maximum(gains @ contrasts, gains[0])
        found, expected = contrasts @ (errors * weights**2), contrasts @ weights
        ratios = np.divide(found, expected, np.ones(len(gains)), where=expected > 0)
        gains = gains * np.sqrt(np.maximum(ratios, 0.25))
    return gains


@kernel()
def _moments(
    mean: np.ndarray, minus_covariance: np.ndarray, tau: np.ndarray, chances: np.ndarray
) -> np.ndarray:
    """Return the triangle of ``chance × E[τ f fᵀ]``, where ``f = (θ, -1)`` maps design to error."""
    n_coefficients, n_nodes = mean.shape
    moments = np.empty((len(minus_covariance) + n_coefficients + 1, n_nodes))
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
    return moments


@kernel(fastmath={"contract"})
def _expected_errors(design: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Return each pixel's expectation of ``τ`` times its squared error."""
    n_taps, area, n_cells = design.shape
    errors = np.zeros((area, n_cells))
    for i in range(n_taps):
        for j in range(i + 1):
            moment, times = moments[i * (i + 1) // 2 + j], 1.0 if i == j else 2.0
            for place in range(area):
                for cell in range(n_cells):
                    product = design[i, place, cell] * design[j, place, cell]
                    errors[place, cell] += times * moment[cell] * product
    return errors


def _split_counts(forest: Forest, reach: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Return the expected numbers of blocks that split and of blocks in all, by level."""
    return np.array(
        [np.bincount(forest.levels, each, N_LEVELS) for each in (reach * splits, reach)]
    )


def _with_split_counts(model: Model, counts: np.ndarray) -> Model:
    # Half a block each way keeps both choices open at sizes that training never saw.
    split_probs = (counts[0] + 0.5) / (counts[1] + 1)
    return replace(model, split_probs=np.where(model.split_probs > 0, split_probs, 0))


def _fit_split_probs(model: Model, images: np.ndarray, n_jobs: int | None) -> Model:
    """Refit the split probabilities alone, on pieces large enough to show every size of block."""
    side, n_pixels = (
        _LARGEST_SIDE_FOR_SPLITS * model.cell_size,
        _CELLS_FOR_SPLITS * model.cell_size**2,
    )
    by_shape: dict[tuple[int, int], list[np.ndarray]] = {}
    for pixels, top, left, height, width in sample_tiles(images, side, n_pixels, most=1024):
        piece = pixels[:, top : top + height, left : left + width]
        by_shape.setdefault((height, width), []).append(piece)
    tasks = []
    for (height, width), pieces in by_shape.items():
        step = model.images_at_once(height, width)
        for start in range(0, len(pieces), step):
            tasks.append((model, np.concatenate(pieces[start : start + step]), False))
    groups = list(parallel_map(weigh_blocks, tasks, n_jobs))
    for _ in range(10):
        counts = np.zeros((2, N_LEVELS))
        for forest, as_leaf, _ in groups:
            _, splits = forest.weigh(as_leaf, model.split_probs)
            counts += _split_counts(forest, forest.reach(splits), splits)
        model = _with_split_counts(model, counts)
    return model
