"""What a way of growing provides: a public ``Strategy``, and the ``Grower`` that it prepares."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from ..emissions import KINDS, Alphabet, Survey
from ..learning.em import Fit
from ..learning.sample import Sample
from ..learning.training_set import TrainingSet
from ..structure import Grid


class Budget(NamedTuple):
    """How many images and copies a grammar is grown from, and how many prototypes it keeps."""

    n_examples: float
    n_states: float


@dataclass(frozen=True)
class Size:
    """How large grammars are to be.

    Attributes
    ----------
    n_states : int or None
        The user's number of states, if any.
    budget : callable
        The estimator's default, from the images in an average group and the cells in an image.
    """

    n_states: int | None
    budget: Callable[[float, int], Budget]


class Grower(ABC):
    """A strategy made ready for one training set. All classes share it, so none has an advantage.

    Attributes
    ----------
    init : Strategy or Grammar
        What grows the same grammars again, with every "auto" resolved.
    alphabet : Alphabet
        The terminals.
    """

    init: Any
    alphabet: Alphabet

    @abstractmethod
    def grow(self, sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> Fit:
        """Return the grammar that EM starts from, and its prior."""

    def for_rehearsal(self) -> "Grower | None":
        """Return a quicker grower whose scores are alike, or None if they need no calibration."""
        return None


class Strategy(BaseEstimator, ABC):
    """The base of the strategies. Two are equal if their kinds and parameters are."""

    @abstractmethod
    def prepare(self, training: TrainingSet, kind: type[Alphabet], size: Size) -> Grower:
        """Fit the terminals, and whatever else all classes share."""

    def usual_terminals(self, survey: Survey) -> type[Alphabet]:
        """Return the kind of terminal with which this strategy best tells classes apart."""
        is_two_tone = survey.values is not None and len(survey.values) == 2
        return KINDS["categorical" if is_two_tone else "gaussian"]

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and other.get_params(False) == self.get_params(False)

    def __hash__(self) -> int:
        return hash(type(self))  # parameters can change


def density_terminals(survey: Survey) -> type[Alphabet]:
    """Return the first true distribution of pixels that suits the images."""
    return next(kind for kind in KINDS.values() if kind.is_density and kind.suits(survey))


def even_grid(shape: tuple[int, ...], cell_size: float = 1) -> Grid:
    """Return the lines that cut an image into cells of about this side."""
    rows, columns = (np.linspace(0, n, max(round(n / cell_size), 1) + 1) for n in shape[:2])
    return rows.round().astype(int), columns.round().astype(int)
