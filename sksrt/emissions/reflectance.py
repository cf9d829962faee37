"""Learned terminals that ignore the lighting."""

import numpy as np

from .._state import saved_as
from .learned import Learned

_DARK_LEVEL = 0.15  # in deviations of the image, above its darkest parts
_DARKEST_SHARE = 0.02


@saved_as("reflectance")
class Reflectance(Learned):
    """:class:`Learned` on the logarithm of the grey.

    Light multiplies a surface's own pattern. In the logarithm it only adds, slowly, so a patch in
    deep shadow looks like the same patch in full light.
    """

    name = "reflectance"
    softening = 0.005
    part_style = Learned.part_style._replace(shading=1.1)

    def levelled(self, bands: np.ndarray) -> np.ndarray:
        """Return the logarithms, each image with mean 0 and deviation 1."""
        grey = super().levelled(bands)
        darkest = np.quantile(grey, _DARKEST_SHARE, (1, 2, 3), keepdims=True)
        logarithms = np.log(np.maximum(grey - darkest, 0) + _DARK_LEVEL)
        return super().levelled(self.spread * logarithms)
