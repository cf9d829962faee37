"""A strategy once it has been fitted to what all classes share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from ..emissions import Alphabet
from ..learning.em import Fit
from ..learning.sample import Sample


class Grower(ABC):
    """A strategy made ready for one training set. All classes share it, so none has an advantage.

    Attributes
    ----------
    init : Strategy or Grammar
        What grows the same grammars again, with every "auto" resolved.
    alphabet : Alphabet
        The terminals.
    """

    is_calibrated: ClassVar[bool] = True  # whether its likelihoods can be taken at their word

    init: Any
    alphabet: Alphabet

    @abstractmethod
    def grow(self, sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> Fit:
        """Return the grammar that EM starts from, and its prior."""

    @property
    def promise(self) -> float:
        """How much more weight its grammars deserve than their quick rehearsal earns."""
        return 1.0

    def for_rehearsal(self) -> "Grower":
        """Return a quicker grower whose scores are alike."""
        return self
