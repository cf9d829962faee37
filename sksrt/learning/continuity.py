"""Carries the pixels around a hole into it, across the cuts that a grammar cannot see through.

The pictures are taken as normal: a stationary field with their mean spectrum, plus their main ways
of varying. The expected hole under that law is found by conjugate gradients.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dctn, idctn
from scipy.ndimage import gaussian_filter

from .._images import as_float
from .._state import saved_as
from ..emissions.levels import Range, picture_range
from .registration import filled, mean_image
from .training_set import TrainingSet

_SMALLEST_SIDE, _FEWEST_LEVELS = 12, 9
_MOST_IMAGES, _MOST_VALUES = 1000, 2**22  # that are learned from
_MOST_DIRECTIONS = 100
_FEWEST_FOR_A_MEAN = 8  # the mean of fewer would print their own details on every picture
_STATIONARY = 0.8  # the field's share of the covariance
_GRAMMAR_SHARE = 0.15  # of the result
_STEPS = 40
_AXES = 1, 2, 3


@saved_as("continuity")
@dataclass(frozen=True)
class Continuity:
    """A normal law of the pictures, in their cosine transform.

    Attributes
    ----------
    low, high : float
        The range of the pictures.
    mean, deviations : ndarray of shape (height, width, channels)
        The mean picture, and the spread of each frequency.
    directions, discounts : ndarray
        Orthonormal rows of scaled frequencies, and the share of each that is no surprise.
    """

    low: float
    high: float
    mean: np.ndarray
    deviations: np.ndarray
    directions: np.ndarray
    discounts: np.ndarray

    @classmethod
    def of(cls, training: TrainingSet) -> "Continuity | None":
        """Fit to the one sample, unless its images are small or have few tones."""
        survey, (sample,) = training.survey, training.samples
        has_tones = survey.values is None or len(survey.values) >= _FEWEST_LEVELS
        if not (has_tones and min(survey.shape) >= _SMALLEST_SIDE and survey.is_picture):
            return None
        most = np.clip(_MOST_VALUES // survey.probe[0].size, 1, _MOST_IMAGES)
        images, usual = (
            as_float(sample.some(most, training.rng("continuity")).images),
            picture_range(survey),
        )
        images = np.where(usual.fenced().holds(images), images, np.nan)
        mean = np.full(images.shape[1:], np.nanmean(images))
        if len(images) >= _FEWEST_FOR_A_MEAN:
            mean += filled(mean_image(images - mean)[None])[0]
        waves = dctn(filled(images - mean), axes=_AXES, norm="ortho")
        deviations = np.sqrt(_spectrum(waves))
        rows = (waves / deviations).reshape(len(waves), -1)
        squares, mixtures = (a[..., -_MOST_DIRECTIONS:] for a in np.linalg.eigh(rows @ rows.T))
        directions = mixtures.T @ rows / np.sqrt(np.abs(squares[:, None]) + 1e-9)
        own = (1 - _STATIONARY) * np.abs(squares) / len(rows)
        return cls(
            *usual, mean, deviations, directions.astype(np.float32), own / (own + _STATIONARY)
        )

    def refine(self, images: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        """Improve ``guesses``, which are the images with their NaN filled by a grammar."""
        usual, images = Range(self.low, self.high), as_float(images)
        if not np.isnan(images).any():
            return guesses
        is_free = ~usual.fenced().holds(images)  # a wild value says nothing of its neighbours
        point = np.where(is_free, np.clip(guesses, *usual), images) - self.mean
        directions = self.directions.astype(float)

        def pull(pixels: np.ndarray) -> np.ndarray:
            rows = (dctn(pixels, axes=_AXES, norm="ortho") / self.deviations).reshape(
                len(pixels), -1
            )
            rows -= (rows @ directions.T * self.discounts) @ directions
            waves = rows.reshape(pixels.shape) / self.deviations
            return idctn(waves, axes=_AXES, norm="ortho") * is_free

        def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return np.sum(a * b, _AXES, keepdims=True) + np.finfo(float).tiny

        way = residual = -pull(point)
        for _ in range(_STEPS):
            change, before = pull(way), dot(residual, residual)
            length = before / dot(way, change)
            point, residual = point + length * way, residual - length * change
            way = residual + dot(residual, residual) / before * way
        mixed = _GRAMMAR_SHARE * guesses + (1 - _GRAMMAR_SHARE) * np.clip(point + self.mean, *usual)
        # Where the grammar expects padding, it knows best.
        return np.where(np.isnan(images) & usual.fenced().holds(guesses), mixed, guesses)


def _spectrum(waves: np.ndarray) -> np.ndarray:
    """Return each frequency's variance, pooled with its neighbours' if there are few images."""
    down, across = (np.arange(n) / n + 1 / n for n in waves.shape[1:3])
    slope = (down[:, None] ** 2 + across**2)[..., None]  # flattens the usual fall, for pooling
    blur = min(6 / np.sqrt(len(waves)), 4)
    power = gaussian_filter(np.mean(waves**2, 0) * slope, (blur, blur, 0)) / slope
    return power + 1e-6 * power.mean() + 1e-200
