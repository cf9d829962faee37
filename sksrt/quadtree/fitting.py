"""Empirical Bayes: the prior that maximises the training images' evidence, found by EM.

Trees and leaf parameters are the hidden variables, and the E-step is exact. The leaves' prior is
fitted on a bounded sample of tiles, so the cost of a fit stops growing with the training set.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from .._images import Images, group_by_size
from .._parallel import parallel_map, sent_once
from .._units import robust_range
from .choices import Fixed
from .forest import Forest
from .leaf_em import Expectations, Grain, expect, maximize, starting_prior
from .model import N_LEVELS, Model, bulk_of
from .neighbors import design_of, taps_of
from .normal_gamma import LeafPrior, design_statistics, with_rounding_noise
from .posterior import weigh_blocks
from .tiles import Tile, largest_shape, sample_tiles

MOST_STEPS = 60
_TOLERANCE = 3e-4  # nats a value, in the channels that are learned
_QUICK_STEPS = 16
_TILE_CELLS, _SAMPLE_CELLS, _GROUP_CELLS = 16, 2**14, 2**10  # a side, and two areas
_LARGEST_SIDE_FOR_SPLITS, _CELLS_FOR_SPLITS = 512, 2**17


class Fit(NamedTuple):
    """A fitted prior, and the sample's log evidence per value at each EM step."""

    model: Model
    history: list[float]
    converged: bool


class _Tally(NamedTuple):
    """What the E-step finds in one group of tiles."""

    log_evidence: float
    split_counts: np.ndarray
    sums: list[Expectations]  # for each channel that is learned


def fit_model(
    images: Images,
    n_neighbors: int,
    min_block_size: int,
    fixed: Fixed,
    n_jobs: int | None = None,
    finish_step: Callable[[], bool] = lambda: False,
) -> Fit:
    """Fit the parts of the prior that are not fixed."""
    value_range, largest = robust_range(images), largest_shape(images)
    if not (value_range == (0, 0) or 1e-50 < np.abs(value_range).max() < 1e50):
        raise ValueError(f"Values in the range {value_range} are too large or small. Rescale them.")
    model = Model((), np.zeros(N_LEVELS), min_block_size, 0.0, value_range, 0.0, largest)
    levels = list(model.splitting_levels(N_LEVELS))
    model.split_probs[levels] = fixed.split_probs_by_level(model.n_levels(*largest))[levels]

    n_channels = images[0].shape[2]
    side = _TILE_CELLS * model.cell_size // bulk_of(n_channels)
    n_pixels = _SAMPLE_CELLS * model.cell_size**2 // n_channels
    if not (tiles := sample_tiles(images, side, n_pixels, value_range)):
        raise ValueError("Every pixel is NaN, so there is nothing to fit.")
    values = np.concatenate([tile.inner.ravel() for tile in tiles]).astype(np.float64)
    grain = Grain.of(values, value_range)
    offset = 0.0 if fixed.coefficients else float(np.nanmean(values))
    model = replace(model, offset=offset, rounding_variance=grain.rounding_variance)
    shape = min(largest[0], side), min(largest[1], side)
    groups = _read_groups(model, tiles, shape, n_neighbors)
    starts, learned = _starting_priors(groups, n_neighbors, fixed, grain)
    model = replace(model, priors=tuple(starts))

    history: list[float] = []
    n_values = sum(design[-2].sum() for group in groups for design in group)
    tolerance = _TOLERANCE * max(len(learned), 1) / n_channels
    handles = sent_once(groups, n_jobs)
    while True:
        tasks = [(model, group, shape, learned) for group in handles]
        tallies = list(parallel_map(_e_step, tasks, n_jobs))
        history.append(float(sum(tally.log_evidence for tally in tallies) / n_values))
        converged = len(history) > 1 and history[-1] - history[-2] < tolerance
        if finish_step() or converged or len(history) == MOST_STEPS:
            break
        model = _m_step(model, tallies, starts, learned, fixed)
        if len(history) == 1 and len(groups) > 4:
            # Far from the optimum, one group shows the way as well as all of them do.
            for group in islice(cycle(groups[:-1]), _QUICK_STEPS):
                tally = _e_step(model, group, shape, learned)
                model = _m_step(model, [tally] * len(groups), starts, learned, fixed)
    if fixed.split_probs is None:
        model = _fit_split_probs(model, images, n_jobs)
    return Fit(model, history, converged)


def _read_groups(
    model: Model, tiles: list[Tile], shape: tuple[int, int], n_neighbors: int
) -> list[list[np.ndarray]]:
    """Return each channel's design for each group of tiles. A group is one task of the E-step."""
    _, rows, columns = model.forest(1, *shape).shapes[0]
    step = _GROUP_CELLS // (rows * columns * bulk_of(tiles[0].pixels.shape[3]) ** 2)

    def read(tile: Tile, channel: int) -> np.ndarray:
        window = tile.top, tile.left, rows, columns, model.cell_size
        return design_of(model.centre(tile.pixels), taps_of(n_neighbors, channel), window)

    return [
        [
            np.concatenate([read(tile, channel) for tile in tiles[start : start + step]], axis=2)
            for channel in range(tiles[0].pixels.shape[3])
        ]
        for start in range(0, len(tiles), step)
    ]


def _starting_priors(
    groups: list[list[np.ndarray]], n_neighbors: int, fixed: Fixed, grain: Grain
) -> tuple[list[LeafPrior], list[int]]:
    """Return each channel's starting prior, and the channels that EM has to learn."""
    may_settle = len(groups[0]) > 1 and fixed.coefficients is None and fixed.noise is None
    priors, learned = [], []
    for channel, designs in enumerate(zip(*groups, strict=True)):
        design = np.hstack([each.reshape(len(each), -1) for each in designs])
        prior, is_open = starting_prior(design, (n_neighbors, channel), fixed, grain, may_settle)
        priors.append(prior)
        learned += [channel] * is_open
    return priors, learned


def _e_step(
    model: Model, designs: list[np.ndarray], shape: tuple[int, int], learned: list[int]
) -> _Tally:
    forest = model.forest(designs[0].shape[2] // model.forest(1, *shape).n_cells, *shape)
    rounding, fits = model.rounding_variance, []
    for prior, design in zip(model.priors, designs, strict=True):
        statistics = np.empty((prior.n_statistics, forest.n_nodes))
        design_statistics(design, prior.pairs, prior.gains, statistics)
        fits.append(prior.update(with_rounding_noise(forest.sum_up(statistics), rounding)))
    as_leaf = np.sum([fit.log_evidence for fit in fits], axis=0)
    evidence, splits = forest.weigh(as_leaf, model.split_probs)
    reach = forest.reach(splits)
    chances = reach * (1 - splits)
    sums = [
        expect(model.priors[channel], designs[channel], fits[channel], forest, chances, rounding)
        for channel in learned
    ]
    return _Tally(evidence.sum(), _split_counts(forest, reach, splits), sums)


def _m_step(
    model: Model, tallies: list[_Tally], starts: list[LeafPrior], learned: list[int], fixed: Fixed
) -> Model:
    priors = list(model.priors)
    for index, channel in enumerate(learned):
        parts = zip(*(tally.sums[index] for tally in tallies), strict=True)
        total = Expectations._make(map(sum, parts))
        priors[channel] = maximize(priors[channel], starts[channel], total, fixed)
    model = replace(model, priors=tuple(priors))
    if fixed.split_probs is not None:
        return model
    return _with_split_counts(model, np.sum([tally.split_counts for tally in tallies], axis=0))


def _split_counts(forest: Forest, reach: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Return the expected numbers of blocks that split and of blocks in all, by level."""
    return np.array(
        [np.bincount(forest.levels, each, N_LEVELS) for each in (reach * splits, reach)]
    )


def _with_split_counts(model: Model, counts: np.ndarray) -> Model:
    # Half a block each way keeps both choices open at sizes that training never saw.
    split_probs = (counts[0] + 0.5) / (counts[1] + 1)
    return replace(model, split_probs=np.where(model.split_probs > 0, split_probs, 0))


def _fit_split_probs(model: Model, images: Images, n_jobs: int | None) -> Model:
    """Refit the split probabilities alone, on pieces large enough to show every size of block."""
    side = _LARGEST_SIDE_FOR_SPLITS * model.cell_size // model.bulk**2
    n_pixels = _CELLS_FOR_SPLITS * model.cell_size**2 // model.bulk**4
    tiles = sample_tiles(images, side, n_pixels, model.value_range, most=1024)
    tasks = []
    for _, pieces in group_by_size([tile.inner[0] for tile in tiles]):
        step = model.images_at_once(*pieces.shape[1:3])
        tasks += [(model, pieces[at : at + step], False) for at in range(0, len(pieces), step)]
    groups = list(parallel_map(weigh_blocks, tasks, n_jobs))
    for _ in range(10):
        counts = np.zeros((2, N_LEVELS))
        for forest, as_leaf, _ in groups:
            _, splits = forest.weigh(as_leaf, model.split_probs)
            counts += _split_counts(forest, forest.reach(splits), splits)
        model = _with_split_counts(model, counts)
    return model
