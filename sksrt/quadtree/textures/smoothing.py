"""The prior on where textures lie: each leaf of a quadtree chooses one.

Posteriors are averaged over shifted quadtrees, so that borders follow no one tree's blocks.
"""

from collections.abc import Sequence

import numpy as np

_N_LEVELS = 6
ROOT = 2 ** (_N_LEVELS - 1)  # in cells; a posterior depends on nothing further away
_SPLIT_PROB = 0.3
# Cells of a real texture are not independent, so each counts for only this much evidence.
_TEMPER = 0.2
_LEAST_RATIO = 1e-8  # four of them multiply within float32
_STRONGEST_CELL = 1.5  # in nats, so that no speck outvotes its surroundings
# Every shift of the smallest blocks comes up equally often, along both axes.
SHIFTS = [(13 * turn % ROOT, (7 * turn + turn // 2) % ROOT) for turn in range(16)]


def likelihoods(fits: np.ndarray) -> np.ndarray:
    """Turn log likelihoods, with textures first, into tempered ratios to the best."""
    return np.exp(np.maximum(_TEMPER * (fits - fits.max(0)), -_STRONGEST_CELL))


def posterior(ratios: np.ndarray, shifts: Sequence[tuple[int, int]] = SHIFTS) -> np.ndarray:
    """Return ``chances[texture, image, row, column]``, given likelihoods laid out alike."""
    ratios = ratios / ratios.mean(0)
    chances = np.zeros_like(ratios)
    for shift in shifts:
        chances += _under_one_shift(ratios, *shift)
    return chances / np.float32(len(shifts))


def _under_one_shift(ratios: np.ndarray, down: int, across: int) -> np.ndarray:
    """Sum over the trees whose roots start so far above and left of the grid.

    A block's ratios are its likelihood under each texture over its evidence, so that a parent's
    follow from its children's with no logarithm.
    """
    stops, splits, crops = [ratios / np.float32(len(ratios))], [], []
    for level in range(_N_LEVELS - 1):
        *others, rows, columns = ratios.shape
        top, left = down >> level & 1, across >> level & 1
        crops.append(np.s_[..., top : top + rows, left : left + columns])
        even = np.ones((*others, top + rows + 1 & -2, left + columns + 1 & -2), np.float32)
        even[crops[-1]] = ratios
        pairs = even[..., ::2, :] * even[..., 1::2, :]
        ratios = np.maximum(pairs[..., ::2] * pairs[..., 1::2], _LEAST_RATIO)
        evidence = (1 - _SPLIT_PROB) * ratios.mean(0) + _SPLIT_PROB
        ratios /= evidence
        stops.append(ratios * ((1 - _SPLIT_PROB) / len(ratios)))
        splits.append(_SPLIT_PROB / evidence)
    chances, reach = stops.pop(), np.float32(1)
    while stops:
        crop = crops.pop()
        reach = np.maximum(reach * splits.pop(), _LEAST_RATIO).repeat(2, -1).repeat(2, -2)[crop]
        chances = chances.repeat(2, -1).repeat(2, -2)[crop] + reach * stops.pop()
    return chances
