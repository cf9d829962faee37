"""Learned terminals that keep colour and the strength of the contrast."""

import numpy as np

from .._state import saved_as
from .learned import Learned


@saved_as("surface")
class Surface(Learned):
    """:class:`Learned` on up to three bands, in the training images' units."""

    name = "surface"
    uses_brightness = True
    n_bands = 3
    softening = 0.1

    def levelled(self, bands: np.ndarray) -> np.ndarray:
        """Return the bands in deviations of a typical training image."""
        return np.clip(bands / self.spread, -1e3, 1e3)
