"""The choice of strategy and terminals that "prototypes" and "auto" leave open."""

from ..emissions import KINDS
from ..learning.training_set import TrainingSet
from .alignment import align
from .base import Strategy, even_grid
from .dense import Dense
from .parts import Parts
from .stencil import Stencil

_LONGEST_STENCIL = 64


def choose_strategy(init: str | Strategy, emission: str, training: TrainingSet) -> Strategy:
    """Return the strategy that ``init`` stands for."""
    if isinstance(init, Strategy):
        return init
    if init == "random":
        return Dense()
    is_density = emission == "auto" or KINDS[emission].is_density
    return Stencil() if is_density and _are_stencils(training) else Parts()


def _are_stencils(training: TrainingSet) -> bool:
    """Test whether one shifted figure a class leaves nothing but independent noise."""
    survey, rng = training.survey, training.rng("stencils")
    if not (survey.is_noisy and survey.is_picture and max(survey.shape) <= _LONGEST_STENCIL):
        return False
    alphabet = Stencil().usual_terminals(survey).fitted_to(survey, even_grid(survey.shape))
    figures = [align(sample.some(40, rng), alphabet, rng) for sample in training.samples[:8]]
    return sum(f.unexplained for f in figures) < 0.2 * sum(f.covariance for f in figures)
