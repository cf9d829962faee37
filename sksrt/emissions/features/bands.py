"""Any number of channels, reduced to the few mixtures of them that show the most shape."""

import numpy as np


def principal_bands(images: np.ndarray, most: int) -> np.ndarray:
    """Return (channel, band) weights. The first band is the images' grey.

    Bands are ranked by the covariance of neighbouring pixels, to which noise adds nothing. Each
    is signed so that its rarer extreme is the high one, and inverting the images changes nothing.
    """
    n_channels = images.shape[3]
    planes = np.moveaxis(images, 3, 0).copy()  # sums along a short last axis are slow
    holes = np.isnan(planes)
    planes[holes] = 0
    means = planes.sum((1, 2, 3)) / np.maximum(np.sum(~holes, (1, 2, 3)), 1)
    planes -= means[:, None, None, None]
    planes[holes] = 0
    bands = np.ones((1, 1))
    if n_channels > 1:
        neighbours = np.zeros_like(planes)
        neighbours[:, :, 1:] = planes[:, :, :-1]
        neighbours[..., 1:] += planes[..., :-1]
        covariance = planes.reshape(n_channels, -1) @ neighbours.reshape(n_channels, -1).T
        bands = np.linalg.eigh(covariance + covariance.T)[1][:, ::-1][:, :most]
    mixed = bands.T @ planes.reshape(n_channels, -1)
    return bands * np.where(np.einsum("bp,bp,bp->b", mixed, mixed, mixed) < 0, -1, 1)


def tonal_range(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the dark and the light level of each (height, width) image, shaped to broadcast.

    Each is the mean of the pixels on one side of the image's mean, weighted by their distance
    from it. That gives a two-tone image's two tones, however rare one is.
    """
    known = ~np.isnan(grey)
    n_known = np.maximum(known.sum((1, 2), keepdims=True), 1)
    mean = np.where(known, grey, 0).sum((1, 2), keepdims=True) / n_known
    offsets = np.where(known, grey - mean, 0)
    above = np.maximum(offsets, 0)
    below, total = above - offsets, above.sum((1, 2), keepdims=True)
    # What rounding leaves of a blank image is no contrast.
    total = np.where(total > 1e-9 * n_known * np.abs(mean), total, np.inf)
    down, up = (
        np.einsum("nyx,nyx->n", side, side)[:, None, None] / total for side in (below, above)
    )
    return mean - down, mean + up


def in_own_contrast(grey: np.ndarray) -> np.ndarray:
    """Take each image's dark level to 0 and its light level to 1. A blank image becomes 0."""
    dark, light = tonal_range(grey)
    return (grey - dark) / np.where(light > dark, light - dark, np.inf)
