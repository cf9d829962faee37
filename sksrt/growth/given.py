"""A grammar that the user gives, which every class starts from."""

from dataclasses import dataclass

import numpy as np

from .._state import saved_as
from ..emissions import Alphabet
from ..grammar import Grammar
from ..grammar.plane import no_counts
from ..learning.em import Fit
from ..learning.sample import Sample
from .grower import Grower


@saved_as("given grower")
@dataclass(frozen=True)
class GivenGrower(Grower):
    """Starts from ``init``, with no prior."""

    init: Grammar

    @property
    def alphabet(self) -> Alphabet:  # type: ignore[override]
        """The given grammar's terminals."""
        return self.init.alphabet

    def grow(self, sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> Fit:
        """Return the grammar as it is."""
        return Fit(self.init, no_counts(self.init))
