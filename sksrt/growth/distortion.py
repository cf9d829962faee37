"""Slightly warped copies of images, which stand in for examples that were never seen."""

from dataclasses import dataclass

import numpy as np

from .._resampling import border_of, read_at, turned_places
from .._state import saved_as
from ..grammar.figures import known_median

# Deviations at strength 1. Shifts and bends are shares of the image's size.
_SHIFT, _STRETCH, _SLANT, _TURN, _BEND = 0.065, 0.08, 0.17, 0.13, 0.0125
_SCRAP = 0.28  # of a side
_N_WAVES = 4
_FALL_OFF = 1 / np.hypot(*np.indices((_N_WAVES,) * 2)).clip(1) ** 2  # light varies slowly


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
    turn : float
        The largest further turn, in degrees.
    shading : float
        The deviation of each of the slow waves in the logarithm of a copy's lighting.
    n_scraps : int
        How many scraps of other figures are strewn over each copy.
    """

    strength: float
    background: float
    is_noisy: bool
    turn: float = 0.0
    shading: float = 0.0
    n_scraps: int = 0

    @property
    def makes_copies(self) -> bool:
        """Whether a copy differs from its source."""
        return bool(self.strength or self.turn)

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
        positions = (bases[0].T @ terms).reshape(-1, _N_WAVES + 1) @ bases[1]
        positions = positions.reshape(n_images, 2, height, width)
        positions += np.indices((height, width), float)
        if self.turn:
            positions = turned_places(positions, self.turn * (2 * rng.random(len(images)) - 1))
        copies = read_at(images, positions, self.background, smooth=not self.is_noisy)
        for _ in range(self.n_scraps):
            _strew(copies, rng)
        if not self.shading:
            return copies
        waves = rng.normal(0, self.shading, (n_images, _N_WAVES, _N_WAVES)) * _FALL_OFF
        light = np.exp(bases[0][:-1].T @ waves @ bases[1][:-1])[..., None]
        darkest = np.fmin.reduce(copies, (1, 2, 3), keepdims=True)
        return darkest + (copies - darkest) * light


def _strew(figures: np.ndarray, rng: np.random.Generator) -> None:
    """Lay a scrap from the middle of some figure on each, where it is further from the ground."""
    n_images, shape = len(figures), np.array(figures.shape[1:3])
    size = np.maximum(_SCRAP * shape, 1).astype(int)

    def within(images: np.ndarray, margin: np.ndarray) -> tuple[np.ndarray, ...]:
        corners = rng.integers(margin, shape - size - margin + 1, (n_images, 2))[..., None, None]
        rows, columns = np.indices(tuple(size))
        return images[:, None, None], corners[:, 0] + rows, corners[:, 1] + columns

    donors, grounds = rng.permutation(n_images), known_median(border_of(figures))[:, None, None]
    source, target = within(donors, shape // 6), within(np.arange(n_images), 0 * shape)
    ink, under = figures[source] - grounds[donors], figures[target] - grounds
    figures[target] = grounds + np.where(np.abs(ink) > np.abs(under), ink, under)
