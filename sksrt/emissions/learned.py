"""Terminals that describe a cell by its responses to patches learned from the training images."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.ndimage import uniform_filter

from .._resampling import Boxes, carry_back, fill_holes, resize, scaled_shape
from .._state import saved_as
from ..structure import Grid
from .features.bands import mixed
from .features.dictionary import Dictionary, within_patches
from .features.shared import Features, SharedGaussian, cells_of, pooling_weights, spread_over_pixels
from .survey import Survey

_SIDES = 16, 32  # the least and most of a figure, in pixels
_CELLS = 6  # along a side
_N_FILTERS = 64
_CELL_SIDES_FOR_MORE_SCALES = 6.5, 20


class _Scale(NamedTuple):
    """Images at one scale, their patches' weights, and the (cell, pixel) weights that pool them."""

    images: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @property
    def observed(self) -> np.ndarray:
        """The share of each cell that is observed, as (image, row, column, 1)."""
        return (self.rows @ self.weights @ self.columns.T)[..., None]

    def totals(self, dictionary: Dictionary) -> np.ndarray:
        """Return the weight of the patches that each cell pools, in the same shape."""
        weights = self.weights * dictionary.is_read(self.weights.shape[1:])
        return np.maximum(self.rows @ weights @ self.columns.T, 1e-6)[..., None]


@saved_as("learned")
@dataclass(eq=False)
class Learned(SharedGaussian):
    """The roots of pooled responses to a dictionary, in each image's own contrast.

    Attributes
    ----------
    spread : float
        The deviation of the grey within a typical training image.
    dictionaries : tuple of Dictionary
        One for the images, and one for each halving of them that large cells have room for.
    """

    name = "learned"
    uses_brightness = False
    n_bands: ClassVar[int] = 1
    softening: ClassVar[float] = 0.01

    spread: float
    dictionaries: tuple[Dictionary, ...] = ()

    @classmethod
    def suits(cls, survey: Survey) -> bool:
        """Tell whether the images are large enough to have patches."""
        return survey.has_room_for_shapes

    @classmethod
    def working_shape(cls, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return a shape at which a patch is about a fifth of the figure."""
        return scaled_shape(shape, *_SIDES)

    @classmethod
    def cell_size(cls, shape: tuple[int, ...]) -> float:
        """Return the side of a cell that pools a few dozen patches."""
        return max(np.sqrt(shape[0] * shape[1]) / _CELLS, 1)

    @classmethod
    def fitted_to(cls, survey: Survey, grid: Grid) -> Self:
        """Learn a dictionary at each scale."""
        colours = cls.colours_of(survey, cls.n_bands)
        grey = fill_holes((survey.probe - colours["centre"]) @ colours["bands"][:, :1])
        spread = float(grey.std((1, 2, 3)).mean())
        terminals = cls(**colours, spread=spread if spread > 1e-9 * survey.span else survey.span)
        cell_side = np.sqrt(np.prod(survey.shape) / np.prod(cells_of(grid)))
        n_scales = 1 + int(np.searchsorted(_CELL_SIDES_FOR_MORE_SCALES, cell_side))
        stride = 1 if n_scales == 1 else 2  # a large cell pools enough with every other patch
        dictionaries = tuple(
            Dictionary.learned_from(scale.images, _N_FILTERS, cls.softening, stride)
            for scale in terminals._scales(survey.probe, grid, n_scales)
        )
        return replace(terminals, dictionaries=dictionaries)

    def levelled(self, bands: np.ndarray) -> np.ndarray:
        """Return the bands of images without holes, each image with mean 0 and deviation 1."""
        centred = bands - bands.mean((1, 2, 3), keepdims=True)
        deviations = centred.std((1, 2, 3), keepdims=True)
        return centred / np.where(deviations > 1e-9 * self.spread, deviations, np.inf)

    def _scales(self, images: np.ndarray, grid: Grid, n_scales: int) -> Iterator[_Scale]:
        bands = mixed(self.centred(images), self.bands)
        is_known = ~np.isnan(bands[..., :1])
        # A small hole is filled well enough, so a patch counts by how much around it is known.
        weights = is_known * 1.0 if is_known.all() else uniform_filter(is_known * 1.0, (1, 3, 3, 1))
        bands = self.levelled(fill_holes(bands))
        for halvings in range(n_scales):
            shape = tuple(max(round(side / 2**halvings), 1) for side in images.shape[1:3])
            bands, weights = resize(bands, shape), resize(weights, shape)
            rows, columns = map(pooling_weights, shape, cells_of(grid))
            yield _Scale(bands, weights[..., 0].clip(0, 1).astype(np.float32), rows, columns)

    def describe(self, images: np.ndarray, grid: Grid) -> Features:
        """Return the root of each cell's mean responses, at every scale."""
        scales = list(self._scales(images, grid, len(self.dictionaries)))
        means = [
            dictionary.pooled(scale.images, scale.weights, scale.rows, scale.columns)
            / scale.totals(dictionary)
            for dictionary, scale in zip(self.dictionaries, scales, strict=True)
        ]
        values = np.sqrt(np.concatenate(means, -1))
        observed = scales[0].observed.reshape(len(images), -1)
        return Features(values.reshape(*observed.shape, -1), observed)

    def patches(self) -> np.ndarray:
        """Return the filters of every scale, in the images' own channels."""
        return np.concatenate([each.pictures() for each in self.dictionaries]) @ self.bands.T

    def feature_shares(
        self, images: np.ndarray, grid: Grid, values: np.ndarray, slopes: np.ndarray
    ) -> np.ndarray:
        """Divide the centred features times their slopes among the patches that gave them."""
        assert self.whitening is not None
        # A root less its mean is (pooled - mean²) / (root + mean), which is a sum over patches.
        mean, by_cell = self.whitening.mean, (len(images), *cells_of(grid), -1)
        slopes = slopes / np.maximum(values + mean, 1e-6)
        shares = -spread_over_pixels((slopes * mean**2).reshape(by_cell).sum(-1), images.shape[1:3])
        by_scale = np.split(slopes.reshape(by_cell), len(self.dictionaries), -1)
        scales = self._scales(images, grid, len(self.dictionaries))
        for dictionary, scale, own in zip(self.dictionaries, scales, by_scale, strict=True):
            own = own / scale.totals(dictionary)
            found = dictionary.patch_shares(
                scale.images, scale.weights, scale.rows, scale.columns, own
            )
            found = within_patches(found, scale.images[..., 0])
            shares = shares + carry_back(found, Boxes.whole(images[:1]), images.shape[1:3])
        return shares
