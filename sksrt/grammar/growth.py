"""The grammar that EM starts from, grown from the training images."""

from dataclasses import replace
from itertools import chain

import numpy as np

from .._images import as_float
from .._parallel import chunk_slices
from .alphabets import normalize
from .counts import Counts
from .distortion import distort
from .edges import Edges
from .em import Fit, run_em
from .inference import chunks_for, total_counts
from .model import Grammar
from .parts import grow_parts
from .plan import make_plan
from .recipe import Recipe
from .sample import Sample
from .stencil import fit_stencil, stencil_grammar
from .structure import Structure

P = dict(refine=3)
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
    alphabet, grid, shape = recipe.alphabet, recipe.grid, sample.images.shape[1:]
    images = as_float(sample.some(recipe.n_examples, rng).images)
    n_copies = (
        max(recipe.n_examples - len(images), recipe.n_examples // 2) if recipe.distortion else 0
    )
    pieces = [images[rows] for rows in chunk_slices(len(images), _PIECE)]
    sources = np.arange(n_copies) % len(images)
    copies = (
        alphabet.nearest(
            distort(
                images[sources[k : k + _PIECE]],
                recipe.distortion,
                recipe.background,
                recipe.is_noisy,
                rng,
            )
        )
        for k in range(0, n_copies, _PIECE)
    )
    # A density gains from soft assignments of the copies, where a classifier does not.
    refine = n_copies > 0 and not isinstance(alphabet, Edges)
    if refine:
        pieces += copies
    cells = np.concatenate(
        [alphabet.cell_statistics(piece, grid) for piece in chain(pieces, copies)]
    )
    start, from_copies = grow_parts(cells, len(images), recipe, n_states, rng, n_jobs)
    if refine:
        both, weights = np.concatenate(pieces), np.ones(len(cells))
        start = run_em(
            start, both, weights, normalized=True, max_iter=P["refine"], tol=0, n_jobs=n_jobs
        )
        chunks = chunks_for(start.grammar, both[len(images) :], weights[len(images) :])
        from_copies = replace(total_counts(start.grammar, chunks, shape, n_jobs), log_likelihood=0)
    # Weights that stand for repeats leave a copy worth one image; fractions scale it down too.
    return Fit(start.grammar, (start.prior + from_copies * min(sample.weights.mean(), 1)).compact())


def _random_dense(recipe: Recipe, sample: Sample, n_states: int, rng: np.random.Generator) -> Fit:
    """Return the paper's grammar, with random rules and emissions near random pixels."""
    structure = Structure.dense(n_states)
    make_plan(structure, sample.images.shape[1:3])  # refuses a huge grammar before it is drawn
    rules = rng.dirichlet(np.ones(2 * n_states**2), n_states).reshape(
        n_states, 2, n_states, n_states
    )
    images = as_float(sample.some(n_states, rng).images)
    pixels = rng.choice(images.reshape(-1, images.shape[-1]), n_states)
    statistics = recipe.alphabet.statistics(pixels[:, None, None])[:, 0, 0]
    emissions = recipe.alphabet.estimate(
        statistics * rng.exponential(size=(n_states, 1)) + recipe.overall
    )
    root, stop = normalize(np.ones(n_states)), np.full(n_states, 0.5)
    grammar = Grammar(structure, recipe.alphabet, root, rules / 2, stop, emissions)
    smoothing = np.tile(
        0.01 * recipe.overall, (n_states, 1)
    )  # for values that a class never showed
    return Fit(grammar, replace(Counts.zeros_for(grammar), terminals=smoothing))
