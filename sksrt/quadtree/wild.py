"""Wild values, such as hot pixels and no-data codes, which the model treats as missing."""

import numpy as np

from .._units import robust_range
from .forest import bands

_FENCE = 2  # in widths of a range
_FURTHEST = 1e5  # in widths of the fence; further values would overflow a block's sums
_FEW = 0.01  # the share of an image that is never reason to widen the fence


def fence_around(low: float, high: float) -> tuple[float, float]:
    """Return the values beyond which a pixel is wild, among images from low to high."""
    reach = _FENCE * (high - low) or _FURTHEST * (abs(low) or 1)
    return low - reach, high + reach


def fence_for(image: np.ndarray, value_range: tuple[float, float]) -> tuple[float, float]:
    """Return the fence for one image. It is wider if the whole picture is, and not a few values."""
    low, high = fence_around(*value_range)
    parts = (image[rows] for rows in bands(len(image), image[0].size))
    if sum(np.count_nonzero(_is_outside(part, low, high)) for part in parts) <= _FEW * image.size:
        return low, high
    own_low, own_high = robust_range([image])
    reach, furthest = _FENCE * (own_high - own_low), _FURTHEST * (high - low)
    wider = np.clip([own_low - reach, own_high + reach], low - furthest, high + furthest)
    return min(low, wider[0]), max(high, wider[1])


def blank_outside(images: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return some images with NaN for the values beyond a fence, uncopied if there are none."""
    is_wild = _is_outside(images, low, high)
    return np.where(is_wild, np.float32(np.nan), images) if is_wild.any() else images


def without_wild_values(images: np.ndarray, value_range: tuple[float, float]) -> np.ndarray:
    """Return a batch with NaN for its wild values, uncopied if it has none."""
    cuts, fence = bands(images.shape[1], images[:, 0].size), fence_around(*value_range)
    if not any(_is_outside(images[:, rows], *fence).any() for rows in cuts):
        return images
    result = np.empty(images.shape, np.result_type(images.dtype, np.float32))
    for image, copy in zip(images, result, strict=True):
        fence = fence_for(image, value_range)
        for rows in cuts:
            copy[rows] = blank_outside(image[rows], *fence)
    return result


def missing_pixels(images: np.ndarray) -> np.ndarray | None:
    """Mark the pixels of a batch that are NaN in every channel, or return None if none is."""
    if images.dtype.kind != "f":
        return None
    missing = np.empty(images.shape[:3], bool)
    for rows in bands(images.shape[1], images[:, 0].size):
        missing[:, rows] = np.isnan(images[:, rows]).all(3)
    return missing if missing.any() else None


def _is_outside(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values < np.float64(low)) | (values > np.float64(high))
