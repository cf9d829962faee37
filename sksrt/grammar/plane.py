"""One structure over one kind of terminal, with its probabilities."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._images import as_float
from ..chart import Charts, Probabilities
from ..emissions import Alphabet
from ..structure import Counts, Structure


@dataclass(frozen=True, eq=False, repr=False)
class Plane:
    """The parameters that inference works on. :class:`sksrt.Grammar` documents them."""

    structure: Structure
    alphabet: Alphabet
    root: np.ndarray
    rules: np.ndarray
    stop: np.ndarray
    emissions: np.ndarray
    state_names: tuple[str, ...] | None = None
    fixed: tuple[str, ...] = ()

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.root)

    @property
    def terminals(self) -> np.ndarray:
        """``P(state -> symbol)``, as :meth:`from_probabilities` takes it."""
        return self.stop[:, None] * self.emissions[self.structure.emission_of]

    @cached_property
    def charts(self) -> Charts:
        """The recursion, made ready for this grammar."""
        slopes = self.alphabet.slopes(self.emissions)
        return Charts(Probabilities(self.structure, self.root, self.rules, self.stop, slopes))


def no_counts(plane: Plane) -> Counts:
    """Return the counts of no images."""
    return Counts(
        root=np.zeros_like(plane.root),
        rules=np.zeros_like(plane.rules),
        stop=np.zeros_like(plane.stop),
        terminals=np.zeros_like(plane.emissions),
    )


def read(plane: Plane, images: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a chunk's pixels, and their statistics summed over the grid's cells."""
    pixels, alphabet = as_float(images), plane.alphabet
    if pixels.shape[-1] != alphabet.n_channels:
        raise ValueError(
            f"The images have {pixels.shape[-1]} channels, but the grammar's terminals have "
            f"{alphabet.n_channels}."
        )
    return pixels, alphabet.cell_statistics(pixels, plane.structure.lines(pixels.shape[1:]))
