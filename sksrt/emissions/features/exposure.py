"""The brightness and contrast of whole images, kept within what training has shown.

Terminals that use brightness know nothing beyond that range. An image far outside it was taken in
other light, and is given the exposure of the training images that look like it. Light and haze
scale and shift all channels alike, so undoing them in the same way restores the hues.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._state import saved_as

_MOST_GAIN = 32
_NEAR, _FAR = 0.05, 0.3  # from the range of the means, in its widths: where other light takes over
_TELLING = 0.5  # of the way from chance to always right


class _Measures(NamedTuple):
    """Each image's mean and deviation over all channels, shaped to broadcast against it."""

    means: np.ndarray
    deviations: np.ndarray


@saved_as("exposure")
@dataclass(frozen=True, eq=False)
class Exposure:
    """How the training images were exposed.

    Attributes
    ----------
    means, deviations : ndarray of shape (n_images,)
        Over all of each image's channels.
    looks : ndarray of shape (n_images, n_channels + 2)
        What no light changes: each image's hue, roughness and skew.
    tells_classes : bool
        Whether the mean alone mostly does. An image darker than any then counts as the darkest.
    """

    means: np.ndarray
    deviations: np.ndarray
    looks: np.ndarray
    tells_classes: bool

    @classmethod
    def of(cls, images: np.ndarray, labels: np.ndarray) -> "Exposure":
        """Measure float images."""
        means, deviations = (values.ravel() for values in _measure(images))
        return cls(means, deviations, _looks(images), _tells_classes(means, labels))

    def limited(self, images: np.ndarray) -> np.ndarray:
        """Bring each image's mean and deviation into the range."""
        means, deviations = _measure(images)
        level = means.clip(darkest := self.means.min(), lightest := self.means.max())
        wanted = deviations.clip(self.deviations.min(), self.deviations.max())
        if not self.tells_classes and darkest < lightest:
            outside = np.abs(means - level).ravel() / (lightest - darkest)
            for k in np.flatnonzero(outside > _NEAR):
                alike, share = self._alike(images[k]), np.interp(outside[k], [_NEAR, _FAR], [0, 1])
                level[k] += share * (alike @ self.means - level[k])
                wanted[k] += share * (alike @ self.deviations - wanted[k])
        is_blank = deviations * _MOST_GAIN <= wanted
        gains = np.divide(wanted, deviations, out=np.ones_like(wanted), where=~is_blank)
        return (images - means) * gains + level

    def _alike(self, image: np.ndarray) -> np.ndarray:
        """Return weights for the training images, which favour those that look like this one."""
        steps = (self.looks - _looks(image[None])) / (self.looks.std(0) + 1e-3)
        closeness = 1 / (np.sum(steps**2, 1) + 1e-3) ** 2
        return closeness / closeness.sum()


def _mean(values: np.ndarray, axes: tuple[int, ...] = (1, 2, 3)) -> np.ndarray:
    n_known = np.maximum(np.sum(~np.isnan(values), axes, keepdims=True), 1)
    return np.nansum(values, axes, keepdims=True) / n_known


def _measure(images: np.ndarray) -> _Measures:
    means = _mean(images)
    return _Measures(means, np.sqrt(_mean((images - means) ** 2)))


def _looks(images: np.ndarray) -> np.ndarray:
    means, deviations = _measure(images)
    standard = (images - means) / np.where(deviations > 1e-9 * np.abs(means), deviations, np.inf)
    hues, roughness = _mean(standard, (1, 2)), _mean(np.abs(np.diff(standard, axis=1)))
    skew = _mean(standard * np.abs(standard))
    return np.concatenate([hues, roughness, skew], 3)[:, 0, 0]


def _tells_classes(means: np.ndarray, labels: np.ndarray) -> bool:
    """Classify each image by the other one that is nearest in brightness."""
    distances = np.abs(means[:, None] - means) + np.diag(np.full(len(means), np.inf))
    accuracy, chance = np.mean(labels[distances.argmin(1)] == labels), 1 / (labels.max() + 1)
    return bool(accuracy - chance >= _TELLING * (1 - chance))
