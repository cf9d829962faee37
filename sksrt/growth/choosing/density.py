"""A density's strategy and terminals, chosen by the likelihood of held-out training images."""

from typing import Any

from ..._images import as_float
from ...emissions import KINDS
from ...grammar import Grammar
from ...grammar.inference import log_likelihoods
from ...learning.training_set import TrainingSet
from ..base import Size, density_terminals
from ..dense import Dense
from ..given import GivenGrower
from ..grower import Grower
from ..mosaic import Mosaic
from ..parts import Parts
from ..stencil import Stencil, may_be_stencils

_MOST_HELD_OUT = 100


def choose_for_density(
    init: Any, emission: str, training: TrainingSet, size: Size, n_jobs: int | None
) -> Grower:
    """Resolve ``init`` and ``emission``. "prototypes" takes what makes held-out images likelier."""
    if isinstance(init, Grammar):
        return GivenGrower(init)
    kind = KINDS.get(emission) or density_terminals(training.survey)
    if init != "prototypes":
        strategy = Dense() if init == "random" else init
        if strategy.finds_figures:
            raise ValueError(
                "A grammar with a hidden box or angle is no density. Keep it in place."
            )
        return strategy.prepare(training, kind, size)
    usual = Mosaic() if Mosaic.suits(training.survey, kind) else Parts()
    parts, (sample,) = usual.prepare(training, kind, size), training.samples
    if len(sample) < 3 or not may_be_stencils(training):
        return parts
    sample = sample.some(len(sample), training.rng("held out"))
    n_held = min(len(sample) // 3, _MOST_HELD_OUT)

    def likelihood(grower: Grower) -> float:
        grown = grower.for_rehearsal().grow(sample[n_held:], training.rng("rehearsal"), n_jobs)
        return log_likelihoods(
            [grown.grammar], as_float(sample.images[:n_held]), True, n_jobs
        ).sum()

    return max(parts, Stencil().prepare(training, kind, size), key=likelihood)
