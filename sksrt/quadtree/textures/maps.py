"""Each pixel's texture, in images of any size. The result does not depend on the tiles."""

from typing import NamedTuple

import numpy as np

from ..._parallel import parallel_map
from ..forest import cells_along
from ..model import Model
from ..neighbors import REACH
from ..tiles import Tile, corners
from . import borders, smoothing
from .layers import CELL, MARGIN, Cells
from .mixture import Textures, appraise

_TILE_SIDE = 512


class TextureMaps(NamedTuple):
    """The textures of a batch of images."""

    labels: np.ndarray
    chances: np.ndarray | None  # with textures on the last axis


def texture_maps(
    model: Model,
    textures: Textures,
    images: np.ndarray,
    with_chances: bool,
    n_jobs: int | None = None,
) -> TextureMaps:
    """Return each pixel's likeliest texture, and on request its posterior."""
    n_images, height, width, _ = images.shape
    side = _TILE_SIDE // model.bulk
    places = list(corners(height, width, side))
    grid = n_images, cells_along(height, CELL), cells_along(width, CELL)
    ratios = np.empty((*grid, len(textures.labels)), np.float32)
    tasks = [(model, textures, Tile.cut(images, y, x, side, MARGIN)) for y, x in places]
    for (y, x), part in zip(places, parallel_map(_likelihoods, tasks, n_jobs), strict=True):
        _paste(ratios, part, y // CELL, x // CELL)

    names = textures.names
    labels = np.empty(images.shape[:3], names.dtype)
    chances = np.empty((*labels.shape, len(names)), np.float32) if with_chances else None
    near, far = borders.MARGIN_CELLS, borders.MARGIN_CELLS + smoothing.ROOT
    pieces = [
        (
            model,
            textures,
            Tile.cut(images, y, x, side, near * CELL + REACH),
            Tile.cut(ratios, y // CELL, x // CELL, side // CELL, far),
            (y // CELL, x // CELL),
        )
        for y, x in places
    ]
    for (y, x), part in zip(places, parallel_map(_chances, pieces, n_jobs), strict=True):
        _paste(labels, names[part.argmax(3)], y, x)
        if chances is not None:
            _paste(chances, part, y, x)
    return TextureMaps(labels, chances)


def _paste(whole: np.ndarray, part: np.ndarray, top: int, left: int) -> None:
    whole[:, top : top + part.shape[1], left : left + part.shape[2]] = part


def _likelihoods(model: Model, textures: Textures, tile: Tile) -> np.ndarray:
    cells = Cells.read(model, textures.layers, textures.blend, [tile])
    return smoothing.likelihoods(appraise(textures, cells).fits).T.reshape(*cells.grid, -1)


def _chances(
    model: Model, textures: Textures, tile: Tile, cells: Tile, corner: tuple[int, int]
) -> np.ndarray:
    """Return the posteriors of a tile's pixels, given the likelihoods of the cells around it."""
    down, across = corner[0] - cells.top, corner[1] - cells.left
    shifts = [(y + down, x + across) for y, x in smoothing.SHIFTS]
    chances = smoothing.posterior(np.moveaxis(cells.pixels, 3, 0).copy(), shifts)
    wide = tile.widened(borders.MARGIN_CELLS * CELL)
    top, left = tile.top - wide.top, tile.left - wide.left
    rows, columns = wide.window(CELL)[2:4]
    chances = chances[..., cells.top - top // CELL :, cells.left - left // CELL :]
    pixels = borders.pixel_chances(model, textures, wide, chances[..., :rows, :columns])
    pixels = pixels[..., top : top + tile.height, left : left + tile.width]
    return np.stack([pixels[textures.labels == name].sum(0) for name in textures.names], axis=3)
