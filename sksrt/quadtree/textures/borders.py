"""Borders to the pixel.

Near a border between cells, each pixel is scored under the textures on both sides. A few steps of
mean-field inference then let the pixels choose, pulled by their neighbours and by the cells.
"""

import numpy as np
from scipy.ndimage import maximum_filter

from ..._jit import kernel
from ..model import Model
from ..neighbors import gather, mend_holes, stand_ins
from ..tiles import Tile
from .layers import CELL
from .mixture import Textures, mix_components

_BAND = 1  # in cells, on each side of a border
_BLUR, _RADIUS, _N_STEPS = 1.4, 3, 6
_PIXELS_WEIGHT, _NEIGHBORS_WEIGHT, _CELLS_WEIGHT = 7.0, 4.0, 0.3
# In nats. Just past a border a pixel surprises both textures, and would go to the rougher one.
_STRONGEST_PIXEL = 0.4
MARGIN_CELLS = _BAND + 2 + _RADIUS * _N_STEPS // CELL  # nothing further away affects a pixel


def pixel_chances(model: Model, textures: Textures, tile: Tile, chances: np.ndarray) -> np.ndarray:
    """Turn ``chances[texture, image, row, column]`` of a tile's cells into those of its pixels."""
    is_best = chances.argmax(0) == np.arange(len(chances))[:, None, None, None]
    is_candidate = maximum_filter(is_best, 2 * _BAND + 1, axes=(2, 3))
    contested = np.flatnonzero(is_candidate.sum(0) > 1)
    result = _interpolate(chances)
    if len(contested):
        is_candidate = is_candidate.reshape(len(chances), -1).take(contested, 1)
        fits = _pixel_fits(model, textures, tile, contested, is_candidate)
        item, row, column = np.unravel_index(contested, chances.shape[1:])
        down, across = np.indices((CELL, CELL)).reshape(2, -1, 1)
        pixels = item, row * CELL + down, column * CELL + across
        _mean_field(result, np.ravel_multi_index(pixels, result.shape[1:]), is_candidate, fits)
    return result[..., : tile.height, : tile.width]


def _interpolate(cells: np.ndarray) -> np.ndarray:
    """Spread the values at the cells' centres linearly over their pixels."""
    for axis in 3, 2:
        places = ((np.arange(cells.shape[axis] * CELL) + 0.5) / CELL - 0.5).clip(0)
        share = (places % 1).astype(np.float32).reshape(-1, *[1] * (3 - axis))
        before, after = (cells.take(places.astype(int) + up, axis, mode="clip") for up in (0, 1))
        after -= before
        after *= share
        cells = np.add(before, after, out=before)
    return cells


def _pixel_fits(
    model: Model, textures: Textures, tile: Tile, cells: np.ndarray, is_candidate: np.ndarray
) -> np.ndarray:
    """Return ``fits[texture, place, cell]``: log likelihoods less the best one, for candidates."""
    pixels, n_components = model.centre(tile.pixels), textures.log_weights.shape[1]
    owns = [np.flatnonzero(each) for each in is_candidate]
    logs = [np.zeros((1, n_components, CELL**2 * len(own)), np.float32) for own in owns]
    alone = [textures.select([texture]) for texture in range(len(owns))]
    for index, layer in enumerate(textures.layers):
        if layer.scale > 1:
            continue
        prior = layer.prior
        design = np.empty((len(prior.taps), CELL**2, len(cells)))
        _gather_cells(pixels, prior.taps, tile.window(CELL), cells, design)
        mend_holes(design, stand_ins(pixels, prior.taps), len(cells))
        factors = np.full(design.shape[1:], prior.gains[0])
        for (one, other), gain in zip(prior.pairs, prior.gains[1:], strict=True):
            factors += gain * np.abs(design[one] - design[other])
        for texture, own, total in zip(alone, owns, logs, strict=True):
            if len(own):
                part = design.take(own, 2).reshape(len(design), -1)
                squares = (texture.filters(index) @ part) ** 2 + model.rounding_variance * part[-2]
                squares /= 2 * texture.rate[0, :, index, None] * factors[:, own].ravel()
                log_growth = np.log(1 + squares.astype(np.float32))
                total += texture.log_likelihood(index, part[-2], log_growth)
    fits = np.full((len(owns), CELL**2, len(cells)), -np.inf, np.float32)
    for fit, texture, own, total in zip(fits, alone, owns, logs, strict=True):
        fit[:, own] = mix_components(texture, total)[0].reshape(CELL**2, -1)
    return np.maximum(fits - fits.max(0), -_STRONGEST_PIXEL)


@kernel()
def _gather_cells(
    images: np.ndarray,
    taps: np.ndarray,
    window: tuple[int, int, int, int, int],
    cells: np.ndarray,
    design: np.ndarray,
) -> None:
    one = np.empty((len(taps), design.shape[1], 1))
    for index in range(len(cells)):
        gather(images, taps, window, cells[index], np.int64(1), one)
        for tap in range(len(taps)):
            for place in range(design.shape[1]):
                design[tap, place, index] = one[tap, place, 0]


def _mean_field(
    chances: np.ndarray, places: np.ndarray, is_candidate: np.ndarray, fits: np.ndarray
) -> None:
    """Share out anew, in place, what the candidates have of the pixels at some flat places."""
    _, _, height, width = chances.shape
    blur = np.exp(-0.5 * (np.arange(-_RADIUS, _RADIUS + 1, dtype=np.float32) / _BLUR) ** 2)
    flat = chances.reshape(len(chances), -1)
    own = flat.take(places, 1) * is_candidate[:, None]
    masses = own.sum(0)
    priors = np.where(is_candidate[:, None], _CELLS_WEIGHT * np.log(own + 1e-3), -np.inf)
    votes, pulls = _NEIGHBORS_WEIGHT * flat, np.zeros(own.shape, np.float32)
    for _ in range(_N_STEPS):
        votes[:, places] = _NEIGHBORS_WEIGHT * own + _PIXELS_WEIGHT * fits
        _blur_cells(
            votes.reshape(len(votes), -1, height, width),
            places[0],
            is_candidate,
            blur / blur.sum(),
            pulls,
        )
        own = np.exp(pulls + priors)
        own *= masses / own.sum(0)
    flat[:, places] = np.where(is_candidate[:, None], own, flat.take(places, 1))


@kernel(fastmath={"contract"})
def _blur_cells(
    planes: np.ndarray,
    corners: np.ndarray,
    is_wanted: np.ndarray,
    blur: np.ndarray,
    blurred: np.ndarray,
) -> None:
    """Fill ``blurred[plane, place, cell]`` for the cells whose first pixels are at ``corners``."""
    n_planes, _, height, width = planes.shape
    across = np.empty((CELL + 2 * _RADIUS, CELL), np.float32)
    for plane in range(n_planes):
        for cell in range(len(corners)):
            if not is_wanted[plane, cell]:
                continue
            line, left = divmod(corners[cell], width)
            item, top = divmod(line, height)
            for row in range(len(across)):
                y = min(max(top + row - _RADIUS, 0), height - 1)
                for x in range(CELL):
                    total = np.float32(0)
                    for tap in range(2 * _RADIUS + 1):
                        column = min(max(left + x + tap - _RADIUS, 0), width - 1)
                        total += blur[tap] * planes[plane, item, y, column]
                    across[row, x] = total
            for place in range(CELL**2):
                total = np.float32(0)
                for tap in range(2 * _RADIUS + 1):
                    total += blur[tap] * across[place // CELL + tap, place % CELL]
                blurred[plane, place, cell] = total
