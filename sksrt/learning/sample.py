"""Training images as a weighted set, which is the same in any order and with any repeats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._images import as_float
from .._parallel import chunk_slices

_CHUNK_VALUES = 2**19
_CONVERTED_IMAGES, _CONVERTED_VALUES = 32, 2**22  # at once


@dataclass(frozen=True)
class Rows:
    """Some rows of a batch, read only when they are needed. The batch may be a memory map."""

    batch: Any
    index: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array that the rows make."""
        return len(self.index), *self.batch.shape[1:]

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(self.batch, self.index[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.batch[self.index], dtype)

    def __reduce__(self) -> tuple[Any, ...]:  # another process gets these rows only
        return Rows, (np.asarray(self), np.arange(len(self)))


@dataclass(frozen=True)
class Converted:
    """A batch whose images go through a function when they are read. ``shape`` is the result's."""

    images: Any
    convert: Callable[[Any], np.ndarray]
    shape: tuple[int, ...]

    def __getitem__(self, index: np.ndarray) -> np.ndarray:
        converted = np.empty((len(index), *self.shape[1:]))
        at_once = int(np.clip(_CONVERTED_VALUES // self.images[0].size, 1, _CONVERTED_IMAGES))
        for rows in chunk_slices(len(index), at_once, at_once):
            if isinstance(self.images, list):
                converted[rows] = self.convert([self.images[k] for k in index[rows]])
            else:
                converted[rows] = self.convert(np.asarray(self.images[index[rows]]))
        return converted


@dataclass(frozen=True)
class Sample:
    """Distinct images with positive weights."""

    images: Rows
    weights: np.ndarray

    @classmethod
    def distinct(cls, images: Rows, weights: np.ndarray) -> "Sample":
        """Merge repeats, and sort in a way that survives rescaling or inverting the values."""
        images, weights = images[weights > 0], weights[weights > 0]
        keys = np.concatenate([_keys(chunk) for chunk in _chunks(images)])
        order = np.lexsort(keys.T[::-1])
        images, keys, is_new = images[order], keys[order], np.ones(len(order), bool)
        for row in np.flatnonzero(np.all(keys[1:] == keys[:-1], 1)):
            one, other = as_float(images[row : row + 2])
            is_new[row + 1] = not np.array_equal(one, other, equal_nan=True)
        return cls(images[is_new], np.bincount(np.cumsum(is_new) - 1, weights[order]))

    @classmethod
    def of(cls, images: np.ndarray, weights: np.ndarray) -> "Sample":
        """Hold an array of images that are distinct already."""
        return cls(Rows(images, np.arange(len(images))), weights)

    def signature(self) -> tuple[float, ...]:
        """Return a key that puts samples in an order that their labels have no part in."""
        return (*_keys(self.images[:1])[0], len(self), *_keys(self.images[-1:])[0])

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Any) -> "Sample":
        return Sample(self.images[rows], self.weights[rows])

    def some(self, most: int, rng: np.random.Generator) -> "Sample":
        """Return at most ``most`` images in random order, the heavier ones more likely."""
        return self[np.argsort(rng.exponential(size=len(self)) / self.weights)[:most]]

    def chunks(self) -> Iterator[np.ndarray]:
        """Read the images as floats, in pieces that are small enough to hold."""
        return map(as_float, _chunks(self.images))


def _slices(images: Rows) -> list[slice]:
    return chunk_slices(len(images), _CHUNK_VALUES // int(np.prod(images.shape[1:])))


def _chunks(images: Rows) -> list[Rows]:
    return [images[rows] for rows in _slices(images)]


def _keys(images: Rows) -> np.ndarray:
    pixels = as_float(images).reshape(len(images), -1)
    probe = np.random.default_rng(0).normal(size=pixels.shape[1])
    holes = np.isnan(pixels)
    pixels = np.where(holes, 0, pixels)
    mean = pixels.sum(1) / np.maximum(np.sum(~holes, 1), 1)
    pattern = np.abs(np.sum((pixels - mean[:, None]) * ~holes * probe, 1))
    return np.stack([pattern, np.sum(pixels * probe, 1), np.sum(holes * probe, 1)], -1)
