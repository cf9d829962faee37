"""The range that images really use, and a guard against images in other units."""

import numpy as np

from ._images import Images, as_float, group_by_size

_MOST_IMAGES, _MOST_VALUES = 512, 2**18  # that a range is read from
_VALUES_OF_AN_IMAGE, _FEWEST_VALUES = 4096, 32  # that the guard judges an image by
_CORE_TAIL, _RANGE_TAIL = 0.05, 0.002
_FENCE = 3  # in widths of the core; values further from it are wild
_OTHER_UNITS = 16  # in widths of the training range; 8 bits to 16, or 1 to 255, go much further


def robust_range(images: Images) -> tuple[float, float]:
    """Return the levels between which the pictures lie, or (0, 0) if no pixel is known.

    Hot and dead pixels, and padding or no-data values far from the rest, are left out. So are a
    few ordinary values at each end, while a plain ground always counts.
    """
    chosen = images[:: -(-len(images) // _MOST_IMAGES)]
    probes = [_probe(image[None], _MOST_VALUES // len(chosen)).ravel() for image in chosen]
    values = np.concatenate(probes)
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) == 0:
        return 0.0, 0.0
    for _ in range(2):  # one marker may hide another
        for end in 0, 1:
            kept = ~_is_marker(levels, counts, end)
            levels, counts = levels[kept], counts[kept]
    return _fenced_range(levels, counts)


def guarded_range(images: Images) -> tuple[float, float]:
    """Return the range to give :func:`check_units` for a model of these training images.

    It is :func:`robust_range`, unless they are in mixed units themselves. Then it is empty, and
    nothing is refused.
    """
    low, high = robust_range(images)
    return (low, high) if _first_in_other_units(images, low, high) is None else (low, low)


def check_units(images: Images, low: float, high: float) -> None:
    """Refuse any image that is plainly in other units than training images from low to high."""
    if (image := _first_in_other_units(images, low, high)) is not None:
        own_low, own_high = robust_range([image])
        raise ValueError(
            f"An image of {image.dtype} runs from {own_low:g} to {own_high:g}, but the training "
            f"images ran from {low:g} to {high:g}. Put both on the same scale."
        )


def _probe(batch: np.ndarray, most: int) -> np.ndarray:
    """Return a row of up to ``most`` values of each image, from places that depend on its shape."""
    size = batch[0].size
    if size <= most:
        return as_float(batch).reshape(len(batch), size)
    # Steps of the golden ratio never fall in step with rows, channels or a pattern.
    places = np.sort((np.arange(most) * (5**0.5 - 1) / 2 % 1 * size).astype(np.intp))
    y, x, channel = np.unravel_index(places, batch.shape[1:])
    return as_float(batch[:, y, x, channel])


def _inner_range(levels: np.ndarray, counts: np.ndarray, tail: float) -> tuple[float, float]:
    """Return the range of the commonest level and of the others, less their tails."""
    others, ground = counts.copy(), counts.argmax()
    if counts[ground] < counts.sum() / 4:
        ground = np.searchsorted(counts.cumsum(), counts.sum() / 2)
    else:
        others[ground] = 0
    n_dropped = int(tail * others.sum())
    first = np.searchsorted(others.cumsum(), n_dropped, "right")
    last = len(levels) - 1 - np.searchsorted(others[::-1].cumsum(), n_dropped, "right")
    return float(levels[min(first, ground)]), float(levels[max(last, ground)])


def _fenced_range(levels: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Return the range of the values that are not far from the core."""
    low, high = _inner_range(levels, counts, _CORE_TAIL)
    kept = (low - _FENCE * (high - low) <= levels) & (levels <= high + _FENCE * (high - low))
    return _inner_range(levels[kept], counts[kept], _RANGE_TAIL)


def _is_marker(levels: np.ndarray, counts: np.ndarray, end: int) -> np.ndarray:
    """Mark a common level that lies far off the lower (0) or upper end, and all beyond it."""
    edge = _inner_range(levels, counts, _CORE_TAIL)[end]
    beyond, nothing = levels >= edge if end else levels <= edge, np.zeros(len(levels), bool)
    n_others, share = np.sum(~beyond), counts[levels == edge].sum() / counts.sum()
    if n_others < 2 or share < _RANGE_TAIL:
        return nothing
    rest = _fenced_range(levels[~beyond], counts[~beyond])
    # The ground of a figure, or one of a few flat tones, is a marker only if it is very far off.
    widths = 2 if share < 0.5 and n_others >= 16 else 8
    return beyond if abs(edge - rest[end]) > widths * (rest[1] - rest[0]) > 0 else nothing


def _first_in_other_units(images: Images, low: float, high: float) -> np.ndarray | None:
    if low == high:
        return None
    for _, batch in group_by_size(images):
        step = _MOST_VALUES // min(batch[0].size, _VALUES_OF_AN_IMAGE)
        for start in range(0, len(batch) if batch[0].size >= _FEWEST_VALUES else 0, step):
            values = _probe(batch[start : start + step], _VALUES_OF_AN_IMAGE)
            wrong = _is_too_wide(values, low, high) | _is_too_narrow(values, batch.dtype, low, high)
            if wrong.any():
                return batch[start + wrong.argmax()]
    return None


def _is_too_wide(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Say of each row whether most of its levels, and not just a few pixels, are far outside."""
    reach = _OTHER_UNITS * (high - low)
    # After dark images of whole numbers, one that uses all 8 bits is only brighter.
    ceiling = max(high + reach, 255 if low >= 0 and high >= 2 else -np.inf)
    wrong = np.mean((values < low - reach) | (values > ceiling), axis=1) > 0.04
    ordered = np.sort(values[wrong], axis=1)
    is_level = np.diff(ordered, prepend=-np.inf) > 0
    is_far = (ordered < low - reach) | (ordered > ceiling)
    n_far = np.sum(is_level & is_far, axis=1)
    lowest, highest = (each.reduce(ordered, 1, keepdims=True) for each in (np.fmin, np.fmax))
    is_spread = np.mean(is_far & (lowest < ordered) & (ordered < highest), axis=1) > 0.02
    is_black_and_white = (is_level.sum(1) == 2) & ((lowest == 0) & (highest == 255))[:, 0]
    wrong[wrong] = (is_spread & (n_far >= 6) & (2 * n_far > is_level.sum(1))) | is_black_and_white
    return wrong


def _is_too_narrow(values: np.ndarray, dtype: np.dtype, low: float, high: float) -> np.ndarray:
    """Say of each row whether it has been scaled down: to fractions, to one bit or to one byte."""
    varies = np.fmax.reduce(values, 1) > np.fmin.reduce(values, 1)
    if high - low < 8:
        return np.zeros(len(values), bool)
    if dtype.kind != "f":  # small whole numbers are a dark image, unless their type holds no more
        return varies & (dtype.kind == "b" or (dtype.itemsize == 1 and high > _OTHER_UNITS * 255))
    known = ~np.isnan(values)

    def nearly_all(is_so: np.ndarray) -> np.ndarray:
        return is_so.sum(1) >= 0.99 * known.sum(1)

    has_fractions = np.sum(known & (values != values.round()), axis=1) > 0.02 * known.sum(1)
    is_unit = nearly_all((values >= 0) & (values <= 1))
    is_signed = ~nearly_all(values > -0.25) & (low >= 0)
    is_standardised = is_signed & nearly_all(np.abs(values) <= min(4, (high - low) / 8))
    return varies & has_fractions & (is_unit | is_standardised)
