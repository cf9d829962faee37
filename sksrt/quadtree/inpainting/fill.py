"""An image's holes filled tile by tile: smoothly, then by the quadtrees, then by like patches."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import zoom

from ..._parallel import parallel_map
from ..forest import bands, sum_squares
from ..model import Model
from ..tiles import Tile, corners
from ..wild import blank_outside, fence_for
from .patches import refine_by_patches
from .regression import fill_by_regression

_TILE_SIDE, _MARGIN = 256, 32
_COARSE = 16  # the side of a pixel of the whole image's first guess; it divides the two above


def with_holes(image: np.ndarray, mask: ArrayLike | None) -> np.ndarray:
    """Return a copy of an image in float64, with NaN wherever a mask is set."""
    holes = np.broadcast_to(False, image.shape) if mask is None else np.asarray(mask)
    if holes.shape not in (image.shape, image.shape[:2]):
        raise ValueError(
            f"mask has shape {holes.shape}, but the image has height and width {image.shape[:2]}."
        )
    result = np.empty(image.shape)
    for rows in bands(len(image), image[0].size):
        result[rows] = image[rows]
        result[rows][holes[rows].astype(bool)] = np.nan
    return result


def inpaint(
    model: Model,
    image: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> None:
    """Replace an image's NaN in place. Wild values stay, and play no part."""
    fence, side = fence_for(image, model.value_range), _TILE_SIDE // model.bulk
    parts = (
        blank_outside(image[rows], *fence) for rows in bands(len(image), image[0].size, _COARSE)
    )
    coarse = np.concatenate([_known_means(part, _COARSE) for part in parts])
    if np.isnan(coarse).all():
        raise ValueError("Every pixel is NaN or masked, so there is nothing to inpaint from.")
    halvings = max(coarse.shape[:2]).bit_length() + 1
    coarse = _smooth_fill(coarse, np.mean(model.value_range), halvings)

    tiles, tasks = [], []
    for y, x in corners(image.shape[0], image.shape[1], side):
        tile = Tile.cut(image[None], y, x, side, _MARGIN)
        if np.isnan(tile.inner).any():
            rough = Tile.cut(coarse[None], *(n // _COARSE for n in (y, x, side, _MARGIN)))
            tiles.append(tile)
            tasks.append((model, tile, rough.pixels[0], fence, rng.spawn(1)[0]))
    # Tiles overlap, so none is written until all have been read.
    for tile, values in zip(
        tiles, list(parallel_map(_fill_tile, tasks, n_jobs, progress)), strict=True
    ):
        tile.inner[np.isnan(tile.inner)] = values


def _fill_tile(
    model: Model,
    tile: Tile,
    coarse: np.ndarray,
    fence: tuple[float, float],
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the values of the NaN in a tile's rectangle."""
    pixels = blank_outside(tile.pixels[0], *fence)
    unknown, guess = np.isnan(pixels), _first_guess(pixels, coarse)
    value_range = min(model.value_range[0], guess.min()), max(model.value_range[1], guess.max())
    estimate, variances = fill_by_regression(model, guess, unknown, value_range, rng)
    refined = refine_by_patches(
        tile._replace(pixels=estimate[None]), unknown, variances, model.rounding_variance
    )
    return tile._replace(pixels=refined[None]).inner[np.isnan(tile.inner)].clip(*value_range)


def _first_guess(image: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """Fill each channel smoothly, but for the detail that the other channels still have."""
    halvings = _COARSE.bit_length() - 1
    fills = _smooth_fill(image, coarse, halvings)
    if image.shape[2] == 1:
        return fills

    def of_others(values: np.ndarray) -> np.ndarray:
        return (values.sum(2, keepdims=True) - values) / (values.shape[2] - 1)

    own_part = _smooth_fill(image - of_others(fills), coarse - of_others(coarse), halvings)
    return np.where(np.isnan(image), of_others(fills) + own_part, image)


def _smooth_fill(image: np.ndarray, last: np.ndarray | np.floating, n_halvings: int) -> np.ndarray:
    """Fill NaN from the image at half the resolution, filled likewise or at last by ``last``."""
    unknown = np.isnan(image)
    if n_halvings == 0 or not unknown.any():
        return np.where(unknown, last, image) if n_halvings == 0 else image
    half = _smooth_fill(_known_means(image, 2), last, n_halvings - 1)
    planes = [
        zoom(each, 2, order=1, mode="nearest", grid_mode=True) for each in half.transpose(2, 0, 1)
    ]
    return np.where(unknown, np.dstack(planes)[: image.shape[0], : image.shape[1]], image)


def _known_means(image: np.ndarray, side: int) -> np.ndarray:
    planes = np.moveaxis(image, 2, 0)
    is_known = ~np.isnan(planes)
    with np.errstate(invalid="ignore"):
        means = sum_squares(np.where(is_known, planes, 0), side) / sum_squares(is_known, side)
    return np.moveaxis(means, 0, 2)
