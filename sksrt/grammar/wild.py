"""Values that are no part of the picture: hot and dead pixels, padding, and marks for no data."""

import numpy as np

_SMALLEST_SIDE = 4  # smaller images are lists of measurements, each with a range of its own
_MOST_MARKERS = 3
# A speck's height, over the image's mean difference between neighbours. Fainter ones count only in
# an image that has a clear one.
_FAINT_SPECK, _CLEAR_SPECK = 2.0, 5.0


def without_wild_values(images: np.ndarray, low: float, high: float) -> np.ndarray:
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
        cleaned[index][_wild_values(images[index], is_far[index], high - low)] = np.nan
    return cleaned


def without_specks(images: np.ndarray, sharpness: float) -> np.ndarray:
    """Return float images with NaN where a pixel stands far above or below all its neighbours.

    A hot or dead pixel often lies within the range of the picture, and would pass for its grain.
    A clear speck is ``sharpness`` times as high as its neighbours' range: a lens spreads a glint.
    """
    steps = np.abs(images[:, 1:] - images[:, :-1])
    is_known = ~np.isnan(steps)
    n_known = np.maximum(np.count_nonzero(is_known, (1, 2, 3), keepdims=True), 1)
    roughness = steps.sum((1, 2, 3), where=is_known, keepdims=True) / n_known
    wide = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), "reflect")

    def of_neighbours(extreme: np.ufunc) -> np.ndarray:
        beside = extreme(wide[:, :, :-2], wide[:, :, 2:])
        rows = extreme(beside, wide[:, :, 1:-1])
        return extreme(extreme(rows[:, :-2], rows[:, 2:]), beside[:, 1:-1])

    lowest, highest = of_neighbours(np.minimum), of_neighbours(np.maximum)
    heights = np.maximum(images - highest, lowest - images)
    is_clear = heights > np.maximum(_CLEAR_SPECK * roughness, sharpness * (highest - lowest))
    if not (is_speckled := is_clear.any((1, 2, 3), keepdims=True)).any():
        return images
    return np.where(is_speckled & (heights > _FAINT_SPECK * roughness), np.nan, images)


def _wild_values(image: np.ndarray, is_far: np.ndarray, span: float) -> np.ndarray:
    ordinary = image[~is_far & ~np.isnan(image)]
    lowest, highest = ordinary.min(initial=np.inf), ordinary.max(initial=-np.inf)
    if _are_specks(is_far):
        return is_far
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
