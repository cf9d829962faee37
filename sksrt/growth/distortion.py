"""Slightly warped copies of images, which stand in for examples that were never seen."""

from dataclasses import dataclass

import numpy as np

from .._jit import kernel
from .._state import saved_as

# Deviations at strength 1. Shifts and bends are shares of the image's size.
_SHIFT, _STRETCH, _SLANT, _TURN, _BEND = 0.065, 0.08, 0.17, 0.13, 0.0125
_N_WAVES = 4


@kernel()
def _resample(
    images: np.ndarray, positions: np.ndarray, background: float, smooth: bool, out: np.ndarray
) -> None:
    """Read each image at (row, column) positions. A pixel is NaN where most of its source is."""
    n_images, height, width, n_channels = images.shape
    for n in range(n_images):
        for y in range(height):
            for x in range(width):
                row, column = positions[n, 0, y, x], positions[n, 1, y, x]
                if not smooth:
                    row, column = np.rint(row), np.rint(column)
                top, left = int(np.floor(row)), int(np.floor(column))
                for c in range(n_channels):
                    total = known = 0.0
                    for v in range(top, top + 2):
                        for u in range(left, left + 2):
                            if (0 <= v < height and 0 <= u < width) or np.isnan(background):
                                value = images[
                                    n, min(max(v, 0), height - 1), min(max(u, 0), width - 1), c
                                ]
                            else:
                                value = background
                            if not np.isnan(value):
                                weight = (1 - abs(row - v)) * (1 - abs(column - u))
                                total += weight * value
                                known += weight
                    out[n, y, x, c] = total / known if known > 0.5 else np.nan


@saved_as("warp")
@dataclass(frozen=True)
class Warp:
    """How copies are distorted.

    Attributes
    ----------
    strength : float
        A multiple of the usual deviations.
    background : float
        The value beyond the border, or NaN to repeat the border.
    is_noisy : bool
        Whether to move pixels whole, which keeps their noise as it is.
    """

    strength: float
    background: float
    is_noisy: bool

    def distort(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Shift, scale, turn, slant and bend each float image at random."""
        n_images, height, width = images.shape[:3]
        bases = []
        for length in height, width:
            place = (np.arange(length) + 0.5) / length
            waves = np.cos(np.pi * np.arange(_N_WAVES)[:, None] * place)
            bases.append(np.vstack([waves, place - 0.5]))
        # The displacement, as a share of the image's size, is a sum of products of the two bases.
        terms = np.zeros((n_images, 2, _N_WAVES + 1, _N_WAVES + 1))
        terms[:, :, :-1, :-1] = rng.normal(0, _BEND, (n_images, 2, _N_WAVES, _N_WAVES))
        terms[:, :, 0, 0] = rng.normal(0, _SHIFT, (n_images, 2))
        terms[:, :, -1, 0], terms[:, :, 0, -1] = rng.normal(0, _STRETCH, (2, n_images, 2))
        terms[:, 1, -1, 0] += rng.normal(0, _SLANT, n_images)
        turn = rng.normal(0, _TURN, n_images)
        terms[:, 1, -1, 0] += turn
        terms[:, 0, 0, -1] -= turn
        terms *= self.strength * np.array([height, width])[:, None, None]
        positions = bases[0].T @ terms @ bases[1] + np.indices((height, width))
        out = np.empty_like(images)
        _resample(images, positions, self.background, not self.is_noisy, out)
        return out
