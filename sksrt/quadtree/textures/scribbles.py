"""A user's strokes on the training images, checked and summed up by cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._images import Images
from ..forest import bands, cells_along, sum_squares
from .layers import CELL

NONE = -1


@dataclass(frozen=True)
class Scribbles:
    """A label image for each training image, and the labels that they use, in order."""

    maps: list[np.ndarray]
    labels: np.ndarray

    @classmethod
    def read(cls, scribbles: Any, images: Images) -> "Scribbles":
        """Check the argument of ``fit``."""
        is_sequence = not np.isscalar(scribbles) and getattr(scribbles, "ndim", 1) > 0
        maps = [_as_map(each) for each in scribbles] if is_sequence else []
        if len(maps) != len(images) or any(each.ndim == 0 for each in maps):
            raise ValueError(
                f"scribbles must hold one label image for each of the {len(images)} image(s); got "
                f"{len(maps)} item(s). For a single image, pass scribbles=[labels]."
            )
        found = set()
        for index, (labels, image) in enumerate(zip(maps, images, strict=True)):
            if labels.shape not in (image.shape[:2], (image[..., 0].size,)):
                raise ValueError(
                    f"scribbles[{index}] has shape {labels.shape}, but its image has height and "
                    f"width {image.shape[:2]}."
                )
            maps[index] = labels = labels.reshape(image.shape[:2])
            for rows in bands(*labels.shape):
                found |= _labels_in(labels[rows])
        if not found:
            raise ValueError("scribbles hold no label: every pixel is -1, which means unlabelled.")
        return cls(maps, np.array(sorted(found)))

    def places(self, side: int) -> Iterator[tuple[int, int, int]]:
        """Yield the (image, y, x) of the squares with strokes, taking the labels in turn."""
        queues: list[list[tuple[int, int, int]]] = [[] for _ in self.labels]
        for item, labels in enumerate(self.maps):
            for y in range(0, len(labels), side):
                strip = labels[y : y + side]
                for x in np.unique(np.flatnonzero((strip != NONE).any(0)) // side) * side:
                    for label in _labels_in(strip[:, x : x + side]):
                        queues[np.searchsorted(self.labels, label)].append((item, y, int(x)))
        for queue in queues:
            np.random.default_rng(0).shuffle(queue)
        for turn in range(max(map(len, queues))):
            yield from (queue[turn] for queue in queues if turn < len(queue))

    def of_cells(
        self, places: list[tuple[int, int, int]], side: int, grid: tuple[int, int, int]
    ) -> np.ndarray:
        """Return the index of the commonest label in each cell of some squares, or ``NONE``."""
        classes = np.full(grid, NONE)
        for own, (item, y, x) in zip(classes, places, strict=True):
            part = self.maps[item][y : y + side, x : x + side]
            votes = sum_squares(part == self.labels[:, None, None], CELL)
            rows, columns = (cells_along(length, CELL) for length in part.shape)
            own[:rows, :columns] = np.where(votes.any(0), votes.argmax(0), NONE)
        return classes.ravel()


def _as_map(labels: Any) -> np.ndarray:
    if np.ma.is_masked(labels):
        return np.where(labels.mask, np.int8(NONE), labels.data)
    return np.asarray(labels)


def _labels_in(values: np.ndarray) -> set[int]:
    found = np.unique(values[values != NONE]) if values.dtype.kind in "biuf" else np.array([np.nan])
    if not np.all((found >= 0) & (found < np.int64(2**31)) & (found == np.floor(1.0 * found))):
        raise ValueError(
            "scribbles must be whole numbers: a label from 0 up, or -1 for unlabelled."
        )
    return set(map(int, found))
