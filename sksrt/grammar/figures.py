"""A figure on a plain ground: which tone is the ground, and where the ink lies."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from .._resampling import border_of, fill_holes, resize
from ..emissions.features.bands import in_own_contrast, principal_bands

_NEAR_EXTREME, _ROUGHEST_GROUND = 0.25, 0.15  # in an image's range from dark to light
_FAINTEST_INK = 0.1
THUMBNAIL = 16, 16


class Moments(NamedTuple):
    """The ink's centre and deviation in each image, each as (row, column)."""

    centre: np.ndarray
    deviation: np.ndarray


def known_median(values: np.ndarray) -> np.ndarray:
    """Return the median along axis 1 of what is not NaN, or 0 where nothing is known."""
    ordered, length = np.sort(values, 1), values.shape[1]
    if not np.isnan(ordered[:, -1]).any():
        return (ordered[:, (length - 1) // 2] + ordered[:, length // 2]) / 2
    n_known = np.sum(~np.isnan(values), 1, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, n // 2, 1) for n in (n_known - 1, n_known))
    return np.nan_to_num(lower + upper)[:, 0] / 2


def ink_sides(grey: np.ndarray) -> np.ndarray:
    """Return 1 for a light figure on a plain ground, -1 for a dark one, and 0 for other images."""
    tones = in_own_contrast(grey)
    border = border_of(tones)
    ground = known_median(border)
    is_plain = known_median(np.abs(border - ground[:, None])) < _ROUGHEST_GROUND
    border_mean, mean = (
        np.nansum(part, 1) / np.maximum(np.sum(~np.isnan(part), 1), 1)
        for part in (border, tones.reshape(len(tones), -1))
    )
    is_light = (ground < _NEAR_EXTREME) & (border_mean < mean)
    is_dark = (ground > 1 - _NEAR_EXTREME) & (border_mean > mean)
    return is_plain * (1 * is_light - is_dark)


def ink_of(grey: np.ndarray) -> np.ndarray:
    """Return how far each pixel stands out from the border's tone and its noise, from 0 to 1."""
    tones = in_own_contrast(grey)
    tones -= known_median(border_of(tones))[:, None, None]
    distances = np.abs(tones, out=tones)
    faintest = np.maximum(4 * known_median(border_of(distances)), _FAINTEST_INK).clip(None, 0.7)
    faintest = faintest[:, None, None]
    distances -= faintest
    distances *= 1 / (1 - faintest)
    return np.minimum(np.fmax(distances, 0, out=distances), 1, out=distances)


def moments_of(ink: np.ndarray) -> Moments:
    """Measure the ink. An image with none counts as evenly inked."""
    centres, deviations = [], []
    for profile in (np.einsum(sums, ink) + 1e-12 for sums in ("nyx->ny", "nyx->nx")):
        shares, places = profile / profile.sum(1, keepdims=True), np.arange(profile.shape[1]) + 0.5
        centres.append(np.sum(shares * places, 1))
        variances = np.sum(shares * (places - centres[-1][:, None]) ** 2, 1)
        deviations.append(np.sqrt(variances + 1 / 12))  # a pixel has a width of its own
    return Moments(np.column_stack(centres), np.column_stack(deviations))


def thumbnail_rows(images: np.ndarray) -> np.ndarray:
    """Return small blurred greys as rows, whose products are the images' correlations."""
    small = fill_holes(resize(images, THUMBNAIL))
    grey = gaussian_filter(small @ principal_bands(small, 1)[:, 0], (0, 0.7, 0.7))
    rows = grey.reshape(len(images), -1) - grey.mean((1, 2))[:, None]
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 1e-9 * np.abs(grey).max(), lengths, np.inf)
