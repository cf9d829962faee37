"""Edges in each image's own contrast, so that its brightness and units do not matter."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from .._resampling import scaled_shape
from .._state import saved_as
from ..structure import Grid
from .edges import Edges
from .features.bands import in_own_contrast, mixed, principal_bands
from .survey import Survey

_LARGEST_SIDE = 32


@saved_as("contrast")
@dataclass(eq=False)
class Contrast(Edges):
    """:class:`Edges` of one grey band, stretched from each image's dark level to its light one.

    Attributes
    ----------
    band : ndarray of shape (n_channels, 1)
        The channels' weights in the grey.
    tones : ndarray of shape (2, n_channels)
        The colours that dark and light are drawn in.
    """

    name = "contrast"
    uses_brightness = False
    part_style = Edges.part_style._replace(effort=0.7)  # other planes share the work

    band: np.ndarray = field(kw_only=True)
    tones: np.ndarray = field(kw_only=True)

    @classmethod
    def working_shape(cls, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Shrink large images, whose cells would pool more detail than they can tell."""
        return scaled_shape(shape, 1, _LARGEST_SIDE)

    @classmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Fit edges to the images in their own contrast."""
        band = principal_bands(survey.probe, 1)
        grey = _stretched(survey.probe, band)
        edges = Edges.fitted_to(replace(survey, low=0.0, high=1.0, probe=grey), grid)
        return cls(
            **{**vars(edges), "n_channels": survey.n_channels},
            band=band,
            tones=survey.colours_along(grey),
        )

    @property
    def n_tones(self) -> int:
        """The number of channels whose light and dark are counted."""
        return 1

    def cell_statistics(self, images: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the counts in each cell."""
        return super().cell_statistics(_stretched(images, self.band), grid)

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean tone, in the training images' colours."""
        dark, light = self.tones
        return dark + super().mean(emissions) * (light - dark)


def _stretched(images: np.ndarray, band: np.ndarray) -> np.ndarray:
    return in_own_contrast(mixed(images, band[:, 0]))[..., None]
