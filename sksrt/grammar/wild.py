"""Values that are no part of the picture: hot and dead pixels, padding, and marks for no data."""

import numpy as np

_SMALLEST_SIDE = 4  # smaller images are lists of measurements, each with a range of its own
_MOST_MARKERS = 3


def without_wild_values(
    images: np.ndarray, low: float, high: float, keeps_specks: bool
) -> np.ndarray:
    """Return float images with NaN for their wild values, given the training images' range.

    A value far outside that range is wild unless it belongs to a picture in other units.
    """
    if min(images.shape[1:3]) < _SMALLEST_SIDE or low == high:
        return images
    is_far = (images < 2 * low - high) | (images > 2 * high - low)
    if not len(suspects := np.flatnonzero(is_far.any((1, 2, 3)))):
        return images
    cleaned = images.copy()
    for index in suspects:
        if not _are_specks(marks := is_far[index]):
            cleaned[index][_marked_values(images[index], marks, high - low)] = np.nan
        elif not keeps_specks:
            cleaned[index][marks] = np.nan
    return cleaned


def _marked_values(image: np.ndarray, is_far: np.ndarray, span: float) -> np.ndarray:
    ordinary = image[~is_far & ~np.isnan(image)]
    lowest, highest = ordinary.min(initial=np.inf), ordinary.max(initial=-np.inf)
    # Markers take a few exact values, well clear of a picture that is there without them.
    levels, counts = np.unique(image[is_far], return_counts=True)
    markers = levels[np.argsort(-counts, kind="stable")[:_MOST_MARKERS]]
    gap = np.maximum(markers - highest, lowest - markers).min()
    is_apart = 0.01 * span < highest - lowest < gap
    return is_far & (is_apart and _are_specks(is_far & ~np.isin(image, markers)))


def _are_specks(marks: np.ndarray) -> bool:
    """Tell whether most marked values touch no other in their channel."""
    wide = np.pad(marks, ((1, 1), (1, 1), (0, 0)))
    touches = wide[2:, 1:-1] | wide[:-2, 1:-1] | wide[1:-1, 2:] | wide[1:-1, :-2]
    return bool(2 * np.sum(marks & touches) <= marks.sum())
