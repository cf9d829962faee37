"""What a texture is judged by: regressions on fine grain, on coarse patterns and on tone.

Each *layer* is one regression. All of them sum their statistics over the same grid of cells.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter

from ..choices import Fixed
from ..forest import sum_squares
from ..leaf_em import Grain, starting_prior
from ..model import Model
from ..neighbors import design_of, taps_of
from ..normal_gamma import LeafPrior, with_rounding_noise
from ..tiles import Tile

CELL = 4
# By scale. With two neighbours, no one regression can follow stripes that run both ways.
_COARSE_NEIGHBORS = {CELL: 12, 2 * CELL: 2}
_COARSE_WEIGHT = 1.5
MARGIN = 5 * CELL  # no layer reads further from a cell
_TONE_WEIGHT = 0.07  # a cell's pixels have nearly one tone, so they count as about one
_NEIGHBORS_AMONG_MANY_CHANNELS = 4
_TILES_FOR_PRIORS, _PIXELS_FOR_PRIORS = 256, 2**15
_RUN = 8  # rows that are read together for a prior


@dataclass(frozen=True)
class Layer:
    """A regression on one channel, or on local means of a blend of all channels."""

    prior: LeafPrior
    scale: int  # the distance between neighbours in pixels, which is 1 for a channel
    weight: float  # of its evidence


@dataclass(frozen=True)
class Cells:
    """The statistics of a batch of equal grids of cells, for each layer."""

    statistics: list[np.ndarray]
    grid: tuple[int, int, int]
    n_parameters: float  # of one component, weighted as its layers are

    @cached_property
    def is_known(self) -> np.ndarray:
        """Whether each cell has a known pixel."""
        return np.any([each[-1] > 0 for each in self.statistics], axis=0)

    @classmethod
    def read(
        cls, model: Model, layers: tuple[Layer, ...], blend: np.ndarray, tiles: list[Tile]
    ) -> "Cells":
        """Lay some tiles on equal grids. Their margins must be whole cells."""
        rows, columns = np.max([tile.window(CELL)[2:4] for tile in tiles], axis=0).tolist()
        parts: list[list[np.ndarray]] = [[] for _ in layers]
        for tile in tiles:
            views = _views(model, tile, blend)
            for part, layer in zip(parts, layers, strict=True):
                scale = layer.scale
                step = min(scale, CELL)
                window = tile.top // step, tile.left // step, rows, columns, CELL // step
                n_cells = len(tile.pixels) * rows * columns
                sums = layer.prior.statistics(views[scale], window, n_cells, scale // step)
                if scale > 1:  # the image's rim would look like a texture of its own
                    inside = _is_inside(
                        views[scale].shape,
                        window,
                        np.abs(layer.prior.taps[:, 1:]).max() * scale // step,
                    )
                    sums.reshape(len(sums), -1, rows * columns)[..., ~inside] = 0
                part.append(with_rounding_noise(sums, model.rounding_variance))
        statistics = [part[0] if len(part) == 1 else np.hstack(part) for part in parts]
        n_parameters = sum(layer.weight * len(layer.prior.taps) for layer in layers)
        return cls(
            statistics, (sum(len(tile.pixels) for tile in tiles), rows, columns), n_parameters
        )


def choose_layers(model: Model, tiles: list[Tile]) -> tuple[tuple[Layer, ...], np.ndarray]:
    """Return the layers for images like these tiles, and the blend of channels for coarse ones."""
    n_channels = len(model.priors)
    values = np.vstack([model.centre(tile.inner).reshape(-1, n_channels) for tile in tiles])
    values = values[:: len(values) // _PIXELS_FOR_PRIORS | 1]
    grain = Grain(float(np.nan_to_num(values).std()) or 1.0, model.rounding_variance)
    blend = _principal_blend(values)
    views = [_views(model, tile, blend) for tile in tiles[:_TILES_FOR_PRIORS]]

    def layer(n_neighbors: int, channel: int, scale: int, weight: float) -> Layer:
        spacing = max(scale // CELL, 1)
        taps = taps_of(n_neighbors, channel) * [1, spacing, spacing]
        design = _some_designs([view[scale] for view in views], taps)
        may_settle = scale == 1 and n_channels > 1
        prior, _ = starting_prior(design, (n_neighbors, channel), Fixed(), grain, may_settle)
        return Layer(prior, scale, weight)

    fine = [Layer(prior, 1, 1.0) for prior in model.priors]
    if model.bulk > 1:
        n_neighbors = min(model.priors[0].n_neighbors, _NEIGHBORS_AMONG_MANY_CHANNELS)
        fine = [layer(n_neighbors, channel, 1, 1 / model.bulk) for channel in range(n_channels)]
    coarse = [layer(n, 0, scale, _COARSE_WEIGHT) for scale, n in _COARSE_NEIGHBORS.items()]
    tones = [layer(0, channel, 1, _TONE_WEIGHT) for channel in range(n_channels)]
    return (*fine, *coarse, *tones), blend


def _is_inside(shape: tuple[int, ...], window: tuple[int, ...], reach: int) -> np.ndarray:
    """Say of each value in a window whether an image has ``reach`` more above and beside it."""
    top, left, rows, columns, _ = window
    y, x = np.ogrid[top : top + rows, left : left + columns]
    return ((y >= reach) & (x >= reach) & (x < shape[2] - reach)).ravel()


def _principal_blend(values: np.ndarray) -> np.ndarray:
    """Return the direction in which the channels vary most, which their mean may cancel."""
    known = ~np.isnan(values)
    means = np.nansum(values, 0) / np.maximum(known.sum(0), 1)
    deviations = np.where(known, values - means, 0)
    direction = np.linalg.eigh(deviations.T @ deviations)[1][:, -1]
    return direction / np.abs(direction).sum()


def _some_designs(batches: list[np.ndarray], taps: np.ndarray) -> np.ndarray:
    """Return ``design[tap, pixel]`` for evenly spread rows of some images."""
    stride = sum(batch[..., 0].size for batch in batches) // _PIXELS_FOR_PRIORS | 1
    designs = [
        design_of(batch, taps, (top, 0, min(_RUN, batch.shape[1] - top), batch.shape[2], 1))[:, 0]
        for batch in batches
        for top in range(0, batch.shape[1], _RUN * stride)
    ]
    return np.hstack(designs)


def _views(model: Model, tile: Tile, blend: np.ndarray) -> dict[int, np.ndarray]:
    """Return a tile's pixels as the layers of each scale read them."""
    pixels = model.centre(tile.pixels)
    blended = np.einsum("...c,c", pixels, blend)
    is_known = ~np.isnan(blended)
    sums = sum_squares(np.stack([np.where(is_known, blended, 0), is_known]), CELL)
    views = {1: pixels}
    for scale in _COARSE_NEIGHBORS:
        blur = 0.55 * (scale // CELL - 1)  # in cells; it fills the gaps between neighbours
        total, count = gaussian_filter(sums, blur, axes=(2, 3), radius=2)
        means = np.divide(total, count, np.full(count.shape, np.nan), where=sums[1] > 0)
        views[scale] = means[..., None]
    return views
