"""A bounded sample of a stream, from which a young classifier makes its choices again."""

from dataclasses import dataclass

import numpy as np

from .._state import saved_as
from .classes import Labelled

_MOST_IMAGES, _MOST_VALUES, _FEWEST_A_CLASS = 1000, 2**24, 10
_GROWTH = 1.7  # of any class's images, after which the choice is made again


@saved_as("reservoir")
@dataclass(frozen=True, eq=False)
class Reservoir:
    """The first images of each class.

    Attributes
    ----------
    images : list of ndarray
    codes, weights : ndarray
        Each image's class and weight.
    chosen_from : ndarray of shape (n_classes,)
        How many of each class's images there were when the choice was last made.
    capacity : int
        The most images that are kept of a class.
    """

    images: list[np.ndarray]
    codes: np.ndarray
    weights: np.ndarray
    chosen_from: np.ndarray
    capacity: int

    @classmethod
    def empty(cls, n_classes: int, image_size: int) -> "Reservoir":
        """Make room for images of about this many values."""
        capacity = max(min(_MOST_IMAGES, _MOST_VALUES // image_size) // n_classes, _FEWEST_A_CLASS)
        return cls([], np.empty(0, int), np.empty(0), np.zeros(n_classes, int), capacity)

    @property
    def is_settled(self) -> bool:
        """Whether the last choice saw all that there is room for."""
        return bool(self.chosen_from.min() >= self.capacity)

    def calls_for_a_choice(self, batch: Labelled) -> bool:
        """Tell whether a class has grown much, or filled its room, since the last choice."""
        sizes = self._sizes(np.concatenate([self.codes, batch.codes[batch.weights > 0]]))
        due = np.minimum(_GROWTH * self.chosen_from, self.capacity)
        return bool(np.any((sizes > self.chosen_from) & (sizes >= due)))

    def joined(self, batch: Labelled) -> Labelled:
        """Return the kept images and then all of a batch."""
        if not self.images:
            return batch
        images = [*self.images, *batch.images]
        return Labelled(
            np.stack(images) if len({image.shape for image in images}) == 1 else images,
            np.concatenate([self.codes, batch.codes]),
            np.concatenate([self.weights, batch.weights]),
        )

    def after(self, batch: Labelled, has_chosen: bool) -> "Reservoir":
        """Return the reservoir with as much of a batch as there is room for."""
        room, rows = self.capacity - self._sizes(self.codes), []
        for code in np.unique(batch.codes):
            rows += np.flatnonzero((batch.codes == code) & (batch.weights > 0))[
                : room[code]
            ].tolist()
        codes = np.concatenate([self.codes, batch.codes[rows]])
        return Reservoir(
            images=[*self.images, *(np.array(batch.images[row]) for row in rows)],
            codes=codes,
            weights=np.concatenate([self.weights, batch.weights[rows]]),
            chosen_from=self._sizes(codes) if has_chosen else self.chosen_from,
            capacity=self.capacity,
        )

    def _sizes(self, codes: np.ndarray) -> np.ndarray:
        return np.minimum(np.bincount(codes, minlength=len(self.chosen_from)), self.capacity)
