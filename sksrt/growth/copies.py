"""Which images are copied to show a shared covariance how a class varies, and how."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.ndimage import gaussian_filter

from .._resampling import fill_holes, resize
from .._state import saved_as
from .distortion import Warp

# The images and warped copies behind a covariance: in a rehearsal, and once it has been chosen.
_REHEARSED_EXAMPLES, _FINAL_EXAMPLES = 600, 1200
_MOST_WARPED = 100  # copies of one image
_N_MIRRORINGS = 3
_NOISIEST, _BLUR = 0.6, 0.7  # in typical steps between neighbours, and in pixels


class Copies(Protocol):
    """A way to copy labelled images. A *source* is the index of the image behind an example."""

    def rehearsed(self, labels: np.ndarray) -> np.ndarray:
        """Return the sources of a rehearsal's copies. The images come class after class."""

    def further(self, labels: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """Return the sources of the copies that join those examples in the final fit."""

    def make(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a copy of each float image."""


@dataclass(frozen=True)
class Warped:
    """Distorted copies: at least one of each image, and the more the fewer the images are."""

    warp: Warp

    def rehearsed(self, labels: np.ndarray) -> np.ndarray:
        """Return the sources of a rehearsal's copies."""
        return self._up_to(_REHEARSED_EXAMPLES, labels, np.arange(len(labels)))

    def further(self, labels: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """Return the sources of the further copies."""
        return self._up_to(_FINAL_EXAMPLES, labels, sources)

    def make(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Distort the images."""
        return self.warp.distort(images, rng)

    def _up_to(self, n_wanted: int, labels: np.ndarray, sources: np.ndarray) -> np.ndarray:
        # Every class gets about as many examples, or the largest would shape the covariance alone.
        sizes = np.bincount(labels)
        n_each = np.rint(n_wanted / len(sizes) / sizes[labels])
        n_copies = np.clip(n_each - np.bincount(sources), 1, _MOST_WARPED).astype(int)
        return np.repeat(np.arange(len(labels)), n_copies * self.warp.makes_copies)


@saved_as("retakes")
@dataclass(frozen=True)
class Retakes:
    """A surface as other cameras might show it: mirrored, and a little softer and noisier.

    Attributes
    ----------
    most : int
        The most copies in a class.
    roughness : float
        The typical step between neighbouring pixels.
    zoom : float
        How many times the images have been enlarged, and their noise and blur with them.
    """

    most: int = 0
    roughness: float = 0.0
    zoom: float = 1.0

    def sources(self, n_images: int) -> np.ndarray:
        """Return the sources of one class's copies."""
        n_copies = min(_N_MIRRORINGS * n_images, self.most)
        return np.arange(n_copies) * n_images // max(n_copies, 1)

    def rehearsed(self, labels: np.ndarray) -> np.ndarray:
        """Return the sources of all the copies."""
        classes = (np.flatnonzero(labels == k) for k in range(labels.max() + 1))
        return np.concatenate([rows[self.sources(len(rows))] for rows in classes])

    def further(self, labels: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """Return none."""
        return sources[:0]

    def make(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Mirror the images across, down and both ways, in turn."""
        copies, (height, width, n_channels) = np.empty_like(images), images.shape[1:]
        for k, axes in enumerate([(2,), (1,), (1, 2)]):
            copies[k::_N_MIRRORINGS] = np.flip(images[k::_N_MIRRORINGS], axes)
        # Most copies are changed only a little.
        softness, noisiness = rng.random((2, len(copies), 1, 1, 1)) ** 2
        blurred = gaussian_filter(fill_holes(copies), _BLUR * self.zoom, axes=(1, 2))
        own_shape = (max(round(side / self.zoom), 1) for side in (height, width))
        noise = resize(rng.normal(size=(len(copies), *own_shape, n_channels)), (height, width))
        return (
            copies + softness * (blurred - copies) + noisiness * _NOISIEST * self.roughness * noise
        )
