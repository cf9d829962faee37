"""Unknown pixels filled in from the known ones on every side.

Given the leaves and the noise factors, an image is Gaussian, and its unknown pixels solve a sparse
least-squares problem: they enter their own predictions and those of the pixels after them.
Stochastic EM alternates a draw from that Gaussian with a new tree for the completed image, and the
answer is the average of the Gaussians' means.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import zoom
from scipy.sparse import csr_array, vstack
from scipy.sparse.linalg import LinearOperator, cg

from .._parallel import parallel_map
from .forest import bands
from .model import Model
from .neighbors import CONSTANT, design_of
from .posterior import likeliest_trees
from .tiles import Tile, corners

_TILE_SIDE, _MARGIN = 256, 32
_BURN_IN, _N_ROUNDS = 3, 11
_MOST_SOLVER_STEPS, _SOLVER_TOLERANCE = 200, 1e-2
_ANCHOR = 1e-3  # the pull of the smooth first guess, as a share of a pixel's own prediction


def with_holes(image: np.ndarray, mask: ArrayLike | None) -> np.ndarray:
    """Return a copy of an image in float64, with NaN wherever a mask is set."""
    holes = np.broadcast_to(False, image.shape) if mask is None else np.asarray(mask)
    if holes.shape not in (image.shape, image.shape[:2]):
        raise ValueError(
            f"mask has shape {holes.shape}, but the image has height and width {image.shape[:2]}."
        )
    result = np.empty(image.shape)
    for rows in bands(len(image), image[0].size):
        result[rows] = image[rows]
        result[rows][holes[rows].astype(bool)] = np.nan
    return result


def inpaint(
    model: Model,
    image: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> np.ndarray:
    """Return a copy of an image, in float64, with its NaN replaced."""
    result = image[None]
    unknown = np.isnan(result)
    if unknown.all():
        raise ValueError("Every pixel is NaN, so there is nothing to inpaint from.")
    if not unknown.any():
        return result[0]
    low = min(model.value_range[0], np.nanmin(result))
    high = max(model.value_range[1], np.nanmax(result))
    guess = _first_guess(result[0], (low + high) / 2)[None]

    regions, tasks = [], []
    for y, x in corners(image.shape[0], image.shape[1], _TILE_SIDE):
        region = np.s_[0, y : y + _TILE_SIDE, x : x + _TILE_SIDE]
        if unknown[region].any():
            tile, holes = (Tile.cut(each, y, x, _TILE_SIDE, _MARGIN) for each in (guess, unknown))
            regions.append(region)
            tasks.append((model, tile, holes.pixels, (low, high), rng.spawn(1)[0]))
    filled = parallel_map(_inpaint_tile, tasks, n_jobs, progress)
    for region, values in zip(regions, filled, strict=True):
        np.copyto(result[region], values.clip(low, high), where=unknown[region])
    return result[0]


def _first_guess(image: np.ndarray, default: float) -> np.ndarray:
    """Fill each channel smoothly, but for the detail that the other channels still have."""
    planes = np.moveaxis(image, 2, 0)
    fills = [_smooth_fill(plane, default) for plane in planes]
    if len(planes) > 1:
        others = (np.sum(fills, axis=0) - fills) / (len(planes) - 1)
        fills = [
            base + _smooth_fill(plane - base, 0) for plane, base in zip(planes, others, strict=True)
        ]
    return np.stack(fills, axis=2)


def _smooth_fill(plane: np.ndarray, default: float) -> np.ndarray:
    """Fill NaN from the plane at half the resolution, filled likewise."""
    unknown, (height, width) = np.isnan(plane), plane.shape
    if not unknown.any() or unknown.all():
        return np.where(unknown, default, plane)
    padded = np.pad(plane, [(0, height % 2), (0, width % 2)], "edge")
    blocks = padded.reshape(len(padded) // 2, 2, -1, 2)
    with np.errstate(invalid="ignore"):
        half = np.nansum(blocks, (1, 3)) / np.isfinite(blocks).sum((1, 3))
    smooth = zoom(_smooth_fill(half, default), 2, order=1, mode="nearest", grid_mode=True)
    return np.where(unknown, smooth[:height, :width], plane)


def _inpaint_tile(
    model: Model,
    tile: Tile,
    unknown: np.ndarray,
    value_range: tuple[float, float],
    rng: np.random.Generator,
) -> np.ndarray:
    pixels, (low, high) = model.centre(tile.pixels), np.subtract(value_range, model.offset)
    holes, flat = np.flatnonzero(unknown), pixels.reshape(-1)
    equations = _Equations(model, unknown)
    guess, mean, total = flat[holes], flat[holes], np.zeros(len(holes))
    for round_ in range(_N_ROUNDS):
        matrix, target = equations.given(pixels, rng.integers(_MARGIN, size=2))
        transposed = matrix.T.tocsr()
        diagonal = np.bincount(matrix.indices, matrix.data**2, len(holes))
        anchor = _ANCHOR * diagonal
        pull = transposed @ target + anchor * guess
        noise = transposed @ rng.standard_normal(len(target))
        system = matrix, transposed, anchor, diagonal + anchor
        mean = _solve(*system, pull, mean)
        flat[holes] = (mean + _solve(*system, noise, 0 * mean)).clip(low, high)
        if round_ >= _BURN_IN:
            total += mean
    flat[holes] = total / (_N_ROUNDS - _BURN_IN)
    return pixels[0, tile.top :, tile.left :][: tile.height, : tile.width] + model.offset


class _Equations:
    """The predictions that involve an unknown pixel, as rows of a sparse linear system."""

    def __init__(self, model: Model, unknown: np.ndarray) -> None:
        self.model, self.n_unknown = model, int(unknown.sum())
        _, height, width, _ = unknown.shape
        # Designs read from an image of its own indices say where each tap comes from. Index 0 is
        # what the first pixel reads, and stands for a value of 0.
        indices = np.arange(1.0, unknown.size + 1).reshape(unknown.shape)
        columns = np.append(-1, np.where(unknown.ravel(), np.cumsum(unknown) - 1, -1))
        self.channels = []
        for prior in model.priors:
            sources = design_of(indices, prior.taps, (0, 0, height, width, 1))[:, 0].T.astype(int)
            sources[:, prior.taps[:, 0] == CONSTANT] = 0
            rows = np.flatnonzero((columns[sources] >= 0).any(1))
            self.channels.append((np.divmod(rows, width), sources[rows], columns[sources[rows]]))

    def given(self, pixels: np.ndarray, shift: np.ndarray) -> tuple[csr_array, np.ndarray]:
        """Fit a tree, shifted down and across, and return the whitened matrix and target."""
        (down, across), size = shift, self.model.cell_size
        padded = np.pad(pixels, [(0, 0), (down, 0), (across, 0), (0, 0)], "symmetric")
        trees = likeliest_trees(self.model, padded + self.model.offset)
        values, matrices, targets, first = np.append(0.0, pixels), [], [], 0
        for prior, ((y, x), sources, columns) in zip(self.model.priors, self.channels, strict=True):
            leaves = trees.labels[0, (y + down) // size, (x + across) // size]
            design = values[sources]
            design[:, -2] = 1
            contrasts = np.abs(design[:, prior.pairs[:, 0]] - design[:, prior.pairs[:, 1]])
            factors = prior.gains[0] + contrasts @ prior.gains[1:]
            filters = np.full(design.shape, -1.0)
            filters[:, :-1] = trees.leaves.theta[leaves, first : first + len(prior.mean)]
            filters *= np.sqrt(trees.leaves.tau[leaves, prior.channel] / factors)[:, None]
            is_unknown, first = columns >= 0, first + len(prior.mean)
            starts = np.append(0, is_unknown.sum(1).cumsum())
            entries = filters[is_unknown], columns[is_unknown], starts
            matrices.append(csr_array(entries, shape=(len(design), self.n_unknown)))
            targets.append(-np.einsum("ij,ij->i", filters, np.where(is_unknown, 0, design)))
        return vstack(matrices, format="csr"), np.concatenate(targets)


def _solve(
    matrix: csr_array,
    transposed: csr_array,
    anchor: np.ndarray,
    diagonal: np.ndarray,
    target: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """Solve the anchored normal equations by conjugate gradients, scaled to a unit diagonal."""
    scale, size = 1 / np.sqrt(diagonal), len(start)

    def apply(vector: np.ndarray) -> np.ndarray:
        return scale * (transposed @ (matrix @ (scale * vector)) + anchor * scale * vector)

    operator = LinearOperator((size, size), apply, dtype=float)
    limits = {"rtol": 0, "atol": _SOLVER_TOLERANCE * np.sqrt(size), "maxiter": _MOST_SOLVER_STEPS}
    return scale * cg(operator, scale * target, start / scale, **limits)[0]
