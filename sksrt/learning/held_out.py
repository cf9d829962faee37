"""A bounded, shuffled part of the training set, whose images are held out fold by fold."""

from dataclasses import dataclass

import numpy as np

from .._images import as_float
from .sample import Sample

_MOST_CLASSES, _MOST_IMAGES, _MOST_VALUES = 100, 1000, 2**24


@dataclass(frozen=True)
class HeldOut:
    """Images of some classes, class after class.

    Attributes
    ----------
    images : ndarray
    labels : ndarray
        Each image's class, counted among those that are here.
    ranks : ndarray
        Each image's place within its class.
    full_sizes : ndarray
        How many images each of these classes has in the whole training set.
    """

    images: np.ndarray
    labels: np.ndarray
    ranks: np.ndarray
    full_sizes: np.ndarray

    @classmethod
    def of(cls, samples: list[Sample], rng: np.random.Generator) -> "HeldOut":
        """Draw the images, the heavier ones more likely."""
        if len(samples) > _MOST_CLASSES:
            samples = [samples[k] for k in rng.choice(len(samples), _MOST_CLASSES, replace=False)]
        most = min(_MOST_IMAGES, _MOST_VALUES // int(np.prod(samples[0].images.shape[1:])))
        drawn = [sample.some(min(max(most // len(samples), 2), 200), rng) for sample in samples]
        return cls(
            images=np.concatenate([as_float(sample.images) for sample in drawn]),
            labels=np.repeat(np.arange(len(drawn)), [len(sample) for sample in drawn]),
            ranks=np.concatenate([np.arange(len(sample)) for sample in drawn]),
            full_sizes=np.array([len(sample) for sample in samples]),
        )

    @property
    def n_classes(self) -> int:
        """The number of classes that are here."""
        return len(self.full_sizes)

    @property
    def is_lone(self) -> np.ndarray:
        """Whether each image is the only one of its class, and so can never be held out."""
        return self.full_sizes[self.labels] == 1

    def folds(self, n_folds: int) -> np.ndarray:
        """Return the fold in which each image is scored."""
        return (self.ranks + self.labels) % n_folds

    def is_trained_on(self, fold: int, n_folds: int) -> np.ndarray:
        """Tell which images a fold's grammars may learn from."""
        return (self.folds(n_folds) != fold) | self.is_lone
