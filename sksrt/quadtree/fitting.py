"""Empirical Bayes: the prior that maximises the training images' evidence, found by EM.

Trees and leaf parameters are the hidden variables, and the E-step is exact. The leaves' prior is
fitted on a bounded sample of tiles, so the cost of a fit stops growing with the training set.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._parallel import parallel_map, sent_once
from .choices import Fixed
from .forest import Forest
from .leaf_em import Expectations, broad_prior, expect, maximize, settled_prior
from .model import N_LEVELS, Model
from .neighbors import design_of, taps_of
from .normal_gamma import LeafPrior, design_statistics, with_rounding_noise
from .posterior import weigh_blocks
from .tiles import Tile, sample_tiles

MOST_STEPS = 60
_TOLERANCE = 1e-4  # nats a value
_TILE_CELLS, _SAMPLE_CELLS, _GROUP_CELLS = 16, 2**14, 2**11  # a side, and two areas
_LARGEST_SIDE_FOR_SPLITS, _CELLS_FOR_SPLITS = 512, 2**17


def fit_model(
    images: np.ndarray,
    n_neighbors: int,
    min_block_size: int,
    fixed: Fixed,
    n_jobs: int | None = None,
    finish_step: Callable[[], bool] = lambda: False,
) -> tuple[Model, list[float]]:
    """Return the fitted prior, and the sample's log evidence per value at each EM step."""
    value_range = float(images.min()), float(images.max())
    if not (value_range == (0, 0) or 1e-50 < np.abs(value_range).max() < 1e50):
        raise ValueError(f"Values in the range {value_range} are too large or small. Rescale them.")
    model = Model((), np.zeros(N_LEVELS), min_block_size, 0.0, value_range, 0.0)
    levels = list(model.splitting_levels(N_LEVELS))
    n_levels = model.n_levels(*images.shape[1:3])
    model.split_probs[levels] = fixed.split_probs_by_level(n_levels)[levels]

    side = _TILE_CELLS * model.cell_size
    tiles = sample_tiles(images, side, _SAMPLE_CELLS * model.cell_size**2 // images.shape[3])
    values = np.concatenate([tile.pixels.ravel() for tile in tiles]).astype(np.float64)
    scale, rounding = _spread_and_resolution(values)
    offset = 0.0 if fixed.coefficients else float(values.mean())
    model = replace(model, offset=offset, rounding_variance=rounding)
    shape = min(images.shape[1], side), min(images.shape[2], side)
    groups = _read_groups(model, tiles, shape, n_neighbors)
    starts, learned = _starting_priors(groups, n_neighbors, fixed, scale, rounding)
    model = replace(model, priors=tuple(starts))

    history: list[float] = []
    n_values = sum(design[-2].sum() for group in groups for design in group)
    handles = sent_once(groups, n_jobs)
    while True:
        tasks = [(model, group, shape, learned) for group in handles]
        evidence, counts, sums = zip(*parallel_map(_e_step, tasks, n_jobs), strict=True)
        history.append(float(sum(evidence) / n_values))
        if finish_step() or has_converged(history) or len(history) == MOST_STEPS:
            break
        priors = list(model.priors)
        for channel, parts in zip(learned, zip(*sums, strict=True), strict=True):
            total = Expectations._make(map(sum, zip(*parts, strict=True)))
            priors[channel] = maximize(priors[channel], starts[channel], total, fixed)
        model = replace(model, priors=tuple(priors))
        if fixed.split_probs is None:
            model = _with_split_counts(model, np.sum(counts, axis=0))
    if fixed.split_probs is None:
        model = _fit_split_probs(model, images, n_jobs)
    return model, history


def has_converged(history: list[float]) -> bool:
    """Say whether the last EM step gained next to nothing."""
    return len(history) > 1 and history[-1] - history[-2] < _TOLERANCE


def _spread_and_resolution(values: np.ndarray) -> tuple[float, float]:
    """Return the values' deviation, and the variance of rounding to their 256 or more levels."""
    levels = np.unique(values)
    if len(levels) == 1:
        scale = abs(float(levels[0])) or 1.0
        return scale, (scale / 255) ** 2 / 12
    scale = float(values.std())
    step = min(np.diff(levels).min(), (levels[-1] - levels[0]) / 255)
    return scale, float(max(step, 1e-3 * scale) ** 2 / 12)


def _read_groups(
    model: Model, tiles: list[Tile], shape: tuple[int, int], n_neighbors: int
) -> list[list[np.ndarray]]:
    """Return each channel's design for each group of tiles. A group is one task of the E-step."""
    _, rows, columns = model.forest(1, *shape).shapes[0]
    step = _GROUP_CELLS // (rows * columns)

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
    groups: list[list[np.ndarray]], n_neighbors: int, fixed: Fixed, scale: float, rounding: float
) -> tuple[list[LeafPrior], list[int]]:
    """Return each channel's starting prior, and the channels that EM has to learn."""
    may_settle = len(groups[0]) > 1 and fixed.coefficients is None and fixed.noise is None
    priors, learned = [], []
    for channel, designs in enumerate(zip(*groups, strict=True)):
        design = np.hstack([each.reshape(len(each), -1) for each in designs])
        layout = n_neighbors, channel
        prior = settled_prior(design, layout, scale, rounding) if may_settle else None
        if prior is None:
            prior = broad_prior(design, layout, fixed, scale, rounding)
            learned.append(channel)
        priors.append(prior)
    return priors, learned


def _e_step(
    model: Model, designs: list[np.ndarray], shape: tuple[int, int], learned: list[int]
) -> tuple[float, np.ndarray, list[Expectations]]:
    """Return a group's log evidence, its counts of splits, and its learned channels' sums."""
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
    return evidence.sum(), _split_counts(forest, reach, splits), sums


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
