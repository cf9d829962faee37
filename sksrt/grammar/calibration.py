"""The temperature that turns class grammars' log likelihoods into honest probabilities."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from .._images import as_float
from .._parallel import parallel_map
from .growth import grow
from .inference import log_likelihoods
from .model import Grammar
from .recipe import Recipe
from .sample import Sample

_MOST_HELD_OUT = 400
_EFFORT = 0.3  # the quick grammars' share of the distorted copies
_SHARPENING = 0.85  # the final grammars are better than the quick ones


def fit_temperature(
    recipe: Recipe | None,
    samples: Sequence[Sample],
    n_states: int | str,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> float:
    """Grow quick grammars without some images, and minimise the log loss on those."""
    if recipe is None or recipe.method != "parts" or len(samples) < 2:
        return 1.0
    recipe = replace(recipe, n_examples=round(recipe.n_examples * _EFFORT))
    share = max(_MOST_HELD_OUT // len(samples), 1)
    tasks = [
        (recipe, s, n_states, share, r)
        for s, r in zip(samples, rng.spawn(len(samples)), strict=True)
    ]
    grammars, held_out = zip(*parallel_map(_hold_out, tasks, n_jobs), strict=True)
    labels = np.repeat(np.arange(len(samples)), [len(images) for images in held_out])
    scores = log_likelihoods(grammars, np.concatenate(held_out), True, n_jobs)
    # As in Platt's method, a clean sweep of few images is not taken for certainty.
    doubt = 0.5 / (min(sum(map(len, samples)) / 3, len(labels)) + 2)
    targets = np.eye(len(samples))[labels] * (1 - doubt)
    rivals = np.where(targets > 0, -np.inf, scores).argmax(1)
    targets[np.arange(len(labels)), rivals] = doubt

    def loss(log_temperature: float) -> float:
        return -np.sum(targets * log_softmax(scores / np.exp(log_temperature), 1))

    return _SHARPENING * float(np.exp(minimize_scalar(loss, bounds=(0, 12), method="bounded").x))


def _hold_out(
    recipe: Recipe, sample: Sample, n_states: int | str, share: int, rng: np.random.Generator
) -> tuple[Grammar, np.ndarray]:
    sample, n_held = sample.some(len(sample), rng), min(-(-len(sample) // 3), share)
    # A lone image has to serve on both sides.
    grammar = grow(recipe, sample[n_held:] or sample, n_states, rng, n_jobs=1).grammar
    return grammar, as_float(sample.images[:n_held])
