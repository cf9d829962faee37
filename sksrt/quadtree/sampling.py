"""Trees and images drawn from the prior."""

import numpy as np

from .._images import check_draw
from .._jit import kernel
from .forest import bands
from .model import Model
from .neighbors import read_tap
from .normal_gamma import noise_factor
from .posterior import Leaves, Trees


def sample(
    model: Model, n_images: int, height: int, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, Trees]:
    """Draw trees, then their leaves' parameters, then pixels.

    A drawn recursion need not be stable, so pixels saturate at the training images' range.
    """
    check_draw(n_images, (height, width, len(model.priors)))
    forest = model.forest(n_images, height, width)
    splits = model.split_probs[forest.levels]
    nodes, labels = forest.leaves(rng.random(forest.n_nodes) < splits)
    theta, tau = [], []
    for prior in model.priors:
        tau.append(np.maximum(rng.gamma(prior.shape, 1 / prior.rate, len(nodes)), 1e-300))
        root = np.linalg.cholesky(prior.precision)
        theta.append(np.empty((len(nodes), len(root))))
        for some in bands(len(nodes), len(root)):
            noise = rng.standard_normal((len(root), some.stop - some.start))
            theta[-1][some] = (
                prior.mean + (np.linalg.solve(root.T, noise) / np.sqrt(tau[-1][some])).T
            )
    leaves = Leaves(nodes, np.hstack(theta), np.column_stack(tau))
    trees = Trees(model, forest, (height, width), labels, leaves, splits, None)

    images = np.empty((n_images, height, width, len(model.priors)))
    lines = images.reshape(n_images * height, -1)
    for rows in bands(*lines.shape):
        rng.standard_normal(out=lines[rows])
    low, high = np.subtract(model.value_range, model.offset)
    for prior, *own in zip(model.priors, theta, tau, strict=True):
        regression = prior.taps, prior.pairs, prior.gains
        for rows in bands(len(lines), width):
            _filter(
                images,
                (rows.start, rows.stop),
                *regression,
                labels,
                model.cell_size,
                *own,
                low,
                high,
            )
    for rows in bands(*lines.shape):
        lines[rows] = np.clip(lines[rows] + model.offset, *model.value_range)
    return images, trees


@kernel()
def _filter(
    images: np.ndarray,
    lines: tuple[int, int],
    taps: np.ndarray,
    pairs: np.ndarray,
    gains: np.ndarray,
    labels: np.ndarray,
    cell_size: int,
    theta: np.ndarray,
    tau: np.ndarray,
    low: float,
    high: float,
) -> None:
    """Turn some lines of one channel from standard normal noise into pixels, in place."""
    design, channel = np.empty(len(taps) - 1), taps[-1, 0]
    for line in range(lines[0], lines[1]):
        item, y = divmod(line, images.shape[1])
        for x in range(images.shape[2]):
            leaf, mean = labels[item, y // cell_size, x // cell_size], 0.0
            for tap in range(len(design)):
                design[tap] = read_tap(images, item, y, x, taps, tap)
                mean += theta[leaf, tap] * design[tap]
            deviation = np.sqrt(noise_factor(design, pairs, gains) / tau[leaf])
            value = mean + deviation * images[item, y, x, channel]
            images[item, y, x, channel] = min(max(value, low), high)
