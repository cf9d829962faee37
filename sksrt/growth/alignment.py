"""The one rigid two-tone figure that noisy images share, found by aligning them with each other."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from .._images import as_float
from .._jit import kernel
from ..emissions import Alphabet
from ..emissions.survey import neighbour_covariance
from ..learning.sample import Sample

_INK_SHARE = 0.3  # the prior probability of ink in the figure's box
_LARGEST_SLACK = 8
_SEARCH_IMAGES, _RESTARTS, _SWEEPS = 20, 8, 25
_MOST_IMAGES = 200


class Figure(NamedTuple):
    """The probability of ink over the figure's box, and the (paper, ink) emissions.

    ``covariance`` is that of neighbouring pixels, and ``unexplained`` is what the figure leaves.
    """

    ink: np.ndarray
    tones: np.ndarray
    covariance: float = np.nan
    unexplained: float = np.nan


class _Alignment(NamedTuple):
    evidence: float
    slack: int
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


def _settle(
    odds: np.ndarray, slack: int, shifts: np.ndarray, n_sweeps: int, rng: np.random.Generator
) -> _Alignment:
    """Sample the shifts from a start, end on the best ones, and weigh their evidence."""
    weights, shifts = np.ones(len(odds)), shifts.clip(0, slack)
    votes = _votes(odds, weights, shifts, slack)
    noises = rng.gumbel(size=(n_sweeps, len(odds), slack + 1, slack + 1))
    noises[-2:] = 0
    for noise in noises:
        _sweep(odds, weights, noise, shifts, votes)
    evidence = np.sum(np.logaddexp(0, votes) + np.log(1 - _INK_SHARE))
    return _Alignment(evidence - 2 * len(odds) * np.log(slack + 1), slack, shifts)


def _search(odds: np.ndarray, rng: np.random.Generator) -> _Alignment:
    """Return the slack around the figure and the shifts that have the most evidence."""
    slacks, evidence = (
        range(min(_LARGEST_SLACK, min(odds.shape[1:]) // 2) + 1),
        attrgetter("evidence"),
    )
    found = []
    for slack in slacks:
        starts = rng.integers(slack + 1, size=(_RESTARTS if slack else 1, len(odds), 2))
        found.append(max((_settle(odds, slack, s, _SWEEPS, rng) for s in starts), key=evidence))
    # Images that agree on a figure whose edge is cut off cannot mend that one at a time.
    found += [
        _settle(odds, slack, start.shifts + move - np.array(1), 3, rng)
        for start in sorted(found, key=evidence)[-3:]
        for slack in slacks[max(start.slack - 1, 0) : start.slack + 2]
        for move in np.ndindex(3, 3)
    ]
    return max(found, key=evidence)


def align(sample: Sample, alphabet: Alphabet, rng: np.random.Generator) -> Figure:
    """Align images, and find the figure that they share."""
    sample = sample.some(_MOST_IMAGES, rng)
    statistics, weights = alphabet.statistics(as_float(sample.images)), sample.weights
    pixels = statistics.reshape(-1, statistics.shape[-1])
    overall = alphabet.estimate(pixels.sum(0) + alphabet.estimate(np.zeros(pixels.shape[1])))
    surprise = -pixels @ alphabet.slopes(overall)
    unusual = alphabet.estimate(pixels[surprise >= np.quantile(surprise, 0.9)].sum(0))
    tones = np.stack([overall, 0.75 * unusual + 0.25 * overall])

    odds = _odds(statistics, tones, alphabet)
    _, slack, found = _search(odds[:_SEARCH_IMAGES], rng)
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

    share = np.zeros((*odds.shape, 1))
    for picture, (down, right) in zip(share, shifts, strict=True):
        picture[down : down + len(ink), right : right + ink.shape[1], 0] = ink
    paper_tone, ink_tone = alphabet.embed(tones)
    values = alphabet.embed(pixels).reshape(*odds.shape, -1) - paper_tone
    values[~statistics.any(-1)] = np.nan
    before, after = (
        neighbour_covariance(values - s * (ink_tone - paper_tone)) for s in (share.mean(), share)
    )
    return Figure(ink, tones, before, after)
