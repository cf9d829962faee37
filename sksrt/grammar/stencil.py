"""A grammar for one rigid two-tone figure that lies anywhere on a noisy background.

Under heavy noise no single image shows the figure, so the images are first aligned with each
other. The grammar cuts off four margins of any size, and then a body whose parts are rigid.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._jit import kernel
from .alphabets import Alphabet
from .counts import Counts
from .em import Fit
from .model import Grammar
from .survey import neighbour_covariance
from .trees import (
    AXIS,
    best_first_tree,
    box_sums,
    fixed_extents,
    integral_image,
    tree_structure,
)

_INK_SHARE = 0.3  # the prior probability of ink in the figure's box
_LARGEST_SLACK = 8
_SEARCH_IMAGES, _RESTARTS, _SWEEPS = 20, 12, 30
_PRIOR_IMAGES = 100


class Stencil(NamedTuple):
    """The probability of ink over the figure's box, the (paper, ink) emissions, and each shift."""

    ink: np.ndarray
    tones: np.ndarray
    shifts: np.ndarray


@kernel(fastmath={"reassoc", "contract"})
def _sweep(
    odds: np.ndarray, weights: np.ndarray, noise: np.ndarray, shifts: np.ndarray, votes: np.ndarray
) -> None:
    """Gibbs-sample each image's shift, with the figure summed out given the other images.

    ``odds`` are the pixels' likelihood ratios of ink to paper, and ``votes`` the figure's log odds.
    """
    height, width = votes.shape
    ink = np.empty((height, width))
    for image in range(len(odds)):
        for y in range(height):
            for x in range(width):
                own = odds[image, shifts[image, 0] + y, shifts[image, 1] + x]
                votes[y, x] -= weights[image] * np.log(own)
                ink[y, x] = 1 / (1 + np.exp(-votes[y, x]))
        best = -np.inf
        for down in range(noise.shape[1]):
            for right in range(noise.shape[2]):
                score = noise[image, down, right]
                for y in range(height):
                    product = 1.0
                    for x in range(width):
                        product *= 1 + ink[y, x] * (odds[image, down + y, right + x] - 1)
                    score += np.log(product)
                if score > best:
                    best, shifts[image, 0], shifts[image, 1] = score, down, right
        for y in range(height):
            for x in range(width):
                own = odds[image, shifts[image, 0] + y, shifts[image, 1] + x]
                votes[y, x] += weights[image] * np.log(own)


def _crops(images: np.ndarray, shifts: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(images, shape, (1, 2))
    return windows[np.arange(len(images)), shifts[:, 0], shifts[:, 1]]


def _odds(statistics: np.ndarray, tones: np.ndarray, alphabet: Alphabet) -> np.ndarray:
    paper, ink = alphabet.slopes(tones)
    return np.exp(np.clip(statistics @ (ink - paper), -5, 5))


def _votes(odds: np.ndarray, weights: np.ndarray, shifts: np.ndarray, slack: int) -> np.ndarray:
    crops = _crops(odds, shifts, (odds.shape[1] - slack, odds.shape[2] - slack))
    return np.log(_INK_SHARE / (1 - _INK_SHARE)) + np.tensordot(weights, np.log(crops), 1)


def _search(odds: np.ndarray, rng: np.random.Generator) -> tuple[int, np.ndarray]:
    """Return the slack around the figure and the shifts that have the most evidence."""
    weights = np.ones(len(odds))
    best: tuple[float, int, np.ndarray] = -np.inf, 0, weights
    for slack in range(min(_LARGEST_SLACK, min(odds.shape[1:]) // 2) + 1):
        for _ in range(_RESTARTS if slack else 1):
            shifts = rng.integers(slack + 1, size=(len(odds), 2))
            votes = _votes(odds, weights, shifts, slack)
            noises = rng.gumbel(size=(_SWEEPS, len(odds), slack + 1, slack + 1))
            noises[-2:] = 0
            for noise in noises:
                _sweep(odds, weights, noise, shifts, votes)
            evidence = np.sum(np.logaddexp(0, votes) + np.log(1 - _INK_SHARE))
            evidence -= 2 * len(odds) * np.log(slack + 1)
            if evidence > best[0]:
                best = evidence, slack, shifts
    return best[1:]


def fit_stencil(
    statistics: np.ndarray, weights: np.ndarray, alphabet: Alphabet, rng: np.random.Generator
) -> Stencil:
    """Align images, given as their pixels' statistics, and find the figure that they share."""
    pixels = statistics.reshape(-1, statistics.shape[-1])
    overall = alphabet.estimate(pixels.sum(0) + alphabet.estimate(np.zeros(pixels.shape[1])))
    surprise = -pixels @ alphabet.slopes(overall)
    unusual = alphabet.estimate(pixels[surprise >= np.quantile(surprise, 0.9)].sum(0))
    tones = np.stack([overall, 0.75 * unusual + 0.25 * overall])

    odds = _odds(statistics, tones, alphabet)
    slack, found = _search(odds[:_SEARCH_IMAGES], rng)
    shifts = np.zeros((len(odds), 2), np.int64)
    shifts[: len(found)] = found
    aligned = 1.0 * (np.arange(len(odds)) < len(found))
    total = np.tensordot(weights, statistics, 1).sum((0, 1))
    for _ in range(4):
        votes = _votes(odds, aligned, shifts, slack)
        _sweep(odds, aligned, np.zeros((len(odds), slack + 1, slack + 1)), shifts, votes)
        aligned = weights
        ink = np.exp(-np.logaddexp(0, -_votes(odds, weights, shifts, slack)))
        inked = np.einsum("n,nkyx,yx->k", weights, _crops(statistics, shifts, ink.shape), ink)
        tones = alphabet.estimate(np.stack([total - inked, inked]) + overall)
        odds = _odds(statistics, tones, alphabet)
    return Stencil(ink, tones, shifts)


def unexplained_structure(
    statistics: np.ndarray, stencil: Stencil, alphabet: Alphabet
) -> np.ndarray:
    """Return the covariance of neighbouring pixels without the figure, and with it."""
    share = np.zeros((*statistics.shape[:3], 1))
    height, width = stencil.ink.shape
    for picture, (down, right) in zip(share, stencil.shifts, strict=True):
        picture[down : down + height, right : right + width, 0] = stencil.ink
    paper, ink = alphabet.embed(stencil.tones)
    pixels = alphabet.embed(statistics.reshape(-1, statistics.shape[-1])).reshape(
        *share.shape[:3], -1
    )
    pixels[~statistics.any(-1)] = np.nan
    rests = (pixels - paper - inked * (ink - paper) for inked in (share, share.mean()))
    return np.array([neighbour_covariance(rest) for rest in rests])


def stencil_grammar(
    stencil: Stencil, alphabet: Alphabet, shape: tuple[int, ...], n_leaves: int | None
) -> Fit:
    """Return the grammar that puts the stencil at any position with equal probability."""
    body = best_first_tree(stencil.ink.round(1)[..., None], n_leaves or stencil.ink.size)
    slack = shape[0] - len(stencil.ink)
    limits = list(fixed_extents(body) + [0, slack, 0, slack, 0, 0, 0])
    tree = body.tolist()
    for axis, is_after in (1, True), (1, False), (0, True), (0, False):
        length, inside = shape[axis], limits[-1]
        margin, outside = inside.copy(), inside.copy()
        if is_after:
            margin[axis] = length - slack, length, length, length, 0, slack, -1
            outside[axis] = 0, slack, length, length, length - slack, length, -1
        else:
            margin[axis] = 0, 0, 0, slack, 0, slack, -1
            outside[axis] = 0, 0, length, length, length, length, -1
        children = [len(tree) - 1, len(tree)][:: 1 if is_after else -1]
        tree += [[-1] * 7, [-1] * 4 + [axis, *children]]
        limits += [margin, outside]

    patches = body[body[:, AXIS] < 0]
    area = np.prod(patches[:, 2:4] - patches[:, :2], 1, keepdims=True)
    ink = box_sums(integral_image(stencil.ink[..., None]), patches) / area
    ink, area = np.vstack([ink, np.zeros((4, 1))]), np.vstack([area, np.full((4, 1), shape[0])])
    emissions = np.hstack([1 - ink, ink]) @ stencil.tones
    grid = np.arange(shape[0] + 1), np.arange(shape[1] + 1)
    structure = tree_structure(np.array(tree), grid, np.array(limits))
    root, stop = structure.blocks["is_root"] * 1.0, (np.array(tree)[:, AXIS] < 0) * 1.0
    grammar = Grammar(structure, alphabet, root, np.ones(len(structure.splits)), stop, emissions)
    return Fit(
        grammar, replace(Counts.zeros_for(grammar), terminals=_PRIOR_IMAGES * area * emissions)
    )
