"""Any number of channels, reduced to the few mixtures of them that show the most shape."""

import math

import numpy as np

from ..._jit import kernel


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
    values = bands.T @ planes.reshape(n_channels, -1)
    return bands * np.where(np.einsum("bp,bp,bp->b", values, values, values) < 0, -1, 1)


@kernel(fastmath={"reassoc", "contract"})
def _stretch(images: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(images)):
        pixels, stretched = images[n], out[n]
        total, n_known, above, lights, darks = 0.0, 1e-300, 0.0, 0.0, 0.0
        for k in range(len(pixels)):
            is_known = pixels[k] == pixels[k]
            total += pixels[k] if is_known else 0.0
            n_known += 1.0 if is_known else 0.0
        mean = total / n_known
        for k in range(len(pixels)):
            light = pixels[k] - mean if pixels[k] > mean else 0.0
            dark = mean - pixels[k] if pixels[k] < mean else 0.0
            above, lights, darks = above + light, lights + light * light, darks + dark * dark
        # What rounding leaves of a blank image is no contrast.
        has_contrast = above > 1e-9 * abs(total)
        dark_level = mean - darks / above if has_contrast else mean
        gain = above / (lights + darks) if has_contrast else 0.0
        for k in range(len(pixels)):
            stretched[k] = (pixels[k] - dark_level) * gain


def in_own_contrast(grey: np.ndarray) -> np.ndarray:
    """Take each image's dark level to 0 and its light level to 1. A blank image becomes 0.

    Each level is the mean of the pixels on one side of the image's mean, weighted by their
    distance from it. That gives a two-tone image's two tones, however rare one is.
    """
    rows = np.require(grey, float, ["C", "W"]).reshape(len(grey), math.prod(grey.shape[1:]))
    _stretch(rows, out := np.empty_like(rows))
    return out.reshape(grey.shape)


def mixed(images: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """Return ``images @ bands``, with no image's result depending on the others."""
    if images.shape[-1] == 1:
        return (images if bands.ndim == 2 else images[..., 0]) * bands[0]
    return np.einsum("nyxc,c...->nyx...", images, bands)
