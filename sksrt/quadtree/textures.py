"""Textures: a few leaf models that all blocks share, learned by EM without labels.

Each leaf of a quadtree chooses one texture. A texture is a mixture of autoregressive components,
of which each 4×4 cell chooses one, along with its own noise precision. Posteriors are averaged
over shifted quadtrees, so that borders need not follow any one tree's blocks.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import digamma, gammaln
from sklearn.cluster import KMeans

from .._parallel import parallel_map
from .forest import cells_along, enlarge, forest_of
from .model import Model
from .neighbors import REACH
from .normal_gamma import gamma_shape, unpack, with_rounding_noise
from .tiles import Tile, corners, sample_tiles

MOST_TEXTURES = 32
_CELL = 4
_N_LEVELS = 6  # roots are 128 pixels a side
_ROOT = 2 ** (_N_LEVELS - 1)
_SPLIT_PROBS = np.append(0, np.full(_N_LEVELS - 1, 0.3))
_N_COMPONENTS = 5
# Cells of a real texture are not independent, so each counts for only this much evidence.
_TEMPER = 0.2
# Every shift of the smallest blocks comes up equally often, along both axes.
_SHIFTS = [(13 * turn % _ROOT, (7 * turn + turn // 2) % _ROOT) for turn in range(16)]
_BLURS = 2.0, 3.0, 5.0, 8.0  # in cells; each gives EM a start
_TRIAL_STEPS, FINAL_STEPS = 6, 8
_SAMPLE_SIDE, _SAMPLE_PIXELS, _TILE_SIDE = 256, 2**18, 512


@dataclass(frozen=True)
class Textures:
    """The components of every texture. Each array's axes start (texture, component)."""

    log_weights: np.ndarray
    theta: tuple[np.ndarray, ...]  # one array for each channel
    shape: np.ndarray  # of the gamma distribution of τ, with channels last
    rate: np.ndarray

    @property
    def n_textures(self) -> int:
        """The number of textures."""
        return len(self.log_weights)


@dataclass(frozen=True)
class _Cells:
    """The statistics of a batch of equal grids of cells, for each channel."""

    statistics: list[np.ndarray]
    grid: tuple[int, int, int]

    @property
    def sizes(self) -> np.ndarray:
        return self.statistics[0][-1]

    @classmethod
    def read(cls, model: Model, tiles: list[Tile]) -> "_Cells":
        rows, columns = np.max([tile.window(_CELL)[2:4] for tile in tiles], axis=0).tolist()
        parts = []
        for tile in tiles:
            pixels, window = model.centre(tile.pixels), (tile.top, tile.left, rows, columns, _CELL)
            n_cells = len(pixels) * rows * columns
            parts.append([prior.statistics(pixels, window, n_cells) for prior in model.priors])
        statistics = [
            with_rounding_noise(np.hstack(channel), model.rounding_variance)
            for channel in zip(*parts, strict=True)
        ]
        return cls(statistics, (sum(len(tile.pixels) for tile in tiles), rows, columns))


def texture_maps(
    model: Model, textures: Textures, images: np.ndarray, n_jobs: int | None = None
) -> np.ndarray:
    """Return each pixel's likeliest texture."""
    n_images, height, width, _ = images.shape
    # A cell's posterior depends on nothing further away than one root.
    margin, places = _ROOT * _CELL + REACH, list(corners(height, width, _TILE_SIDE))
    tasks = [(model, textures, Tile.cut(images, y, x, _TILE_SIDE, margin)) for y, x in places]
    cells = np.empty((n_images, cells_along(height, _CELL), cells_along(width, _CELL)), np.uint8)
    for (y, x), part in zip(places, parallel_map(_map_tile, tasks, n_jobs), strict=True):
        cells[:, y // _CELL :, x // _CELL :][:, : part.shape[1], : part.shape[2]] = part
    return enlarge(cells, _CELL, height, width)


def _map_tile(model: Model, textures: Textures, tile: Tile) -> np.ndarray:
    top, left = tile.top % (_ROOT * _CELL), tile.left % (_ROOT * _CELL)  # where a root starts
    _, height, width, _ = tile.pixels.shape
    cells = _Cells.read(model, [Tile(tile.pixels, top, left, height - top, width - left)])
    fits, _ = _normalize(_log_joint(textures, cells)[0], axis=1)
    choices = _choose(fits, cells.grid, _SHIFTS)[1].argmax(0).reshape(cells.grid)
    rows, columns = tile.window(_CELL)[2:4]
    inner = choices[:, (tile.top - top) // _CELL :, (tile.left - left) // _CELL :]
    return inner[:, :rows, :columns]


def fit_textures(
    model: Model,
    images: np.ndarray,
    n_textures: int,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    finish_step: Callable[[], bool] = lambda: False,
) -> Textures:
    """Run a few EM steps from each of several starts, and finish the best."""
    cells = _Cells.read(model, sample_tiles(images, _SAMPLE_SIDE, _SAMPLE_PIXELS))
    plain = _plain_texture(model)
    _, (squares,) = _log_joint(plain, cells)
    features = _cell_features(model, cells, squares[0])
    tasks = [
        (model, cells, features, n_textures, blur, own)
        for blur, own in zip(_BLURS, rng.spawn(len(_BLURS)), strict=True)
    ]
    _, textures = max(parallel_map(_try_start, tasks, n_jobs), key=lambda trial: trial[0])
    for step in range(FINAL_STEPS):
        textures = _step(model, cells, textures, step)[1]
        if finish_step():
            break
    return textures


def _plain_texture(model: Model) -> Textures:
    """Return the leaves' prior as one texture of one component."""
    theta = tuple(prior.mean[None, None] for prior in model.priors)
    shape, rate = np.array([[prior.shape, prior.rate] for prior in model.priors]).T
    return Textures(np.zeros((1, 1)), theta, shape[None, None], rate[None, None])


def _cell_features(model: Model, cells: _Cells, squares: np.ndarray) -> np.ndarray:
    """Describe each cell by the directions in which it pulls the prior: its Fisher scores."""
    features = []
    for prior, statistics, own in zip(model.priors, cells.statistics, squares, strict=True):
        tau = (2 * prior.shape + cells.sizes) / (2 * prior.rate + own)
        grams = unpack(statistics[:-2] * tau)
        pulls = grams[:, :-1] @ np.append(-prior.mean, 1)
        curvature = grams[:, :-1, :-1].mean(0) + prior.precision * tau.mean() / len(tau)
        whitened = np.linalg.solve(np.linalg.cholesky(curvature), pulls.T)
        log_factor = statistics[-2] / np.maximum(cells.sizes, 1)
        features += [*whitened, _standardize(np.log(tau)), _standardize(log_factor)]
    return np.vstack(features)


def _standardize(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / max(values.std(), 1e-6)


def _try_start(
    model: Model,
    cells: _Cells,
    features: np.ndarray,
    n_textures: int,
    blur: float,
    rng: np.random.Generator,
) -> tuple[float, Textures]:
    """Cluster the blurred features into textures, and run a few EM steps from there."""
    weighted = np.vstack([features, np.ones(len(cells.sizes))]) * cells.sizes
    blurred = gaussian_filter(weighted.reshape(-1, *cells.grid), blur, axes=(2, 3))
    blurred = blurred.reshape(len(blurred), -1)
    points = (blurred[:-1] / np.maximum(blurred[-1], 1e-9)).T
    some = np.unique(points[rng.permutation(np.flatnonzero(cells.sizes))[:1024]].round(6), axis=0)
    seed = int(rng.integers(2**31))
    labels = (
        KMeans(min(n_textures, len(some)), n_init=3, random_state=seed).fit(some).predict(points)
    )

    # A texture's components start as its cells in bands of contrast.
    chances = np.zeros((n_textures, _N_COMPONENTS, len(labels)))
    contrast = np.sum([each[-2] for each in cells.statistics], axis=0).round(6)
    for texture in range(n_textures):
        members = np.flatnonzero((labels == texture) & (cells.sizes > 0))
        ranked = members[np.argsort(contrast[members], kind="stable")]
        for component, part in enumerate(np.array_split(ranked, _N_COMPONENTS)):
            chances[texture, component, part] = 1
    plain = _plain_texture(model)
    textures = _maximize(model, cells, plain, _log_joint(plain, cells)[1], chances)
    for step in range(_TRIAL_STEPS):
        score, textures = _step(model, cells, textures, step)
    return score, textures


def _step(model: Model, cells: _Cells, textures: Textures, step: int) -> tuple[float, Textures]:
    """Take an EM step on the next few shifts. Also return the evidence before it."""
    log_joint, squares = _log_joint(textures, cells)
    fits, components = _normalize(log_joint, axis=1)
    evidence, chances = _choose(fits, cells.grid, _SHIFTS[2 * (step % 8) :][:2])
    chances = components * chances[:, None] * (cells.sizes > 0)
    return evidence, _maximize(model, cells, textures, squares, chances)


def _log_joint(textures: Textures, cells: _Cells) -> tuple[np.ndarray, np.ndarray]:
    """Return each component's weighted log likelihood of each cell, and its squared errors.

    The likelihood leaves out the terms that all components share. The errors' axes are (texture,
    component, channel, cell).
    """
    squares = []
    for theta, statistics in zip(textures.theta, cells.statistics, strict=True):
        filters = np.concatenate([theta, np.full((*theta.shape[:2], 1), -1.0)], axis=2)
        i, j = np.tril_indices(filters.shape[2])
        products = (filters[..., i] * filters[..., j] * np.where(i == j, 1, 2)).reshape(-1, len(i))
        squares.append(np.maximum(products @ statistics[:-2], 0).reshape(*theta.shape[:2], -1))
    errors, halves = np.stack(squares, axis=2), np.arange(_CELL**2 + 1) / 2
    shape, rate = textures.shape[..., None], textures.rate[..., None]
    by_size = (gammaln(shape + halves) - gammaln(shape) + shape * np.log(rate)).sum(2)
    by_size += textures.log_weights[..., None]
    misfit = ((shape + cells.sizes / 2) * np.log(rate + errors / 2)).sum(2)
    return by_size.take(cells.sizes.astype(int), 2) - misfit, errors


def _normalize(logs: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the log of the sum of the exponentials, and each one's share of it."""
    peak = logs.max(axis, keepdims=True)
    shares = np.exp(np.maximum(logs - peak, -100))  # the floor keeps clear of subnormals
    total = shares.sum(axis, keepdims=True)
    return (peak + np.log(total)).squeeze(axis), shares / total


def _choose(
    fits: np.ndarray, grid: tuple[int, int, int], shifts: list[tuple[int, int]]
) -> tuple[float, np.ndarray]:
    """Return the evidence and each cell's posterior over textures, averaged over shifts."""
    n_images, rows, columns = grid
    tempered = _TEMPER * fits.reshape(-1, *grid)
    evidence, chances = 0.0, np.zeros(tempered.shape)
    for down, across in shifts:
        down, across = down % (2 * rows), across % (2 * columns)  # small images need less room
        forest = forest_of(n_images, rows + down, columns + across, _N_LEVELS)
        sums = np.zeros((len(fits), forest.n_nodes))
        forest.grid(sums, 0)[..., down:, across:] = tempered
        as_leaf, shares = _normalize(forest.sum_up(sums), axis=0)
        totals, splits = forest.weigh(as_leaf - np.log(len(fits)), _SPLIT_PROBS)
        shares *= forest.reach(splits) * (1 - splits)
        chances += forest.grid(forest.sum_down(shares), 0)[..., down:, across:]
        evidence += totals.sum()
    return evidence / len(shifts), chances.reshape(fits.shape) / len(shifts)


def _maximize(
    model: Model, cells: _Cells, textures: Textures, squares: np.ndarray, chances: np.ndarray
) -> Textures:
    """Refit every component to its share of the cells, and to one pseudo-cell from the prior."""
    counts, plain = chances.sum(2) + 1, _plain_texture(model)
    shapes, rates = textures.shape[..., None], textures.rate[..., None] + squares / 2
    weights = chances[:, :, None] * (shapes + cells.sizes / 2) / rates
    digammas = digamma(shapes + np.arange(_CELL**2 + 1) / 2).take(cells.sizes.astype(int), 3)
    log_tau = (chances[:, :, None] * (digammas - np.log(rates))).sum(3)
    log_tau = (log_tau + digamma(plain.shape) - np.log(plain.rate)) / counts[..., None]
    tau = (weights.sum(3) + plain.shape / plain.rate) / counts[..., None]
    shape = gamma_shape(np.log(tau) - log_tau)

    theta = []
    for prior, statistics in zip(model.priors, cells.statistics, strict=True):
        grams = unpack(statistics[:-2] @ weights[:, :, prior.channel].reshape(counts.size, -1).T)
        ridge = prior.precision * prior.shape / prior.rate
        pulls = grams[:, :-1, -1] + ridge @ prior.mean
        solved = np.linalg.solve(grams[:, :-1, :-1] + ridge, pulls[..., None])
        theta.append(solved.reshape(*counts.shape, -1))
    log_weights = np.log(counts / counts.sum(1, keepdims=True))
    return Textures(log_weights, tuple(theta), shape, shape / tau)
