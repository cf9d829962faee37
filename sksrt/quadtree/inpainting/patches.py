"""A second estimate of the holes, from nearby patches that look like those around them.

The likest patches give a Gaussian, under which a patch's known pixels predict its unknown ones.
This continues patterns that repeat further away than a regression's neighbours reach.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._jit import kernel
from ..tiles import Tile

_SIDE, _STRIDE, _RADIUS, _N_LIKEST = 12, 5, 19, 80
_RUN = 2 * _RADIUS + 2  # the shifts compared at once, in whole vectors
_FORGIVEN = 0.7  # the share of a difference in level that a comparison overlooks
_ESTIMATE_WEIGHT = 0.5  # of an estimated pixel in a comparison, where a known one has 1
_NOISE = 0.06  # of a known pixel, as a share of the likest patches' mean squared difference
_LEAST_HOLE = 0.05  # a patch with less is left to its neighbours, which overlap it
_DISTRUST = 0.45  # that difference times this is weighed against the first estimate's variance
_PATCHES_AT_ONCE = 32


def refine_by_patches(
    tile: Tile, unknown: np.ndarray, variances: np.ndarray, rounding_variance: float
) -> np.ndarray:
    """Return a tile's pixels, with a better estimate of the unknown ones in its rectangle."""
    estimate = tile.pixels[0]
    height, width, n_channels = estimate.shape
    if min(height, width) < _SIDE + _RADIUS:
        return estimate
    level, unit = estimate.mean(), np.sqrt(12 * rounding_variance)
    pixels, shape = ((estimate - level) / unit).astype(np.float32), (_SIDE, _SIDE, n_channels)
    patches, holes = (sliding_window_view(each, shape)[:, :, 0] for each in (pixels, unknown))
    taper = np.outer(*[np.hanning(_SIDE + 2)[1:-1]] * 2)[..., None] * np.ones(n_channels)
    lost = unknown.mean(2)
    for axis in 0, 1:
        lost = sliding_window_view(lost, _SIDE, axis).mean(2)
    handicaps = (1 + 4 * lost).astype(np.float32)  # a patch that is itself estimated teaches less

    planes = np.pad(pixels.transpose(2, 0, 1), [(0, 0), (0, 0), (_RADIUS, _RUN)]).copy()
    ys = _starts(tile.top, tile.height, height)
    xs = _starts(tile.left, tile.width, width)
    places = np.array([(y, x) for y in ys for x in xs])
    places = places[(lost[*places.T] > 0) & (lost[*places.T] < 1)]
    places = places[
        np.tensordot(holes[*places.T], taper, 3) > _LEAST_HOLE * taper.sum() / n_channels
    ]
    totals, weights = np.zeros(estimate.shape), np.zeros(estimate.shape)
    for start in range(0, len(places), _PATCHES_AT_ONCE):
        some = places[start : start + _PATCHES_AT_ONCE]
        is_hole = holes[*some.T].reshape(len(some), -1)
        distances = np.full((len(some), 2 * _RADIUS + 1, 2 * _RADIUS + 1), np.inf, np.float32)
        trusts = np.where(is_hole, np.float32(_ESTIMATE_WEIGHT), np.float32(1))
        _compare(planes, handicaps, some, trusts / trusts.sum(1, keepdims=True), distances)
        in_rows = distances.reshape(len(some), -1)
        likest = np.argpartition(in_rows, _N_LIKEST)[:, :_N_LIKEST]
        down, across = np.divmod(likest, 2 * _RADIUS + 1)
        examples = patches[some[:, :1] + down - _RADIUS, some[:, 1:] + across - _RADIUS]
        predictions, doubts = _predict(
            patches[*some.T].reshape(is_hole.shape),
            is_hole,
            examples.reshape(*likest.shape, -1),
            np.take_along_axis(in_rows, likest, 1),
        )
        for (y, x), prediction, doubt in zip(some, predictions, doubts, strict=True):
            place, weight = (
                np.s_[y : y + _SIDE, x : x + _SIDE],
                taper * (1 - lost[y, x]) ** 2 / doubt**0.5,
            )
            variance = variances[place].sum() / unknown[place].sum() / unit**2
            share = variance**2 / (variance**2 + (_DISTRUST * doubt) ** 2)
            totals[place] += weight * share * (prediction.reshape(shape) - pixels[place])
            weights[place] += weight
    return estimate + unit * np.divide(totals, weights, totals, where=weights > 0) * unknown


def _starts(first: int, length: int, total: int) -> np.ndarray:
    """Return where the patches start that overlap a span of an axis."""
    return np.unique(
        np.arange(first - _SIDE + _STRIDE, first + length, _STRIDE).clip(0, total - _SIDE)
    )


def _predict(
    patches: np.ndarray, is_hole: np.ndarray, examples: np.ndarray, distances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each patch's conditional mean, and its examples' mean distance from it."""
    shares = 1 / distances
    shares /= shares.sum(1, keepdims=True)
    doubts, means = np.sum(shares * distances, 1), shares[:, None] @ examples
    deviations = (examples - means) * np.sqrt(shares)[..., None]
    deviations[:, 0] = np.sqrt(doubts)[:, None]  # in place of one example, a change of level
    seen = deviations * ~is_hole[:, None]
    # There are fewer examples than pixels, so it is their weights that are solved for.
    grams = (seen @ seen.swapaxes(1, 2)).astype(float)
    noises = _NOISE * doubts + 0.5 + 1e-6 * np.trace(grams, axis1=1, axis2=2)
    grams += noises[:, None, None] * np.eye(_N_LIKEST)
    blends = np.linalg.solve(grams, seen @ (patches[:, None] - means).swapaxes(1, 2))
    return (means + blends.astype(np.float32).swapaxes(1, 2) @ deviations)[:, 0], doubts


@kernel(fastmath={"contract", "reassoc"})
def _compare(
    planes: np.ndarray,
    handicaps: np.ndarray,
    places: np.ndarray,
    trusts: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Fill in each patch's distances to those around it. ``planes`` has a margin at the sides."""
    n_channels, n_offsets = len(planes), 2 * _RADIUS + 1
    sums, squares = np.empty(_RUN, np.float32), np.empty(_RUN, np.float32)
    for index in range(len(places)):
        y, x = places[index, 0], places[index, 1]
        for top in range(max(y - _RADIUS, 0), min(y + _RADIUS + 1, handicaps.shape[0])):
            sums[:], squares[:] = 0, 0
            for down in range(_SIDE):
                for across in range(_SIDE):
                    for channel in range(n_channels):
                        trust = trusts[index, (down * _SIDE + across) * n_channels + channel]
                        own = planes[channel, y + down, x + across + _RADIUS]
                        for shift in range(_RUN):
                            difference = (
                                planes[channel, top + down, np.uint64(x + across + shift)] - own
                            )
                            sums[shift] += trust * difference
                            squares[shift] += trust * difference * difference
            for shift in range(
                max(_RADIUS - x, 0), min(n_offsets, handicaps.shape[1] + _RADIUS - x)
            ):
                if max(abs(top - y), abs(shift - _RADIUS)) > 1:
                    distance = squares[shift] - _FORGIVEN * sums[shift] ** 2 + 1
                    distances[index, top - y + _RADIUS, shift] = (
                        distance * handicaps[top, x + shift - _RADIUS]
                    )
