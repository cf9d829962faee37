"""Expectation-maximisation, for the paper's ``P(u)`` and for ``P(u) / Z(shape)``.

A prior is a set of pseudo-counts of rules and terminals. The objective includes its log density,
measured from its peak.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import xlogy

from .._parallel import sent_once
from .._state import saved_as
from ..grammar import Grammar
from ..grammar.inference import chunks_for, finite_log_partition, total_counts
from ..grammar.plane import own_shape, read, take_in
from ..structure import Counts
from .maximization import maximize
from .sample import Sample

_STEP_DECAY = 0.8
_MOST_READ_ONCE = 1000  # images whose costly statistics are kept from step to step


@saved_as("fit")
@dataclass(frozen=True)
class Fit:
    """A grammar with what EM needs to go on from it, and how EM went.

    ``lower_bounds`` and ``log_likelihood`` are means over the images. ``counts`` are those of all
    the images so far.
    """

    grammar: Grammar
    prior: Counts
    lower_bounds: tuple[float, ...] = ()
    converged: bool = False
    log_likelihood: float = -np.inf
    counts: Counts | None = None


def never() -> bool:
    """Let EM run until it converges."""
    return False


@dataclass(frozen=True)
class _Step:
    """The counts under one grammar, with the earlier ones blended in, and the M-step from them."""

    grammar: Grammar
    counts: Counts
    improved: Callable[[], Grammar]


@dataclass(frozen=True)
class EM:
    """The settings of EM. ``should_stop`` is called after each step of :meth:`converge`."""

    normalized: bool
    max_iter: int
    tol: float
    n_jobs: int | None = None
    should_stop: Callable[[], bool] = never

    def converge(self, start: Fit, sample: Sample) -> Fit:
        """Improve a grammar until a step gains less than ``tol`` a pixel."""
        shape, total = sample.images.shape[1:3], sample.weights.sum()
        peak, bounds = _peak_log_prior(start.grammar, start.prior), list[float]()
        grammar, own = start.grammar, own_shape(start.grammar, start.grammar, shape)
        grid, n_statistics = grammar.structure.lines(own), grammar.emissions.shape[1]
        n_observations = grammar.alphabet.n_observations(own, grid, n_statistics)
        offset = 0.0
        for step in self._steps(start, sample, lambda counts: counts):
            if self.normalized and not (bounds and grammar.structure.has_one_geometry):
                offset = finite_log_partition(step.grammar, shape)
            likelihood = float(step.counts.log_likelihood / total - offset)
            bounds.append(likelihood + float(_log_prior(step.grammar, start.prior) - peak) / total)
            has_stepped = len(bounds) > 1
            gain = bounds[-1] - bounds[-2] if has_stepped else np.inf
            if gain < -1e-7 * (1 + abs(bounds[-1]) + abs(peak) / total):
                raise FloatingPointError(f"EM's objective fell from {bounds[-2]} to {bounds[-1]}.")
            converged = bool(abs(gain) < self.tol * n_observations)
            if (has_stepped and self.should_stop()) or converged or len(bounds) > self.max_iter:
                break
        grammar, counts = replace(step.grammar), step.counts.compact()  # without the cached charts
        return Fit(grammar, start.prior, tuple(bounds[1:]), converged, likelihood, counts)

    def absorb(self, fit: Fit, sample: Sample) -> Fit:
        """Blend a new batch's counts into the earlier ones, and take one step: stepwise EM."""
        earlier = fit.counts
        assert earlier is not None
        old, new = float(earlier.root.sum()), sample.weights.sum()
        # More than the batch's share, since earlier counts were taken under worse grammars.
        rate = (new / (old + new)) ** _STEP_DECAY

        def blend(batch: Counts) -> Counts:
            return (earlier * ((1 - rate) / old) + batch * (rate / new)) * (old + new)

        step = next(self._steps(fit, sample, blend))
        return replace(fit, grammar=step.improved(), counts=step.counts.compact())

    def _steps(
        self, start: Fit, sample: Sample, blend: Callable[[Counts], Counts]
    ) -> Iterator[_Step]:
        grammar, shape = start.grammar, sample.images.shape[1:3]
        pixels, weights = zip(*chunks_for(grammar, sample.images, sample.weights), strict=True)
        if not grammar.alphabet.is_density and len(sample) <= _MOST_READ_ONCE:
            pixels = tuple(read(grammar, take_in(grammar, chunk)) for chunk in pixels)
        chunks = list(zip(sent_once(pixels, self.n_jobs), weights, strict=True))
        while True:
            counts = blend(total_counts(grammar, chunks, shape, self.n_jobs))
            improved = partial(
                maximize, grammar, counts + start.prior, shape if self.normalized else None
            )
            yield _Step(grammar, counts, improved)
            grammar = improved()


def _peak_log_prior(grammar: Grammar, prior: Counts) -> float:
    totals = np.bincount(grammar.structure.rule_parents, prior.rules.ravel())
    rules = xlogy(prior.rules, prior.rules, dtype=float).sum() - xlogy(totals, totals).sum()
    return float(rules) + _log_terminal_prior(
        grammar, grammar.alphabet.estimate(prior.terminals), prior
    )


def _log_prior(grammar: Grammar, prior: Counts) -> float:
    rules = np.sum(prior.rules * np.log(np.maximum(grammar.rules, np.finfo(float).tiny)))
    return float(rules) + _log_terminal_prior(grammar, grammar.emissions, prior)


def _log_terminal_prior(grammar: Grammar, emissions: np.ndarray, prior: Counts) -> float:
    return float(
        np.sum(
            prior.terminals * np.where(prior.terminals != 0, grammar.alphabet.slopes(emissions), 0)
        )
    )
