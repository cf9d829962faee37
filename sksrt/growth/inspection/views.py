"""The views from which an image is compared with good ones: as a whole, and patch by patch.

Images here are registered floats of shape (n, height, width, channels), from about 0 to 1.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from ..._parallel import results_of
from ..._state import saved_as
from ...learning.patches import Patches, centres, halved
from ...learning.registration import SMALLEST_SIDE, filled, mean_image
from .likeness import Likeness, summaries

_MOST_PLANES = 3
_USUAL = 0.8  # the quantile of good images' values that counts as a place's level
# The powers of the levels that values are divided by: the place's, and the whole image's.
_PLACE_LEVEL, _IMAGE_LEVEL, _MAP_LEVEL = 0.85, 0.4, 0.8
_NOISE_LEFT = 0.1  # the share of white noise's variance that halving leaves
_LEAST_NOISE = 1e-6  # about that of rounding to 8 bits


class Measures(NamedTuple):
    """What the views say of some images. Every value is high where an image is strange.

    Attributes
    ----------
    whole : ndarray of shape (n_images,)
        The deviances.
    local : list of ndarray of shape (n_images, rows, columns)
        By scale, the patches' distances and then their marks.
    """

    whole: np.ndarray
    local: list[np.ndarray]

    @staticmethod
    def levels(parts: Sequence["Measures"]) -> list[np.ndarray]:
        """Return what good images usually reach in each place, for each local measure."""
        joined = map(np.concatenate, zip(*(part.local for part in parts), strict=True))
        usual = (np.quantile(values, _USUAL, 0) for values in joined)
        return [(gaussian_filter(level, 1) + 0.05) ** _PLACE_LEVEL for level in usual]

    def scores(self, levels: list[np.ndarray]) -> np.ndarray:
        """Return (n_images, n_measures) logarithms: of the whole, then of each worst place."""
        columns = [self.whole]
        for k, (values, level) in enumerate(zip(self.local, levels, strict=True)):
            # A mark already allows for its patch's roughness. A distance allows for the image's.
            roughness = 1 if k % 2 else np.median(values / level, (1, 2)) + 0.05
            columns.append(np.max(values / level, (1, 2)) / roughness**_IMAGE_LEVEL)
        return _logarithm(np.column_stack(columns))


def noise_variance(images: np.ndarray) -> np.ndarray:
    """Return the variance of each channel's pixel-to-pixel noise, which edges barely affect."""
    roughness = np.abs(np.diff(np.diff(images[:8], axis=1), axis=2)).reshape(-1, images.shape[3])
    medians = [np.median(c[~np.isnan(c)]) if np.any(c >= 0) else 0.0 for c in roughness.T]
    return (np.array(medians) / (2 * 0.6745)) ** 2 + _LEAST_NOISE


def _pyramid(images: np.ndarray) -> Iterator[np.ndarray]:
    while min(images.shape[1:3]) >= SMALLEST_SIDE:
        yield images
        images = halved(images)


@saved_as("views")
@dataclass(frozen=True)
class Views:
    """Models of the good images.

    Attributes
    ----------
    mean : ndarray of shape (height, width, channels)
        The mean image, with NaN where no image was observed.
    energy : ndarray of shape (height, width)
        How much the images usually differ from it around each pixel.
    colours : ndarray of shape (channels, n_planes)
        The mixtures of channels whose patches are modelled.
    patches : list of list of Patches
        By scale, from the finest, and then by plane.
    """

    mean: np.ndarray
    energy: np.ndarray
    colours: np.ndarray
    likeness: Likeness
    patches: list[list[Patches]]

    @classmethod
    def of_each(
        cls, sets: list[np.ndarray], n_in_all: int, rng: np.random.Generator, n_jobs: int | None
    ) -> list["Views"]:
        """Fit every view to each set, drawn from ``n_in_all`` images. A view is one task."""
        means = list(map(mean_image, sets))
        colours = list(map(_main_colours, sets, means))
        layouts = [
            _patch_fits(*each, n_in_all, rng) for each in zip(sets, means, colours, strict=True)
        ]
        works: list[Callable[[], Any]] = []
        for images, mean, layout in zip(sets, means, layouts, strict=True):
            works += [partial(_likeness, images, mean, *rng.spawn(1))]
            works += [work for scale in layout for work in scale]
        fitted = iter(results_of(works, n_jobs))
        return [
            cls(
                mean=mean,
                energy=_energy(images[:16] - mean).mean(0),
                colours=mixtures,
                likeness=next(fitted),
                patches=[[next(fitted) for _ in scale] for scale in layout],
            )
            for images, mean, mixtures, layout in zip(sets, means, colours, layouts, strict=True)
        ]

    def measure(self, images: np.ndarray) -> Measures:
        """Judge images from every view."""
        local: list[np.ndarray] = []
        pyramid = _pyramid((images - self.mean) @ self.colours)
        for models, scaled in zip(self.patches, pyramid, strict=True):
            by_plane = [own.departures(scaled[..., k]) for k, own in enumerate(models)]
            local += list(np.max(by_plane, 0))
        return Measures(self.likeness.deviances(_summaries(images, self.mean)), local)

    def maps(self, images: np.ndarray, levels: list[np.ndarray], deviance: float) -> np.ndarray:
        """Return (n, height, width): the mean log of how far the measures exceed the usual."""
        measures, shape = self.measure(images), np.array(images.shape[1:3])
        shares = self.likeness.shares(_summaries(images, self.mean)) + 1e-100
        shares *= (measures.whole / deviance / shares.mean((1, 2)))[:, None, None]
        lines = [(np.arange(n) + 0.5) * shape[axis] / n for axis, n in enumerate(shares.shape[1:])]
        total = _spread(np.log((1 + shares) / 2), lines, shape)
        for k, (values, level) in enumerate(zip(measures.local, levels, strict=True)):
            logs, zoom = _logarithm(values / level), 2 ** (k // 2)
            logs -= _MAP_LEVEL * np.median(logs, (1, 2), keepdims=True)
            total += _spread(logs, [zoom * own for own in centres(shape // zoom)], shape)
        if not levels:
            return total
        # Patches say only roughly where. The pixels that differ most sharpen that.
        energy = _energy(images - self.mean)
        energy /= self.energy + np.median(energy, (1, 2), keepdims=True) + _LEAST_NOISE
        return (total + np.log(energy + 0.5)) / (2 + len(levels))


def _main_colours(images: np.ndarray, mean: np.ndarray) -> np.ndarray:
    varying = images[:32] - mean if len(images) > 1 else images
    pixels = np.nan_to_num(varying).reshape(-1, mean.shape[2])
    return np.linalg.eigh(pixels.T @ pixels)[1][:, ::-1][:, :_MOST_PLANES].copy()


def _patch_fits(
    images: np.ndarray,
    mean: np.ndarray,
    colours: np.ndarray,
    n_in_all: int,
    rng: np.random.Generator,
) -> list[list[Callable[[], Patches]]]:
    """Return the work of fitting the patches, by scale and then by plane."""
    # A lone image is its own mean, so its noise and the new image's both go unseen.
    # Two images must be treated alike, since each is held out from the other.
    floors = noise_variance(images[:8] @ colours) * (0.3 if n_in_all > 2 else 2.3)
    return [
        [
            partial(
                _patches,
                images,
                mean,
                colour,
                halvings,
                floor * _NOISE_LEFT**halvings,
                *rng.spawn(1),
            )
            for colour, floor in zip(colours.T, floors, strict=True)
        ]
        for halvings, _ in enumerate(_pyramid(mean[None]))
    ]


def _patches(
    images: np.ndarray,
    mean: np.ndarray,
    colour: np.ndarray,
    halvings: int,
    floor: float,
    rng: np.random.Generator,
) -> Patches:
    planes = np.concatenate([filled(mean[None]), images - mean]) @ colour[:, None]
    for _ in range(halvings):
        planes = halved(planes)
    return Patches.of(planes[1:, ..., 0], planes[0, ..., 0], floor, rng)


def _likeness(images: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> Likeness:
    return Likeness.of(_summaries(images, mean), rng)


def _summaries(images: np.ndarray, mean: np.ndarray) -> np.ndarray:
    backdrop = filled(mean[None])
    return summaries(backdrop + filled(images - backdrop))


def _energy(residuals: np.ndarray) -> np.ndarray:
    """Return (n, height, width): how much fine detail the differences from the mean have."""
    near, far = (gaussian_filter(filled(residuals), (0, blur, blur, 0)) for blur in (0.7, 4))
    return gaussian_filter(np.sum((near - far) ** 2, -1), (0, 1, 1))


def _logarithm(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, 0) + 0.01)


def _spread(values: np.ndarray, lines: list[np.ndarray], shape: np.ndarray) -> np.ndarray:
    """Interpolate (n, rows, columns) values from their grid's lines to the centres of pixels."""
    weights = []
    for own, length in zip(lines, shape, strict=True):
        place = np.interp(np.arange(length) + 0.5, own, np.arange(len(own)))
        weights.append(np.maximum(1 - np.abs(place[:, None] - np.arange(len(own))), 0))
    return weights[0] @ values @ weights[1].T
