"""The paper's grammar, in which any state can lie anywhere and split into any two."""

from dataclasses import dataclass, replace

import numpy as np

from .._images import as_float
from .._state import saved_as
from ..chart.plan import make_plan
from ..emissions import Alphabet, Survey, normalize
from ..grammar import Grammar
from ..grammar.plane import no_counts
from ..learning.em import Fit
from ..learning.sample import Sample
from ..learning.training_set import TrainingSet
from ..structure import Structure
from .base import Candidate, Size, Strategy, density_terminals, even_grid
from .grower import Grower

_DEFAULT_STATES = 8


@saved_as("Dense")
class Dense(Strategy):
    """The paper's dense grammar, started at random. ``init="random"`` means this.

    It has ``n_states`` states, 8 by default. Its cost grows with the square of the number of
    pixels, and it learns little from a random start.
    """

    def candidates(self, survey: Survey) -> list[Candidate]:
        """Return a true distribution of the pixels, as in the paper."""
        return [Candidate(self, density_terminals(survey), belief=1)]

    def prepare(self, training: TrainingSet, kind: type[Alphabet], size: Size) -> Grower:
        """Fit the terminals to single pixels."""
        survey, n_states = training.survey, size.n_states or _DEFAULT_STATES
        make_plan(Structure.dense(n_states), survey.shape)  # refuses a huge grammar in time
        grid = even_grid(survey.shape)
        alphabet = kind.fitted_to(survey, grid)
        return DenseGrower(Dense(), alphabet, alphabet.overall(survey.probe, grid), n_states)


@saved_as("dense grower")
@dataclass(frozen=True)
class DenseGrower(Grower):
    """Draws dense grammars. ``overall`` is the emission of all training pixels together."""

    init: Dense
    alphabet: Alphabet
    overall: np.ndarray
    n_states: int

    def grow(self, sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> Fit:
        """Return random rules, and emissions near random pixels."""
        n_states, alphabet = self.n_states, self.alphabet
        rules = rng.dirichlet(np.ones(2 * n_states**2), n_states).reshape(n_states, 2, n_states, -1)
        images = as_float(sample.some(n_states, rng).images)
        pixels = rng.choice(images.reshape(-1, images.shape[-1]), n_states)
        statistics = alphabet.statistics(pixels[:, None, None])[:, 0, 0]
        emissions = alphabet.estimate(
            statistics * rng.exponential(size=(n_states, 1)) + self.overall
        )
        root, stop = normalize(np.ones(n_states)), np.full(n_states, 0.5)
        grammar = Grammar(Structure.dense(n_states), alphabet, root, rules / 2, stop, emissions)
        smoothing = np.tile(0.01 * self.overall, (n_states, 1))  # for what a class never showed
        return Fit(grammar, replace(no_counts(grammar), terminals=smoothing))
