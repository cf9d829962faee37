"""Expected counts, which add up over images."""

from dataclasses import dataclass, replace

import numpy as np

from .._state import saved_as


@saved_as("counts")
@dataclass(frozen=True, eq=False)
class Counts:
    """How often a grammar's parameters are expected to be used in parses of some images.

    Attributes
    ----------
    root : ndarray of shape (n_states,)
        Uses of each state as the root.
    rules : ndarray
        Uses of each binary rule, shaped like the grammar's ``rules``.
    stop : ndarray of shape (n_states,)
        Uses of each state as a leaf.
    terminals : ndarray
        The statistics of the observed pixels under each emission, shaped like the grammar's
        ``emissions``. For symbols, this is how often each was emitted.
    log_likelihood : float
        The images' summed ``log P(u)``, not normalised.
    """

    root: np.ndarray
    rules: np.ndarray
    stop: np.ndarray
    terminals: np.ndarray
    log_likelihood: float = 0.0

    def compact(self) -> "Counts":
        """Return the counts with the rules, which are most of them, in single precision."""
        return replace(self, rules=self.rules.astype(np.float32))

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def __mul__(self, factor: float) -> "Counts":
        return Counts(**{name: value * factor for name, value in vars(self).items()})
