"""Unknown pixels estimated by the quadtree model.

Given the leaves and the noise factors, an image is Gaussian, and its unknown pixels solve a sparse
least-squares problem: they enter their own predictions and those of the pixels after them.
Stochastic EM alternates a draw from that Gaussian with a new tree for the completed image, and the
answer is the average of the Gaussians' means. The image is turned between rounds, so that no one
order of reading it is favoured.
"""

from itertools import cycle

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.sparse import csr_array, vstack
from scipy.sparse.linalg import LinearOperator, cg

from ..._jit import kernel
from ..model import Model
from ..neighbors import CONSTANT, read_tap
from ..posterior import likeliest_trees, log_evidence

_BURN_IN, _N_ROUNDS = 1, 9
_LARGEST_SHIFT = 32
_SIDEWAYS_LOSS = 0.08  # in nats a value; a prior for photographs loses less
_MOST_SOLVER_STEPS, _MEAN_TOLERANCE, _DRAW_TOLERANCE = 200, 1e-2, 8e-2
_ANCHOR = 1e-4  # the pull of the smooth first guess, as a share of a pixel's own prediction


def fill_by_regression(
    model: Model,
    image: np.ndarray,
    unknown: np.ndarray,
    value_range: tuple[float, float],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return an image with better guesses at its unknown pixels, and their rough variances."""
    pixels, (low, high) = model.centre(image), np.subtract(value_range, model.offset)
    holes, flat = np.flatnonzero(unknown), pixels.reshape(-1)
    numbers = np.where(unknown, np.cumsum(unknown).reshape(unknown.shape) - 1, -1)
    # A half turn suits any prior, but a quarter turn only one that has no direction of its own.
    upright, sideways = (log_evidence(model, np.rot90(image, k)[None])[0] for k in (0, 1))
    turns = range(0, 4, 1 if upright - sideways < _SIDEWAYS_LOSS * image.size else 2)
    equations = {turn: _Equations(model, np.rot90(numbers, turn)) for turn in turns}
    variances = np.zeros(image.shape)
    guess, mean, total = flat[holes], flat[holes], np.zeros(len(holes))
    for round_, turn in zip(range(_N_ROUNDS), cycle(turns)):
        shift = rng.integers(_LARGEST_SHIFT, size=2)
        matrix, target = equations[turn].given(np.rot90(pixels, turn)[None], shift)
        transposed = matrix.T.tocsr()
        diagonal = np.bincount(matrix.indices, matrix.data**2, len(holes))
        anchor = _ANCHOR * diagonal
        pull = transposed @ target + anchor * guess
        noise = transposed @ rng.standard_normal(len(target))
        system = matrix, transposed, anchor, diagonal + anchor
        mean = _solve(*system, pull, mean, _MEAN_TOLERANCE)
        deviation = _solve(*system, noise, 0 * mean, _DRAW_TOLERANCE)
        flat[holes] = (mean + deviation).clip(low, high)
        if round_ >= _BURN_IN:
            total += mean
            variances[unknown] += deviation**2 / (_N_ROUNDS - _BURN_IN)
    flat[holes] = total / (_N_ROUNDS - _BURN_IN)
    return pixels + model.offset, variances


class _Equations:
    """The predictions that involve an unknown pixel, as rows of a sparse linear system.

    ``numbers`` is an image of each unknown value's column, with -1 where the value is known.
    """

    def __init__(self, model: Model, numbers: np.ndarray) -> None:
        self.model, self.n_unknown = model, int(numbers.max()) + 1
        # Designs read from an image of its own indices say where each tap comes from. Index 0 is
        # what the first pixel reads, and stands for a value of 0.
        indices = np.arange(1.0, numbers.size + 1).reshape(1, *numbers.shape)
        columns, reach = np.append(-1, numbers), np.abs(model.priors[0].taps[:, 1:]).max()
        near = np.argwhere(maximum_filter(numbers.max(2) >= 0, 2 * reach + 1)).copy()
        self.channels = []
        for prior in model.priors:
            sources = np.empty((len(near), len(prior.taps)), np.intp)
            _read_sources(indices, prior.taps, near, sources)
            sources[:, prior.taps[:, 0] == CONSTANT] = 0
            rows = np.flatnonzero((columns[sources] >= 0).any(1))
            self.channels.append((near[rows].T, sources[rows], columns[sources[rows]]))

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
            entries = (
                filters[is_unknown],
                columns[is_unknown].astype(np.int32),
                starts.astype(np.int32),
            )
            matrices.append(csr_array(entries, shape=(len(design), self.n_unknown)))
            targets.append(-np.einsum("ij,ij->i", filters, np.where(is_unknown, 0, design)))
        return vstack(matrices, format="csr"), np.concatenate(targets)


@kernel()
def _read_sources(
    indices: np.ndarray, taps: np.ndarray, places: np.ndarray, sources: np.ndarray
) -> None:
    for row in range(len(places)):
        for tap in range(len(taps)):
            sources[row, tap] = read_tap(
                indices, np.int64(0), places[row, 0], places[row, 1], taps, tap
            )


def _solve(
    matrix: csr_array,
    transposed: csr_array,
    anchor: np.ndarray,
    diagonal: np.ndarray,
    target: np.ndarray,
    start: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Solve the anchored normal equations by conjugate gradients, scaled to a unit diagonal."""
    scale, size = 1 / np.sqrt(diagonal), len(start)

    def apply(vector: np.ndarray) -> np.ndarray:
        return scale * (transposed @ (matrix @ (scale * vector)) + anchor * scale * vector)

    operator = LinearOperator((size, size), apply, dtype=float)
    limits = {"rtol": 0, "atol": tolerance * np.sqrt(size), "maxiter": _MOST_SOLVER_STEPS}
    return scale * cg(operator, scale * target, start / scale, **limits)[0]
