"""What a way of growing provides: a public ``Strategy``, which prepares a ``Grower``."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from ..emissions import KINDS, Alphabet, Survey
from ..learning.training_set import TrainingSet
from ..structure import Grid
from .grower import Grower
from .rehearsal import GrownRehearsal, Rehearsal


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


class Candidate(NamedTuple):
    """A strategy and terminals that a classifier may take.

    ``belief`` is the pair's share of the blend when there is no evidence.
    """

    strategy: "Strategy"
    kind: type[Alphabet]
    belief: float = 0.0


class Strategy(BaseEstimator, ABC):
    """The base of the strategies. Two are equal if their kinds and parameters are."""

    @abstractmethod
    def prepare(self, training: TrainingSet, kind: type[Alphabet], size: Size) -> Grower:
        """Fit the terminals, and whatever else all classes share."""

    @property
    def finds_figures(self) -> bool:
        """Whether the grammar sums over a figure's box or angle."""
        return False

    @property
    def pose_price(self) -> float:
        """The share of a plainer pose's held-out loss that this one must save."""
        return 0.0

    def poses(self, training: TrainingSet) -> list["Strategy"]:
        """Return this strategy for each way in which the figures might lie, the plainest first."""
        return [self]

    def candidates(self, survey: Survey) -> list[Candidate]:
        """Return the ways in which this strategy might tell the classes apart, the usual first."""
        return [Candidate(self, pixel_terminals(survey), belief=1)]

    def rehearse(self, training: TrainingSet, kind: type[Alphabet], size: Size) -> Rehearsal:
        """Return the means to score held-out images, and then to grow."""
        if kind.shares_covariance:
            raise ValueError(
                f'emission="{kind.name}" describes cells rather than pixels. Use it with '
                "init=Parts() or init=Texture()."
            )
        return GrownRehearsal(self.prepare(training, kind, size), training)

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and other.get_params(False) == self.get_params(False)

    def __hash__(self) -> int:
        return hash(type(self))  # parameters can change


def density_terminals(survey: Survey) -> type[Alphabet]:
    """Return the first true distribution of pixels that suits the images."""
    return next(kind for kind in KINDS.values() if kind.is_density and kind.suits(survey))


def pixel_terminals(survey: Survey) -> type[Alphabet]:
    """Return the plainest terminals for single pixels: two symbols, or real values."""
    is_two_tone = survey.values is not None and len(survey.values) == 2
    return KINDS["categorical" if is_two_tone else "gaussian"]


def even_grid(shape: tuple[int, ...], cell_size: float = 1) -> Grid:
    """Return the lines that cut an image into cells of about this side."""
    rows, columns = (np.linspace(0, n, max(round(n / cell_size), 1) + 1) for n in shape[:2])
    return rows.round().astype(int), columns.round().astype(int)
