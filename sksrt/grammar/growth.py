"""The grammar that EM starts from, grown from the training images."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._images import as_float
from .._parallel import chunk_slices, parallel_map
from .alphabets import normalize
from .counts import Counts
from .distortion import distort
from .em import Fit
from .model import Grammar
from .parts import grow_parts
from .plan import make_plan
from .recipe import Recipe
from .sample import Rows, Sample
from .stencil import fit_stencil, stencil_grammar
from .structure import Structure

_DENSE_STATES = 8
_PIECE = 64  # images that are distorted and described at a time


def grow(
    recipe: Recipe,
    sample: Sample,
    n_states: int | str,
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> Fit:
    """Return a starting grammar and its prior."""
    size = None if n_states == "auto" else int(n_states)
    if recipe.method == "dense":
        return _random_dense(recipe, sample, size or _DENSE_STATES, rng)
    if recipe.method == "stencil":
        stencil = fit_stencil(sample, recipe.alphabet, rng)
        return stencil_grammar(stencil, recipe.alphabet, sample.images.shape[1:3], size)
    return _parts(recipe, sample, size or recipe.n_states, rng, n_jobs)


def _parts(
    recipe: Recipe, sample: Sample, n_states: int, rng: np.random.Generator, n_jobs: int | None
) -> Fit:
    """Grow from the images and distorted copies. The copies' counts become the prior."""
    some = sample.some(recipe.n_examples * 2 // 3, rng)
    images, shares = as_float(some.images), np.cumsum(normalize(some.weights))
    n_copies = recipe.n_examples - len(images) if recipe.distortion else 0
    pieces = chunk_slices(len(images), _PIECE), chunk_slices(n_copies, _PIECE)
    sources = np.searchsorted(shares, (np.arange(n_copies) + 0.5) / max(n_copies, 1))
    tasks: list[tuple[Any, ...]] = [(recipe, images[rows], None) for rows in pieces[0]]
    for rows, own_rng in zip(pieces[1], rng.spawn(len(pieces[1])), strict=True):
        tasks.append((recipe, Rows(images, sources[rows]), own_rng))
    cells = np.concatenate(list(parallel_map(_describe, tasks, n_jobs)))
    # Weights that stand for repeats leave a copy worth one image; fractions scale it down too.
    return grow_parts(
        cells, len(images), min(sample.weights.mean(), 1), recipe, n_states, rng, n_jobs
    )


def _describe(recipe: Recipe, images: Any, rng: np.random.Generator | None) -> np.ndarray:
    """Return the statistics of the images' cells, after distorting them if given ``rng``."""
    pixels = as_float(images)
    if rng is not None:
        pixels = distort(pixels, recipe.distortion, recipe.background, recipe.is_noisy, rng)
        pixels = recipe.alphabet.nearest(pixels)
    return recipe.alphabet.cell_statistics(pixels, recipe.grid).astype(np.float32)


def _random_dense(recipe: Recipe, sample: Sample, n_states: int, rng: np.random.Generator) -> Fit:
    """Return the paper's grammar, with random rules and emissions near random pixels."""
    structure = Structure.dense(n_states)
    make_plan(structure, sample.images.shape[1:3])  # refuses a huge grammar before it is drawn
    rules = rng.dirichlet(np.ones(2 * n_states**2), n_states).reshape(n_states, 2, n_states, -1)
    images = as_float(sample.some(n_states, rng).images)
    pixels = rng.choice(images.reshape(-1, images.shape[-1]), n_states)
    statistics = recipe.alphabet.statistics(pixels[:, None, None])[:, 0, 0]
    emissions = recipe.alphabet.estimate(
        statistics * rng.exponential(size=(n_states, 1)) + recipe.overall
    )
    root, stop = normalize(np.ones(n_states)), np.full(n_states, 0.5)
    grammar = Grammar(structure, recipe.alphabet, root, rules / 2, stop, emissions)
    # For values that a class never showed.
    smoothing = np.tile(0.01 * recipe.overall, (n_states, 1))
    return Fit(grammar, replace(Counts.zeros_for(grammar), terminals=smoothing))
