"""A page's ink, gathered into words, and the places at which each word may part into figures."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .figures import known_median

_GROUND_BLOCK = 96  # pixels a side, over which the ground's tone is taken to be even
_INK_LEVEL, _CORE_LEVEL = 0.2, 0.5  # shares of the ink's usual strength
_LEAST_CONTRAST = 5  # of the ink over the ground's noise
_SMALLEST_HEIGHT = 6
_LEAST_SMOOTHNESS = 0.3  # a stroke one pixel wide has more, and a clump of noise less
_JOINED_GAP = 0.3, 0.2  # across and down, in figure heights: nearer ink may be of one figure
_CUT_SPACING = 0.12  # in figure heights


@dataclass(frozen=True)
class Word:
    """Ink that lies close together on one line, and is read from left to right.

    Attributes
    ----------
    top, left : int
        Its place on the page.
    offsets : ndarray of shape (height, width, channels)
        Its pixels less the ground's tone, and 0 away from its own ink.
    ink : ndarray of shape (height, width)
        How much ink each pixel holds.
    height : float
        That of a usual figure on the page.
    """

    top: int
    left: int
    offsets: np.ndarray
    ink: np.ndarray
    height: float

    def cuts(self) -> np.ndarray:
        """Return the columns at which a figure may end: the word's ends, and where ink is thin."""
        profile, spacing = self.ink.sum(0), max(round(_CUT_SPACING * self.height), 1)
        crossed = np.minimum(profile[1:], profile[:-1]) + 0.1 * (profile[1:] + profile[:-1])
        thinnest = ndimage.minimum_filter1d(crossed, 2 * spacing + 1, mode="constant")
        is_cut = crossed == thinnest
        is_cut[1:] &= ~is_cut[:-1]  # one cut serves a whole gap
        return np.concatenate([[0], np.flatnonzero(is_cut) + 1, [len(profile)]])


def ground_of(page: np.ndarray) -> np.ndarray:
    """Return the tone of the ground under each pixel, from the medians of large blocks."""
    edges = [np.linspace(0, n, max(n // _GROUND_BLOCK, 1) + 1).astype(int) for n in page.shape[:2]]
    medians = np.empty((len(edges[0]) - 1, len(edges[1]) - 1, page.shape[2]), np.float32)
    for i, j in np.ndindex(medians.shape[:2]):
        block = page[edges[0][i] : edges[0][i + 1] : 2, edges[1][j] : edges[1][j + 1] : 2]
        medians[i, j] = known_median(block.reshape(1, -1, page.shape[2]))[0]
    for axis, lines in enumerate(edges):
        places = np.interp(
            np.arange(lines[-1]), (lines[1:] + lines[:-1]) / 2, np.arange(len(lines) - 1)
        )
        before, after = (medians.take(f(places).astype(int), axis) for f in (np.floor, np.ceil))
        shares = np.expand_dims(places % 1, (1 - axis, 2)).astype(np.float32)
        medians = before + shares * (after - before)
    return medians


def words_of(offsets: np.ndarray, band: np.ndarray) -> Iterator[Word]:
    """Find the words on a page from which the ground has been taken, in ink of either polarity."""
    ink = _ink(grey := offsets @ band.astype(np.float32))
    blobs, n_blobs = ndimage.label(ink > _INK_LEVEL, np.ones((3, 3)))
    masses = np.bincount(blobs[ink > _CORE_LEVEL], minlength=n_blobs + 1)
    heights = np.array([0] + [rows.stop - rows.start for rows, _ in ndimage.find_objects(blobs)])
    is_tall = heights >= _SMALLEST_HEIGHT
    if not masses[is_tall].any() or _smoothness(grey, is_tall[blobs]) < _LEAST_SMOOTHNESS:
        return
    height = float(np.quantile(heights, 0.5, weights=masses * is_tall, method="inverted_cdf"))
    is_ink = (masses > height / 8)[blobs]  # specks are no part of any figure
    across, down = (1 + round(share * height) for share in _JOINED_GAP)
    words = ndimage.label(ndimage.maximum_filter(is_ink, (down, across)))[0] * is_ink
    for number, (rows, columns) in enumerate(ndimage.find_objects(words), 1):
        place = tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in (rows, columns))
        is_own = words[place] == number
        with_rim = ndimage.maximum_filter(is_own, 3)[..., None]
        yield Word(
            place[0].start, place[1].start, offsets[place] * with_rim, ink[place] * is_own, height
        )


def _smoothness(grey: np.ndarray, is_ink: np.ndarray) -> float:
    """Return how far the inked pixels agree with the next ones down and across."""
    own = (grey * is_ink)[:-1, :-1]
    return float(np.vdot(own, grey[1:, :-1] + grey[:-1, 1:]) / 2 / np.vdot(own, own))


def _ink(grey: np.ndarray) -> np.ndarray:
    """Return the grey in units of the ink's strength, or zeros if none stands out of the noise."""
    smooth = ndimage.gaussian_filter(grey, 0.6)
    side = 1 if np.einsum("yx,yx,yx", smooth, smooth, smooth, dtype=float) >= 0 else -1
    smooth *= side
    level = smooth.max() / 4
    for _ in range(10):  # halfway between the ground and what stands above it
        strength = smooth.mean(where=smooth >= level) if level > 0 else 0
        level = strength / 2
    noise = 1.5 * np.median(np.abs(smooth[::3, ::3]))
    return smooth / strength if strength > _LEAST_CONTRAST * noise else 0 * smooth
