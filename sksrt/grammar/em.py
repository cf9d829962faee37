"""Expectation-maximisation, for the paper's ``P(u)`` and for ``P(u) / Z(shape)``.

A prior is a set of pseudo-counts of rules and terminals. The objective includes its log density,
measured from its peak.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import xlogy

from .._parallel import sent_once
from .counts import Counts
from .inference import chunks_for, finite_log_partition, total_counts
from .maximization import maximize
from .model import Grammar
from .storage import stored_as

_STEP_DECAY = 0.8


@stored_as("fit")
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


def run_em(
    start: Fit,
    images: Any,
    weights: np.ndarray,
    *,
    normalized: bool,
    max_iter: int,
    tol: float,
    n_jobs: int | None = None,
    on_step: Callable[[], bool] | None = None,
) -> Fit:
    """Improve a grammar until a step gains less than ``tol`` a pixel, or ``on_step`` says stop."""
    grammar, prior, shape = start.grammar, start.prior, images.shape[1:3]
    pixels, chunk_weights = zip(*chunks_for(grammar, images, weights), strict=True)
    chunks, total = list(zip(sent_once(pixels, n_jobs), chunk_weights, strict=True)), weights.sum()
    peak = _peak_log_prior(grammar, prior)

    def expect(grammar: Grammar) -> tuple[Counts, float, float]:
        counts = total_counts(grammar, chunks, shape, n_jobs)
        offset = finite_log_partition(grammar, shape) if normalized else 0
        likelihood = counts.log_likelihood / total - offset
        return counts, likelihood, likelihood + (_log_prior(grammar, prior) - peak) / total

    counts, likelihood, bound = expect(grammar)
    bounds: list[float] = []
    converged = stopped = False
    while len(bounds) < max_iter and not (converged or stopped):
        before, grammar = bound, maximize(grammar, counts + prior, shape if normalized else None)
        counts, likelihood, bound = expect(grammar)
        if bound < before - 1e-7 * (1 + abs(before) + abs(peak) / total):
            raise FloatingPointError(f"EM's objective fell from {before} to {bound}.")
        bounds.append(float(bound))
        converged = bool(abs(bound - before) < tol * np.prod(shape))
        stopped = bool(on_step and on_step())
    return Fit(grammar, prior, tuple(bounds), converged, float(likelihood), counts.compact())


def stepwise_em(
    fit: Fit, images: Any, weights: np.ndarray, normalized: bool, n_jobs: int | None
) -> Fit:
    """Blend a new batch's counts into the earlier ones, and take one M-step."""
    assert fit.counts is not None
    grammar, shape = fit.grammar, images.shape[1:3]
    batch = total_counts(grammar, chunks_for(grammar, images, weights), shape, n_jobs)
    old, new = float(fit.counts.root.sum()), weights.sum()
    # More than the batch's share, since earlier counts were taken under worse grammars.
    rate = (new / (old + new)) ** _STEP_DECAY
    counts = (fit.counts * ((1 - rate) / old) + batch * (rate / new)) * (old + new)
    grammar = maximize(grammar, counts + fit.prior, shape if normalized else None)
    return replace(fit, grammar=grammar, counts=counts.compact())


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
