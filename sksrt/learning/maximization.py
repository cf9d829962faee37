"""The M-step: in closed form where ``Z(shape)`` is constant or ignored, and otherwise a search."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from ..emissions.base import LEAST_PROBABILITY, normalize
from ..grammar import Grammar
from ..grammar.productions import fixed_masks
from ..structure import Counts

_SEARCH_STEPS = 15


def maximize(grammar: Grammar, counts: Counts, shape: tuple[int, ...] | None) -> Grammar:
    """Take the M-step, for the model normalised over ``shape`` if one is given."""
    choices = _Choices(grammar)
    observed = choices.gather(counts, grammar)
    if shape is None or grammar.structure.has_one_geometry:
        return choices.apply(choices.share_out(observed), counts)
    return choices.apply(_search(choices, observed / counts.root.sum(), shape), counts)


class _Choices:
    """A grammar's roots, rules and stops as one vector, in groups that each share a budget."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar, states = grammar, np.arange(grammar.n_states)
        fixed_rules, self.fixed_emissions = fixed_masks(grammar)
        # A stop has a fixed part where terminal productions are fixed. The rest is the choice.
        self.fixed_stop = np.zeros(grammar.n_states)
        if grammar.fixed:
            self.fixed_stop = np.sum(grammar.terminals * self.fixed_emissions, 1)
        free_stop = grammar.stop - self.fixed_stop
        free_stop[free_stop < 1e-12 * grammar.stop] = 0
        self.values = np.concatenate([grammar.root, grammar.rules.ravel(), free_stop])
        self.bounds = [grammar.n_states, grammar.n_states + grammar.rules.size]
        groups = [np.zeros_like(states), grammar.structure.rule_parents + 1, states + 1]
        self.free = self.values > 0
        self.free[slice(*self.bounds)] &= ~fixed_rules
        self.group = np.concatenate(groups)[self.free]
        self.budget = self.group_sum(self.values[self.free])

    def group_sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.group, values)[self.group]

    def gather(self, counts: Counts, grammar: Grammar) -> np.ndarray:
        """Return the free choices' counts, which were taken under ``grammar``."""
        stop = counts.stop
        if grammar.fixed:
            # Unobserved pixels divide as the emission does.
            unobserved = np.maximum(stop - counts.terminals.sum(1), 0)
            terminals = counts.terminals + unobserved[:, None] * grammar.emissions
            stop = stop * np.sum(normalize(terminals) * ~self.fixed_emissions, 1)
        return np.concatenate([counts.root, counts.rules.ravel(), stop])[self.free]

    def share_out(self, counts: np.ndarray) -> np.ndarray:
        """Divide each group's budget by its counts. A group that was never used stays as it is."""
        counts = np.where(self.group_sum(counts) > 0, counts, self.values[self.free])
        return np.maximum(self.budget * counts / self.group_sum(counts), LEAST_PROBABILITY)

    def apply(self, probabilities: np.ndarray, counts: Counts | None = None) -> Grammar:
        """Return the grammar with these free choices, and emissions estimated from ``counts``."""
        grammar, values = self.grammar, self.values.copy()
        values[self.free] = probabilities
        root, rules, free_stop = np.split(values, self.bounds)
        stop, emissions = free_stop + self.fixed_stop, grammar.emissions
        if counts is not None:
            emissions = grammar.alphabet.maximize(counts.terminals, emissions)
        if grammar.fixed:
            terminals = normalize(emissions * ~self.fixed_emissions) * free_stop[:, None]
            emissions = normalize(np.where(self.fixed_emissions, grammar.terminals, terminals))
        rules = rules.reshape(grammar.rules.shape)
        return replace(grammar, root=root, rules=rules, stop=stop, emissions=emissions)


def _search(choices: _Choices, observed: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Raise ``Σ count log θ - log Z(θ)``, whose gradient is observed less expected counts."""
    start = np.log(choices.values[choices.free])
    step = (observed + 1e-3) ** -0.5  # evens out the curvature

    def probabilities_at(point: np.ndarray) -> np.ndarray:
        return choices.share_out(np.exp(np.clip(start + step * point, -300, 300)))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = probabilities_at(point)
        grammar = choices.apply(probabilities)
        chart = grammar.charts.for_shape(shape, blank=True)
        expected = chart.count(chart.blank_cells(), np.ones(1))
        excess = choices.gather(expected, grammar) - observed
        gradient = excess - probabilities / choices.budget * choices.group_sum(excess)
        return expected.log_likelihood - observed @ np.log(probabilities), gradient * step

    origin = np.zeros(len(start))
    found = minimize(loss, origin, jac=True, method="L-BFGS-B", options={"maxiter": _SEARCH_STEPS})
    return probabilities_at(found.x if found.fun <= loss(origin)[0] else origin)
