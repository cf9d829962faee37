"""Images as users hold them, read into arrays of shape (n, height, width, channels).

Arrays keep their dtype and memory, so that a memory map is only ever read in chunks. NaN and
masked pixels are unobserved.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

LONGEST_ROW = 64  # flat input up to this long is one row of pixels, unless it is a square
MOST_CHANNELS = 64
MOST_DRAWN_VALUES = 2**28
_VALUES_AT_ONCE = 2**22
_COLOUR_CHANNELS = 4  # grey, colour and alpha; more are spectral bands

Images = np.ndarray | list[np.ndarray]  # a batch, or (height, width, channels) of mixed sizes


class SparseInputError(ValueError, TypeError):
    """Bad input is a ValueError here, while scikit-learn expects a TypeError for sparse input."""


def as_batch(images: Any, n_channels: int | None = None) -> np.ndarray:
    """Read a batch whose images have their own shape. ``n_channels`` settles any doubt."""
    array = _as_array(images, n_channels)
    if array.ndim not in (3, 4):
        hint = " For a single image, pass [image]." if array.ndim == 2 else ""
        raise ValueError(
            f"Expected images of shape (n, height, width[, channels]), got {array.shape}.{hint}"
        )
    _check_channels_last(array.shape[1:], n_channels)
    return _with_channels(array, array.shape[1:])


def as_image(image: Any, n_channels: int | None = None) -> np.ndarray:
    """Read one image, as (height, width, channels). ``n_channels`` settles any doubt."""
    array = _as_array(image, n_channels)
    if array.ndim not in (2, 3):
        raise ValueError(
            f"Expected one image of shape (height, width[, channels]), got {array.shape}."
        )
    _check_channels_last(array.shape, n_channels)
    return _with_channels(array[None], array.shape)[0]


def as_images(images: Any, n_channels: int | None = None) -> Images:
    """Read a batch as :func:`as_batch` does, or a list of images of mixed sizes."""
    items = _as_items(images, n_channels)
    if isinstance(items, list) and len({item.shape for item in items}) > 1:
        return [as_image(item, n_channels) for item in items]
    return as_batch(items, n_channels)


def shape_of(data: Any, n_channels: int | None = None) -> tuple[int, ...]:
    """Return the shape of a batch or an image in any form, as if it were one array."""
    return _as_array(data, n_channels).shape


def group_by_size(images: Sequence[np.ndarray] | np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield the indices of the images of each size, and those images as a batch."""
    if isinstance(images, np.ndarray):
        yield np.arange(len(images)), images
        return
    groups: dict[tuple[int, ...], list[int]] = {}
    for index, image in enumerate(images):
        groups.setdefault(image.shape, []).append(index)
    for indices in groups.values():
        alike = [images[index] for index in indices]
        yield np.array(indices), alike[0][None] if len(alike) == 1 else np.stack(alike)


def as_float(images: Any) -> np.ndarray:
    """Return a chunk of images as contiguous float64."""
    return np.ascontiguousarray(images, dtype=np.float64)


def as_weights(sample_weight: Any, n_images: int) -> np.ndarray:
    """Read one non-negative weight for each image."""
    if sample_weight is None:
        return np.ones(n_images)
    if np.ndim(sample_weight if np.isscalar(sample_weight) else np.asarray(sample_weight)) == 0:
        sample_weight = np.full(n_images, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_images,):
        raise ValueError(f"sample_weight has shape {weights.shape}, for {n_images} images.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight cannot be negative, or zero for every image.")
    return weights


def validate_images(
    estimator: BaseEstimator, X: Any, *, reset: bool, most_pixels: float = math.inf
) -> np.ndarray:
    """Read an estimator's ``X``.

    With ``reset``, this sets ``image_shape_``, ``n_features_in_`` and ``feature_names_in_`` from
    ``X`` and the estimator's ``image_shape``. Otherwise it checks ``X`` against them.
    """
    is_frame = hasattr(X, "columns")
    if is_frame:  # a frame with the wrong columns is best described by their names
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    known_shape = estimator.image_shape if reset else estimator.image_shape_
    if known_shape is None and not reset:
        raise ValueError(
            "The training images had mixed sizes, so X must hold images that have their own shape: "
            "a list of images, or an array (n, height, width[, channels]). For one, pass [image]."
        )
    array = _as_array(X, None if reset else (*known_shape, 1)[2])
    if array.ndim > 4:
        raise ValueError(f"X has shape {array.shape}; images have at most three axes each.")
    if array.ndim == 1:
        raise ValueError(
            f"Expected a batch of images, got a 1D array of shape {array.shape}. Reshape your "
            "data with X.reshape(1, -1) if it is one flat image."
        )
    shape = _shape_to_fit(array, known_shape) if reset else known_shape
    _check_area(shape, most_pixels)
    is_one_image = array.shape in (shape, shape[:2]) and array.shape[1] != math.prod(shape)
    if not reset and is_one_image:
        raise ValueError(f"X is one image of shape {array.shape}, not a batch. Pass [image].")
    if array.ndim > 2 and (*array.shape[1:], 1)[:3] != (*shape, 1)[:3]:
        hint = " Channels go on the last axis." * (array.shape[2:] == shape[:2])
        raise ValueError(
            f"X holds images of shape {array.shape[1:]}, but {shape} is expected.{hint}"
        )
    images = _with_channels(array, shape) if array[0].size == math.prod(shape) else array
    if not is_frame:
        stand_in = np.broadcast_to(0, (len(array), array[0].size))
        validate_data(estimator, stand_in, reset=reset, skip_check_array=True)
    if reset:
        estimator.image_shape_ = shape
    return images


def validate_mixed_images(
    estimator: BaseEstimator,
    X: Any,
    *,
    reset: bool,
    n_channels: int | None = None,
    most_pixels: float = math.inf,
) -> Images:
    """Read an estimator's ``X`` as :func:`validate_images` does, but let images have any size.

    The result is a list only if their sizes differ. A fit to such a list sets ``image_shape_`` and
    ``n_features_in_`` to None. Without ``reset``, images need only the ``n_channels`` of the
    training images, while flat rows need their length too.
    """
    items = None if hasattr(X, "columns") or issparse(X) else _as_items(X, n_channels)
    if isinstance(items, list) and len({item.shape for item in items}) > 1:
        if reset and estimator.image_shape is not None:
            raise ValueError("X holds images of mixed sizes, so image_shape must be None.")
        images = [as_image(item, n_channels) for item in items]
        for image in images:
            _check_area(image.shape, most_pixels)
            check_channels(image.shape, n_channels or images[0].shape[2])
        if reset:
            vars(estimator).pop("feature_names_in_", None)
            estimator.image_shape_ = estimator.n_features_in_ = None
        return images
    if reset or items is None:
        return validate_images(estimator, X, reset=reset, most_pixels=most_pixels)
    shape = (len(items), *items[0].shape) if isinstance(items, list) and items else np.shape(items)
    if len(shape) not in (3, 4) or estimator.image_shape_ in (shape, shape[1:]):
        return validate_images(estimator, items, reset=False, most_pixels=most_pixels)
    array = _as_array(items)
    batch = as_batch(array, n_channels)
    _check_area(batch.shape[1:], most_pixels)
    check_channels(batch.shape[1:], n_channels or batch.shape[3])
    if (n_channels or 1) == 1 and _looks_like_one_picture(array):
        raise ValueError(f"X, of shape {array.shape}, looks like one colour image, not a batch.")
    return batch


def check_channels(shape: tuple[int, ...], n_channels: int) -> None:
    """Require some number of channels of an image of shape (height, width, channels)."""
    if shape[2] != n_channels:
        hint = " Channels go on the last axis." * (shape[0] == n_channels)
        hint += " For a single image, pass [image]." * (shape[1:] == (n_channels, 1))
        raise ValueError(
            f"An image of shape {shape} has {shape[2]} channel(s), but the training images had "
            f"{n_channels}.{hint}"
        )


def _as_array(data: Any, n_channels: int | None = None) -> np.ndarray:
    if issparse(data):
        raise SparseInputError("Sparse matrices are not supported. Convert them with X.toarray().")
    is_mapped = isinstance(data, np.memmap)
    if not hasattr(data, "columns"):
        data = _as_items(data, n_channels)
    if isinstance(data, list) and len(shapes := {item.shape for item in data}) > 1:
        raise ValueError(f"All images must have the same shape; got {sorted(shapes)[:4]}.")
    if isinstance(data, list) and data and data[0].size > _VALUES_AT_ONCE:
        data = data[0][None] if len(data) == 1 else _stacked(data, np.result_type(*data))
    array = check_array(data, ensure_all_finite=False, ensure_2d=False, allow_nd=True)
    if array.size == 0:
        check_array(array.reshape(len(array), 0))
    is_ready = is_mapped or array.dtype.isnative
    return array if is_ready else _stacked([array], array.dtype.newbyteorder("="))[0]


def _stacked(arrays: list[np.ndarray], dtype: Any) -> np.ndarray:
    """Copy arrays into one, with NaN where they are masked. Ctrl-C is heard between pieces."""

    def copy(source: np.ndarray, target: np.ndarray) -> None:
        if source.size <= _VALUES_AT_ONCE:
            target[...] = np.ma.getdata(source)
            if np.ma.is_masked(source):
                target[np.ma.getmask(source)] = np.nan
        else:
            middle = len(source) // 2
            for half in (np.s_[:middle], np.s_[middle:]) if middle else (0,):
                copy(source[half], target[half])

    result = np.empty((len(arrays), *arrays[0].shape), dtype)
    for index, array in enumerate(arrays):
        copy(array, result[index, ...])
    return result


def _as_items(data: Any, n_channels: int | None) -> np.ndarray | list[np.ndarray]:
    """Return an array, or a list of arrays if ``data`` is a collection of separate things."""
    if getattr(data, "ndim", 0) == 1 and data.dtype == object:
        data = list(data)
    items = data if isinstance(data, list | tuple) else [data]
    # Palettes are all read alike, whether or not each one happens to use its transparency.
    with_alpha = n_channels == 4 or (
        n_channels is None and any(getattr(item, "has_transparency_data", 0) for item in items)
    )
    arrays = [_pixels(item, with_alpha) for item in items]
    return arrays if items is data else arrays[0]


def _pixels(data: Any, with_alpha: bool) -> np.ndarray:
    if np.ma.is_masked(data):
        return _stacked([data], float)[0]
    if getattr(data, "mode", None) in ("P", "PA"):  # a Pillow image of palette indices
        data = data.convert("RGBA" if with_alpha else "RGB")
    return np.asarray(data)


def check_draw(n_samples: int, shape: tuple[int, ...]) -> None:
    """Refuse to draw too many images at once. One image is always allowed."""
    if n_samples > (most := max(MOST_DRAWN_VALUES // math.prod(shape), 1)):
        raise ValueError(
            f"{n_samples:,} samples of shape {shape} are past the limit of {MOST_DRAWN_VALUES:,} "
            f"values. Draw at most {most:,} at a time."
        )


def _check_area(shape: tuple[int, ...], most_pixels: float) -> None:
    if shape[0] * shape[1] > most_pixels:
        raise ValueError(
            f"Images of shape {shape} are past the limit of {most_pixels:,} pixels. Scale them "
            "down, or cut them into patches."
        )


def _check_channels_last(shape: tuple[int, ...], n_channels: int | None = None) -> None:
    """Refuse a shape that makes better sense as (channels, height, width)."""
    if len(shape) < 3 or shape[2] <= _COLOUR_CHANNELS or shape[2] == n_channels:
        return
    first, middle, last = shape
    if first <= _COLOUR_CHANNELS or first < middle == last or 2 * first <= min(middle, last):
        raise ValueError(
            f"Images of shape {shape} seem to have their channels first. Channels go on the last "
            f"axis: use np.moveaxis. If they do have {last} channels, fit with image_shape={shape}."
        )


def _with_channels(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if len(shape) == 3 and shape[2] > MOST_CHANNELS:
        raise ValueError(
            f"Images of shape {shape} have {shape[2]} channels, and the limit is {MOST_CHANNELS}. "
            "Channels go on the last axis."
        )
    if array.dtype.kind == "f" and np.inf in (
        np.fmax.reduce(array, None),
        -np.fmin.reduce(array, None),
    ):
        raise ValueError("The images contain infinity. Use NaN for a pixel that is unknown.")
    return array.reshape(len(array), *shape[:2], -1)


def _looks_like_one_picture(array: np.ndarray) -> bool:
    """Test for one colour image, or a 2-D array as smooth from row to row as along its rows."""
    if min(array.shape[:2]) < 16 or len(array) > 4 * array.shape[1]:
        return False
    if array.ndim > 2:
        return array.shape[2:] in ((3,), (4,))
    middle = tuple(slice(max(size // 2 - 256, 0), size // 2 + 256) for size in array.shape)
    pixels = np.nan_to_num(as_float(array[middle]), posinf=0, neginf=0)

    def change(lag: int, axis: int) -> float:
        lines = np.moveaxis(pixels, axis, 0)
        return float(np.mean(np.abs(lines[lag:] - lines[:-lag])))

    down, across, side = change(1, 0), change(1, 1), math.isqrt(array.shape[1])
    # In a flat square image, pixels a whole side apart are neighbours too.
    if side**2 == array.shape[1] and side < pixels.shape[1] and change(side, 1) < 1.25 * across:
        return False
    return across / 3 < down < min(3 * across, 0.75 * change(8, 0))


def _shape_to_fit(array: np.ndarray, image_shape: Any) -> tuple[int, ...]:
    if image_shape is not None:
        shape = np.asarray(image_shape)
        if shape.shape not in ((2,), (3,)) or shape.dtype.kind not in "iu" or shape.min() < 1:
            raise ValueError(f"image_shape must be (height, width[, channels]); got {image_shape}.")
        if shape.prod() != array[0].size:
            raise ValueError(
                f"image_shape={image_shape} has {shape.prod()} values, but each item of X, of "
                f"shape {array.shape}, has {array[0].size}."
            )
        return tuple(shape.tolist())
    if _looks_like_one_picture(array):
        raise ValueError(
            f"X, of shape {array.shape}, looks like one image rather than a batch. Pass [image], "
            "or set image_shape if it is a batch."
        )
    if array.ndim > 2:
        _check_channels_last(array.shape[1:])
        return array.shape[1:]
    length = array.shape[1]
    if math.isqrt(length) ** 2 == length:
        return (math.isqrt(length),) * 2
    if length > LONGEST_ROW:
        raise ValueError(
            f"Rows of {length} values are not square images. Set image_shape=(height, width), or "
            "pass X as (n, height, width). If X is a single image, pass [image]."
        )
    return 1, length
