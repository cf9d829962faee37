"""Hot and dead pixels that lie within the picture's range, and would pass for its grain or ink.

A pixel's *oddness* is its distance from what its eight neighbours predict, over how much the
image varies, there and overall. It does not depend on the units or the polarity.
"""

import numpy as np
from scipy.ndimage import maximum_filter

from .._jit import kernel
from .._resampling import fill_holes

# Constants are not round, or whole numbers could tie with them and rounding would decide.
_LOCAL_SHARE = 0.3001  # of the neighbours' range, which is added to the image's mean step
_CALM = 0.7001  # the oddness up to which a pixel counts towards its image's range
_UNSATURATED = 0.5  # a faulty pixel is seldom within that range, so there it must be twice as odd
_FAINT = 0.5  # of the threshold: enough, in an image that has a clear speck
_ROWS, _COLUMNS = np.divmod([0, 1, 2, 3, 5, 6, 7, 8], 3)  # of the neighbours, in a square of nine
# Their weights, which are exact for a slope, or a ridge or edge along either axis.
_PREDICTOR = np.array([-1, 2, -1, 2, 2, -1, 2, -1]) / 4
FEW = 4  # specks in an image
_USUAL_IMAGES, _MARGIN, _LEAST_THRESHOLD = 0.9, 1.25, 1.4


@kernel(fastmath={"reassoc"})
def _write_surprises(wide: np.ndarray, out: np.ndarray) -> None:
    """Write each pixel's signed oddness, or NaN, given planes with a margin of one pixel."""
    n_planes, height, width = out.shape
    for n in range(n_planes):
        steps, n_steps = 0.0, 1e-300
        for y in range(1, height):
            for x in range(1, width + 1):
                step = abs(wide[n, y + 1, x] - wide[n, y, x])
                steps += step if step == step else 0.0
                n_steps += 1.0 if step == step else 0.0
        roughness = steps / n_steps + 1e-300
        for y in range(height):
            for x in range(width):
                expected, lowest, highest = 0.0, np.inf, -np.inf
                for k in range(8):
                    value = wide[n, np.uint64(y + _ROWS[k]), np.uint64(x + _COLUMNS[k])]
                    expected += _PREDICTOR[k] * value
                    lowest, highest = min(lowest, value), max(highest, value)
                error = wide[n, y + 1, x + 1] - min(max(expected, lowest), highest)
                scale = roughness + _LOCAL_SHARE * (highest - lowest)
                out[n, y, x] = error / scale if expected == expected else np.nan


def _surprises(images: np.ndarray) -> np.ndarray:
    n_images, height, width, n_channels = images.shape
    wide = np.full((n_images, n_channels, height + 2, width + 2), np.nan)  # np.pad is slower
    wide[..., 1:-1, 1:-1] = images.transpose(0, 3, 1, 2)
    wide[..., 1:-1, 0], wide[..., 1:-1, -1] = wide[..., 1:-1, 2], wide[..., 1:-1, -3]
    wide[:, :, 0], wide[:, :, -1] = wide[:, :, 2], wide[:, :, -3]
    out = np.empty((n_images * n_channels, height, width))
    _write_surprises(wide.reshape(-1, height + 2, width + 2), out)
    return out.reshape(n_images, n_channels, height, width).transpose(0, 2, 3, 1)


def _oddness(images: np.ndarray, surprises: np.ndarray) -> np.ndarray:
    sizes = np.abs(surprises)
    calm = np.where(sizes < _CALM, images, np.nan)
    lowest, highest = (each.reduce(calm, (1, 2), keepdims=True) for each in (np.fmin, np.fmax))
    is_saturated = np.where(surprises > 0, images >= highest, images <= lowest)
    oddness = np.fmax(sizes, 0) * np.where(is_saturated, 1, _UNSATURATED)
    # A speck makes its neighbours look odd too.
    return oddness * (oddness >= (1 - 1e-9) * maximum_filter(oddness, (1, 3, 3, 1)))


def greatest_oddness(images: np.ndarray, n_ignored: int) -> np.ndarray:
    """Return the oddness of each float image's oddest pixel, but for a few."""
    by_pixel = _oddness(images, _surprises(images)).max(3).reshape(len(images), -1)
    return np.sort(by_pixel)[:, max(by_pixel.shape[1] - 1 - n_ignored, 0)]


def usual_threshold(greatest: np.ndarray, labels: np.ndarray) -> float:
    """Return an oddness that few training images reach, and not most of any one class."""
    classes = (greatest[labels == k] for k in np.flatnonzero(np.bincount(labels) > 1))
    medians = [np.quantile(own, 0.5, method="lower") for own in classes]
    usual = max([np.quantile(greatest, _USUAL_IMAGES, method="lower"), *medians])
    return float(f"{max(_MARGIN * usual, _LEAST_THRESHOLD):.3g}")


def without_specks(images: np.ndarray, threshold: float) -> np.ndarray:
    """Return float images in which the lone pixels that are odder than a threshold are mended."""
    is_speck = _specks(images, threshold)
    if not len(speckled := np.flatnonzero(is_speck.any((1, 2, 3)))):
        return images
    some, is_speck, cleaned = images[speckled], is_speck[speckled], images.copy()
    mended = _mended(some, is_speck)
    if (is_hidden := _specks(mended, threshold)).any():  # as one of a pair is by the other
        mended = _mended(some, is_speck | is_hidden)
    cleaned[speckled] = mended
    return cleaned


def _specks(images: np.ndarray, threshold: float) -> np.ndarray:
    surprises, is_speck = _surprises(images), np.zeros(images.shape, bool)
    if len(suspects := np.flatnonzero((np.abs(surprises) > threshold).any((1, 2, 3)))):
        oddness = _oddness(images[suspects], surprises[suspects])
        is_clear = oddness > threshold
        is_faint = ~is_clear & (oddness > _FAINT * threshold)
        is_faint &= is_faint.sum((1, 2), keepdims=True) <= FEW  # more are the picture's own
        is_speck[suspects] = is_clear | is_faint & is_clear.any((1, 2, 3), keepdims=True)
    return is_speck


def _mended(images: np.ndarray, is_speck: np.ndarray) -> np.ndarray:
    """Give each speck the level nearby that is nearest to a smooth fill.

    That adds no level to the image, and costs less than a hole in every copy of it.
    """
    mended, places = np.where(is_speck, np.nan, images), np.array(np.nonzero(is_speck))
    (index, y, x, channel), (down, across) = places[..., None], np.divmod(np.arange(25), 5)
    rows, columns = (np.pad(np.arange(length), 2, "symmetric") for length in images.shape[1:3])
    levels = mended[index, rows[y + down], columns[x + across], channel]
    wanted = fill_holes(levels.reshape(-1, 5, 5, 1))[:, 2, 2]
    distances = np.abs(levels - wanted) * (1 + 1e-6 * np.arange(25))  # which breaks ties
    mended[*places] = levels[np.arange(len(levels)), np.nan_to_num(distances, nan=np.inf).argmin(1)]
    return mended
