"""What the small patches of good images are like in each place, and how far new ones depart.

A patch of the difference from the mean image is normal, with a covariance for each zone of the
image. It is judged twice. Its *distance* is the Mahalanobis one, which sees any change. Its *mark*
is the log likelihood that it gains from the best line or spot, of any strength, which sees fainter
ones because it sums only the noise that lies under them.
"""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.ndimage import correlate1d

from .._state import saved_as
from .registration import filled

SIDE = 10
_SIZE = SIDE**2
_STRIDE = 2
_MOST_ZONES = 256
_MOST_PATCHES = 1000  # that a zone's covariance is taken from
_OVERLAP = 2  # pixels beyond a zone whose patches it learns from too
_POOLING = 0.15  # the share of a zone's covariance that has the shape of all zones'
_JITTER, _GAIN = 0.2, 0.05  # deviations of position in pixels, and of contrast, that are no defect
_FREEDOM = 50  # Student's: a patch may be rougher all over without that being a mark
_HOLED_AT_ONCE, _PIXELS_AT_ONCE = 128, 2**16


class Departures(NamedTuple):
    """Two measures of the patches of some images, each as (image, row, column) of places."""

    distance: np.ndarray
    mark: np.ndarray


def halved(images: np.ndarray) -> np.ndarray:
    """Return images of half the size. A pixel is NaN where most of its source is."""
    total, weight = np.nan_to_num(images), ~np.isnan(images) * 1.0
    for axis in 1, 2:
        rows = np.arange(1, images.shape[axis], 2)
        total, weight = (
            correlate1d(each, [1 / 8, 3 / 8, 3 / 8, 1 / 8], axis).take(rows, axis)
            for each in (total, weight)
        )
    return np.where(weight > 0.5, total, np.nan) / np.maximum(weight, 0.5)


@cache
def _marks() -> np.ndarray:
    """Return thin lines in every direction, and spots, as rows of pixels."""
    y, x = np.indices((SIDE, SIDE)).reshape(2, -1) - (SIDE - 1) / 2
    turns, offsets = np.arange(16) * np.pi / 16, (-0.5, 0.5)
    squares = [(y * np.cos(a) + x * np.sin(a) - d) ** 2 / 0.7**2 for a in turns for d in offsets]
    squares += [((y - v) ** 2 + (x - u) ** 2) / 1.2**2 for v in offsets for u in offsets]
    return np.exp(-0.5 * np.array(squares, np.float32))


@lru_cache(32)
def _corners(shape: tuple[int, ...]) -> list[np.ndarray]:
    """Return the top rows, then the left columns, of the patches, with one row for each zone."""
    n_places = [-(-(length - SIDE) // _STRIDE) + 1 for length in shape[:2]]
    across = 2
    while np.prod([-(-n // across) for n in n_places]) > _MOST_ZONES:
        across += 1
    corners = []
    for length, n in zip(shape, n_places, strict=False):
        n_zones = -(-n // across)
        spread = np.linspace(0, length - SIDE, n_zones * -(-n // n_zones))
        corners.append(spread.round().astype(int).reshape(n_zones, -1))
    return corners


def _cut(planes: np.ndarray) -> np.ndarray:
    """Return the patches of some planes, as (zone, plane, place in a zone, pixel)."""
    rows, columns = _corners(planes.shape[1:])
    windows = sliding_window_view(planes.astype(np.float32), (SIDE, SIDE), (1, 2))
    each = np.arange(len(planes))[:, None, None]
    patches = windows[each, rows[:, None, None, :, None], columns[:, None, None, :]]
    return patches.reshape(len(rows) * len(columns), len(planes), -1, _SIZE)


def centres(shape: Any) -> list[np.ndarray]:
    """Return the rows, then the columns, of the places' centres, in pixels from the edge."""
    return [corners.ravel() + SIDE / 2 for corners in _corners(tuple(shape))]


@saved_as("patches")
@dataclass(frozen=True)
class Patches:
    """The model of one plane at one scale.

    Attributes
    ----------
    whitening : ndarray of shape (n_zones, n_pixels, n_pixels)
        What turns a row of a patch's pixels into independent standard normals.
    """

    whitening: np.ndarray

    @classmethod
    def of(
        cls, residuals: np.ndarray, mean: np.ndarray, floor: float, rng: np.random.Generator
    ) -> "Patches":
        """Fit to (n, height, width) differences from a mean. Each variance gains ``floor``."""
        n_images, whole = len(residuals), filled(residuals[..., None])[..., 0]
        scatters = _scatters(whole.astype(np.float32), rng) * (n_images + 1) / max(n_images - 1, 1)
        sizes = np.einsum("zii->z", scatters)[:, None, None] + np.float32(1e-20)
        pooling, usual = min(_POOLING + 3 / (n_images + 3), 1), np.mean(scatters / sizes, 0)
        floor += 1e-3 * float(np.median(sizes)) / _SIZE
        # Few images cannot show that an edge moves by part of a pixel, or that the light changes.
        down, across = np.gradient(mean)
        bends = *np.gradient(down), np.gradient(across, axis=1)
        changes = [_JITTER * down, _JITTER * across, *(_JITTER / 2 * bend for bend in bends)]
        changes += [_GAIN * mean, np.full_like(mean, _GAIN * mean.std())]
        tangents = _cut(np.stack(changes)).reshape(len(scatters), -1, _SIZE)
        whitening = np.empty_like(scatters)
        for zone, rows in enumerate(tangents):
            covariance = (1 - pooling) * scatters[zone] + pooling * sizes[zone] * usual
            covariance = (covariance + rows.T @ rows * (len(changes) / len(rows))).astype(float)
            covariance.flat[:: _SIZE + 1] += floor + 1e-6 * covariance.trace()
            whitening[zone] = dtrtri(dpotrf(covariance.T, overwrite_a=True)[0], overwrite_c=True)[0]
        return cls(whitening)

    @cached_property
    def _white_marks(self) -> np.ndarray:
        marks = _marks() @ self.whitening
        return (marks / np.linalg.norm(marks, axis=-1, keepdims=True)).swapaxes(1, 2).copy()

    def departures(self, residuals: np.ndarray) -> Departures:
        """Judge (n, height, width) differences from the mean. NaN pixels are summed out."""
        step = max(_PIXELS_AT_ONCE // residuals[0].size, 1)
        pieces = np.split(residuals, range(step, len(residuals), step))
        return Departures(*np.concatenate(list(map(self._departures, pieces)), 1))

    def _departures(self, residuals: np.ndarray) -> Departures:
        # One product for each zone and image, so that no image's rounding depends on the others.
        white = _cut(np.nan_to_num(residuals)) @ self.whitening[:, None]
        n_known = np.full(white.shape[:3], _SIZE)
        for image in np.flatnonzero(np.isnan(residuals).any((1, 2))):
            own, known = white[:, image], n_known[:, image]
            is_hole = _cut(np.isnan(residuals[[image]]))[:, 0] > 0
            known -= is_hole.sum(-1)
            own[known < _SIZE / 4] = 0
            self._sum_out(own, is_hole, np.argwhere((known < _SIZE) & (known >= _SIZE / 4)))
        distance = np.einsum("znpk,znpk->znp", white, white).astype(float)
        explained = np.abs(white @ self._white_marks[:, None]).max(-1).astype(float) ** 2
        mark = -(_FREEDOM + n_known) / 2 * np.log1p(-explained / (_FREEDOM + 1.0001 * distance))
        # A mean of fewer pixels would be noisier, so each hole counts as a middling pixel.
        distance = (distance + 0.5 * (_SIZE - n_known)) / _SIZE
        rows, columns = _corners(residuals.shape[1:])
        by_zone = len(rows), len(columns), len(residuals), rows.shape[1], columns.shape[1]
        return Departures(
            *(
                np.einsum("ijnyx->niyjx", each.reshape(by_zone)).reshape(
                    -1, rows.size, columns.size
                )
                for each in (distance, mark)
            )
        )

    def _sum_out(self, white: np.ndarray, is_hole: np.ndarray, holed: np.ndarray) -> None:
        """Take from whitened patches whatever their holes could explain."""
        n_holes = is_hole[tuple(holed.T)].sum(-1)
        order = np.argsort(n_holes, kind="stable")
        for some in np.split(order, range(_HOLED_AT_ONCE, len(order), _HOLED_AT_ONCE)):
            (zone, place), most = holed[some].T, n_holes[some].max(initial=0)
            pixels = np.argsort(~is_hole[zone, place], kind="stable")[:, :most]
            is_real = np.arange(most) < n_holes[some, None]
            rows = self.whitening[zone[:, None], pixels] * (is_real[..., None] * 1.0)
            gram = rows @ rows.swapaxes(1, 2) + np.eye(most) * ~is_real[:, None]
            amounts = np.linalg.solve(gram, rows @ white[zone, place, :, None])
            white[zone, place] -= (amounts.swapaxes(1, 2) @ rows)[:, 0]


def _scatters(residuals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the mean outer product of the patches in and around each zone."""
    windows = sliding_window_view(residuals, (SIDE, SIDE), (1, 2))
    rows, columns = _corners(residuals.shape[1:])
    scatters, picks = np.empty((len(rows) * len(columns), _SIZE, _SIZE), np.float32), {}
    for zone, (i, j) in enumerate(np.ndindex(len(rows), len(columns))):
        y, x = (
            slice(max(own[0] - _OVERLAP, 0), own[-1] + _OVERLAP + 1)
            for own in (rows[i], columns[j])
        )
        near = windows[:, y, x]
        if (shape := near.shape[:3]) not in picks:
            chosen = np.sort(rng.permutation(np.prod(shape))[:_MOST_PATCHES])
            picks[shape] = np.unravel_index(chosen, shape)
        patches = near[picks[shape]].reshape(-1, _SIZE)
        scatters[zone] = patches.T @ patches / len(patches)
    return scatters
