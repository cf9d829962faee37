"""The brightness and contrast of whole images, kept within what training has shown.

Terminals that use brightness know nothing beyond that range. An image that is dimmer than any in
training counts as the dimmest, and its pattern is still read.
"""

from dataclasses import dataclass

import numpy as np

from ..._state import saved_as
from .bands import mixed

_MOST_GAIN = 32


@saved_as("exposure")
@dataclass(frozen=True, eq=False)
class Exposure:
    """The extreme means and deviations of the training images' grey, whose weights are ``band``."""

    band: np.ndarray
    darkest: float
    lightest: float
    faintest: float
    strongest: float

    @classmethod
    def of(cls, images: np.ndarray, band: np.ndarray) -> "Exposure":
        """Measure images from which their mean colour has been taken."""
        means, deviations = _measure(images, band)
        return cls(band, means.min(), means.max(), deviations.min(), deviations.max())

    def limited(self, images: np.ndarray) -> np.ndarray:
        """Bring each image's mean and deviation into the range."""
        means, deviations = _measure(images, self.band)
        wanted = deviations.clip(self.faintest, self.strongest)
        is_blank = deviations * _MOST_GAIN <= wanted
        gains = np.divide(wanted, deviations, out=np.ones_like(wanted), where=~is_blank)
        return (images - means * self.band) * gains + means.clip(
            self.darkest, self.lightest
        ) * self.band


def _measure(images: np.ndarray, band: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    grey = mixed(images, band)[..., None]
    n_known = np.maximum(np.sum(~np.isnan(grey), (1, 2), keepdims=True), 1)
    means = np.nansum(grey, (1, 2), keepdims=True) / n_known
    return means, np.sqrt(np.nansum((grey - means) ** 2, (1, 2), keepdims=True) / n_known)
