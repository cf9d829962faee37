"""The model written out slowly from its definition, sharing no code with the package."""

from itertools import product

import numpy as np
from scipy.stats import multivariate_t


def regressors(image, channel, neighbors):
    """Return each pixel's neighbours and a constant, as (height, width, n + 1)."""
    height, width, _ = image.shape
    rows = np.ones((height, width, len(neighbors) + 1))
    for y, x, (index, (source, dy, dx)) in product(
        range(height), range(width), enumerate(neighbors)
    ):
        place = max(y + dy, 0), min(max(x + dx, 0), width - 1)
        if (dy, dx) != (0, 0) and place >= (y, x):
            place = (y, x - 1) if x else (y - 1, 0)
        rows[y, x, index] = image[(*place, source)] if place[0] >= 0 else 0
    return rows


def noise_factors(rows, neighbors, gains):
    sides = [
        np.abs(rows[..., i] - rows[..., j])
        for i, one in enumerate(neighbors)
        for j, other in enumerate(neighbors)
        if i < j and one[0] == other[0] and np.abs(one - other).sum() == 1
    ]
    return np.stack([np.ones(rows.shape[:2]), *sides], -1) @ gains


def block_evidences(segmenter, image):
    """Return a function from a block to its log evidence, as one multivariate Student's t."""
    image = image.reshape(*image.shape[:2], -1) - segmenter.offset_
    channels = []
    for channel, neighbors in enumerate(segmenter.neighbors_):
        rows = regressors(image, channel, neighbors)
        channels.append((rows, noise_factors(rows, neighbors, segmenter.noise_gains_[channel])))

    def evidence(top, left, side):
        total, block = 0, np.s_[top : top + side, left : left + side]
        for channel, (rows, factors) in enumerate(channels):
            design = rows[block].reshape(-1, rows.shape[2])
            mean, precision = segmenter.coef_prior_[channel]
            shape, rate = segmenter.noise_prior_[channel]
            spread = np.diag(factors[block].ravel()) + design @ np.linalg.solve(precision, design.T)
            law = multivariate_t(design @ mean, spread * rate / shape, df=2 * shape)
            total += law.logpdf(image[block][..., channel].ravel())
        return total

    return evidence


def all_trees(shape, split_probs, side, top=0, left=0):
    """List every quadtree as (log prior, its leaves' (top, left, side))."""
    if top >= shape[0] or left >= shape[1]:
        return [(0.0, ())]
    if len(split_probs) == 0:
        return [(0.0, ((top, left, side),))]
    half = side // 2
    quarters = [
        all_trees(shape, split_probs[1:], half, top + y, left + x)
        for y, x in product((0, half), repeat=2)
    ]
    return [(np.log1p(-split_probs[0]), ((top, left, side),))] + [
        (np.log(split_probs[0]) + sum(p for p, _ in parts), sum((own for _, own in parts), ()))
        for parts in product(*quarters)
    ]
