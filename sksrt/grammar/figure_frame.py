"""The hidden box: a grammar lies on a figure, wherever and however large, and the rest is ground.

A sum over every box would spend nearly all its time on boxes of no weight. The ink proposes a few,
the same for every class, and the likelihood sums over those.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .._resampling import Boxes, border_of, resample
from .._state import saved_as
from ..emissions.features.bands import mixed
from .figures import ink_of, known_median, moments_of
from .frames import Frame, Views

_REACH, _TIGHT_REACH = 2.7, 2.3  # from a figure's centre to the side of its box, in deviations
_WITHIN_AN_IMAGE = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))
_ASPECT = 0.35  # how far a box follows its figure's proportions: a thin stroke stays thinner
# Figures of one size differ this much in the log of their deviation, which a box half ignores.
_SHAPE_SPREAD, _MOST_IGNORED = 0.1, 0.15
# Among clutter:
_BLOB_LEVEL, _RIVAL_BLOB = 0.45, 0.6  # the ink that joins a blob; the share of the heaviest's mass
_SIZE_TRUST = 0.3  # how much a blob's own size counts against the typical one
_TRIM_STEPS, _TRIM_REACH = 3, 3.2  # in typical sizes
_SHIFTS = 0.12 * np.array([(0, 0), (0, -1), (0, 1), (-1, 0), (1, 0)])  # in sides of the box


@saved_as("figure frame")
@dataclass(frozen=True, eq=False)
class FigureFrame(Frame):
    """Boxes around the ink, each resampled to ``shape``.

    Attributes
    ----------
    band : ndarray of shape (n_channels,)
        The channels' weights in the grey.
    among_clutter : bool
        Whether the figure is one blob among scraps, rather than all of the ink.
    typical_size : float
        The deviation of a training figure's ink, in pixels.
    size_spread : float
        The deviation of the logarithms of those.
    keeps_proportions : bool
        Whether boxes are square, as they must be for figures that turn.
    """

    band: np.ndarray
    among_clutter: bool
    typical_size: float = 1.0
    size_spread: float = np.inf
    keeps_proportions: bool = False

    @property
    def has_clutter(self) -> bool:
        """Whether the images hold scraps beside their figures."""
        return self.among_clutter

    def views(self, images: np.ndarray) -> Views:
        """Return every box that the grammar may fill."""
        figures, boxes = self._figures(images)
        shifts = _SHIFTS if self.among_clutter else _SHIFTS[:1]  # a scrap can pull the centre off
        image = np.tile(np.arange(len(images)), len(shifts))
        moves = np.repeat(shifts, len(images), 0) * (boxes.stop - boxes.start)[image]
        boxes = Boxes(boxes.start[image] + moves, boxes.stop[image] + moves)
        pixels = resample(figures[image], boxes, self.shape, known_median(border_of(images))[image])
        return Views(pixels, boxes, image, np.zeros(len(image)))

    def likeliest(self, images: np.ndarray) -> np.ndarray:
        """Return the first view of each image."""
        return resample(*self._figures(images), self.shape, known_median(border_of(images)))

    def sizes(self, images: np.ndarray) -> np.ndarray:
        """Return the deviation of each image's figure."""
        ink = self._ink(images)
        ink = ink * _is_main_blob(ink) if self.among_clutter else ink
        return np.sqrt(np.mean(moments_of(ink).deviation ** 2, 1))

    def _ink(self, images: np.ndarray) -> np.ndarray:
        return ink_of(mixed(images, self.band))

    def _figures(self, images: np.ndarray) -> tuple[np.ndarray, Boxes]:
        """Return the images without their clutter, and the likeliest box of each."""
        ink = self._ink(images)
        if self.among_clutter:
            is_figure = _is_main_blob(ink)
            is_scrap = _widened((ink > 0) & ~is_figure) & ~is_figure
            ground = known_median(border_of(images))[:, None, None]
            images, ink = np.where(is_scrap[..., None], ground, images), ink * is_figure
        centres, deviations = moments_of(ink)
        for _ in range(_TRIM_STEPS * self.among_clutter):  # a scrap that touches it lies far out
            down, across = (
                (np.arange(n) + 0.5 - centres[:, [k]]) / self.typical_size
                for k, n in enumerate(ink.shape[1:])
            )
            distances = np.sqrt(down[:, :, None] ** 2 + across[:, None] ** 2)
            centres, deviations = moments_of(ink * np.clip(_TRIM_REACH - distances, 0, 1))
        sizes = np.sqrt(np.mean(deviations**2, 1, keepdims=True))
        shapes = (deviations / sizes) ** (
            0 if self.keeps_proportions or self.among_clutter else _ASPECT
        )
        if self.among_clutter:
            sizes = self.typical_size * (sizes / self.typical_size) ** _SIZE_TRUST
        else:
            share = (_SHAPE_SPREAD / max(self.size_spread, _SHAPE_SPREAD * 2**0.5)) ** 2
            ignored = share * np.log(sizes / self.typical_size)
            sizes = sizes / np.exp(ignored.clip(-_MOST_IGNORED, _MOST_IGNORED))
        reach = (_TIGHT_REACH if self.among_clutter else _REACH) * sizes * shapes
        return images, Boxes(centres - reach, centres + reach)


def _is_main_blob(ink: np.ndarray) -> np.ndarray:
    """Mark each image's heaviest connected blob of ink."""
    blobs, n_blobs = ndimage.label(ink > _BLOB_LEVEL, _WITHIN_AN_IMAGE)
    masses = np.bincount(blobs.ravel(), ink.ravel(), n_blobs + 1)
    masses[0] = 0
    by_pixel = masses[blobs]
    is_core = by_pixel >= _RIVAL_BLOB * by_pixel.max((1, 2), keepdims=True)
    return _widened(is_core)


def _widened(marks: np.ndarray) -> np.ndarray:
    """Mark the eight neighbours too, many times faster than scipy's binary_dilation."""
    wide = np.pad(marks, ((0, 0), (1, 1), (1, 1)))
    wide = wide[:, :-2] | wide[:, 1:-1] | wide[:, 2:]
    return wide[..., :-2] | wide[..., 1:-1] | wide[..., 2:]
