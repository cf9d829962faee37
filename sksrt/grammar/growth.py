"""The grammar that EM starts from, grown from the training images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._images import as_float
from .alphabets import Alphabet, normalize
from .counts import Counts
from .distortion import distort
from .edges import Edges
from .em import Fit, run_em
from .model import Grammar, total_counts
from .parts import grow_parts
from .sample import Sample
from .stencil import Stencil, fit_stencil, stencil_grammar, unexplained_structure
from .storage import stored_as
from .structure import Grid, Structure
from .survey import Survey

P = dict(
    M=800, MD=4000, st=1.0, stD=0.5, J=48, JD=32, step=2, cells=14, refine=10, cw=1.0, decay=0.15
)
MOST_PIXELS = 512 * 512
_MOST_CELLS = 64  # along each side, for terminals that describe pixels
_GROWTH_VALUES = 2**24  # bounds the memory of the images and statistics that growth holds
_NOISY = 0.1
_STENCIL_IMAGES, _STENCIL_SIDE = 200, 64
_DENSE_STATES = 8


@stored_as("recipe")
@dataclass(frozen=True)
class Recipe:
    """How to grow grammars that can be compared with each other.

    Attributes
    ----------
    method : {"parts", "stencil", "dense"}
        The kind of grammar.
    overall : ndarray
        The emission of all training pixels together, which others are smoothed towards.
    for_classes : bool
        Whether the grammars will only be compared, rather than used as densities.
    warps : bool
        Whether distorted copies of the images are plausible images.
    is_noisy : bool
        Whether interpolation would visibly smooth the images.
    background : float
        The value beyond the border, or NaN to repeat the border.
    """

    method: str
    alphabet: Alphabet
    grid: Grid
    overall: np.ndarray
    for_classes: bool
    warps: bool
    is_noisy: bool
    background: float

    def copies(self, images: np.ndarray, n_copies: int, rng: np.random.Generator) -> np.ndarray:
        """Return distorted copies of float images, taking the images in turn."""
        if not self.warps or n_copies <= 0:
            return images[:0]
        strength = (P["st"] if self.for_classes else P["stD"]) * (10 / max(len(images), 10)) ** P[
            "decay"
        ]
        sources = images[np.arange(n_copies) % len(images)]
        warped = distort(sources, strength, self.background, not self.is_noisy, rng)
        return self.alphabet.nearest(warped)


def choose_recipe(
    survey: Survey,
    samples: Sequence[Sample],
    init: str,
    emission: str,
    for_classes: bool,
    rng: np.random.Generator,
) -> Recipe:
    """Pick the kind of grammar, its terminals and its grid from the training images."""
    shape, is_noisy, is_picture = survey.probe.shape[1:3], survey.noise > _NOISY, survey.is_picture
    method = "dense" if init == "random" else "parts"
    if method == "parts" and is_noisy and is_picture and emission != "edges":
        method = "stencil" if _are_stencils(survey, samples, emission, rng) else method
    if emission == "auto" and for_classes and method == "parts" and is_picture:
        emission = "edges"
    elif emission == "auto" and for_classes and (survey.values is None or len(survey.values) > 2):
        emission = "auto" if method == "dense" else "gaussian"
    step = 1.0
    if method == "parts":
        step = max(max(shape) / _MOST_CELLS, 1) if min(shape) > 1 else 1
        if emission == "edges":
            step = max(np.sqrt(np.prod(shape)) / P["cells"], min(P["step"], min(shape) / 8), 1)
    rows, columns = (
        np.linspace(0, n, max(round(n / step), 1) + 1).round().astype(int) for n in shape
    )
    alphabet = survey.alphabet(emission, np.prod(shape) / ((len(rows) - 1) * (len(columns) - 1)))
    whole = np.array([0, shape[0]]), np.array([0, shape[1]])
    totals = sum(alphabet.cell_statistics(image[None], whole)[0, 0, 0] for image in survey.probe)
    overall = alphabet.estimate(totals + alphabet.estimate(0 * totals))
    background = survey.background
    return Recipe(
        method, alphabet, (rows, columns), overall, for_classes, is_picture, is_noisy, background
    )


def _stencil_of(
    sample: Sample, alphabet: Alphabet, rng: np.random.Generator, most: int = _STENCIL_IMAGES
) -> tuple[np.ndarray, Stencil]:
    some = sample.some(most, rng)
    statistics = alphabet.statistics(as_float(some.images))
    return statistics, fit_stencil(statistics, some.weights, alphabet, rng)


def _are_stencils(
    survey: Survey, samples: Sequence[Sample], emission: str, rng: np.random.Generator
) -> bool:
    """Test whether one shifted figure a class leaves nothing but independent noise."""
    if max(survey.probe.shape[1:3]) > _STENCIL_SIDE:
        return False
    is_binary = survey.values is not None and len(survey.values) == 2
    alphabet = survey.alphabet("categorical" if is_binary else "gaussian")
    trials = [_stencil_of(sample, alphabet, rng, 40) for sample in samples[:4]]
    left, before = np.sum([unexplained_structure(*trial, alphabet) for trial in trials], 0)
    return bool(left < 0.3 * before)


def grow(
    recipe: Recipe,
    sample: Sample,
    n_states: int | str,
    rng: np.random.Generator,
    effort: float = 1,
    n_jobs: int | None = None,
) -> Fit:
    """Return a starting grammar and its prior. ``effort`` scales the number of distorted copies."""
    size = None if n_states == "auto" else int(n_states)
    if recipe.method == "dense":
        return _random_dense(recipe, sample, size or _DENSE_STATES, rng)
    if recipe.method == "stencil":
        stencil = _stencil_of(sample, recipe.alphabet, rng)[1]
        return stencil_grammar(stencil, recipe.alphabet, sample.images.shape[1:3], size)

    alphabet, grid, shape = recipe.alphabet, recipe.grid, sample.images.shape[1:]
    values = max(np.prod(shape), len(grid[0]) * len(grid[1]) * len(recipe.overall))
    wanted = round(effort * (P["M"] if recipe.for_classes else P["MD"]))
    wanted = max(min(wanted, int(_GROWTH_VALUES // values)), 2)
    images = as_float(sample.some(wanted, rng).images)
    copies = recipe.copies(images, max(wanted - len(images), wanted // 2), rng)
    both = np.concatenate([images, copies])
    cells = np.concatenate(
        [alphabet.cell_statistics(both[k : k + 32], grid) for k in range(0, len(both), 32)]
    )
    size = size or (P["J"] if recipe.for_classes else P["JD"])
    start, from_copies = grow_parts(cells, len(images), grid, alphabet, recipe.overall, size, rng)
    if len(copies) and not isinstance(alphabet, Edges):
        # A density gains from soft assignments of the copies, where a classifier does not.
        settings = {"normalized": True, "max_iter": P["refine"], "tol": 1e-4, "n_jobs": n_jobs}
        start = run_em(start, both, np.ones(len(both)), **settings)
        chunks = start.grammar.chunks(copies, np.ones(len(copies)))
        from_copies = replace(total_counts(start.grammar, chunks, shape, n_jobs), log_likelihood=0)
    return Fit(
        start.grammar, (start.prior + from_copies * (P["cw"] * sample.weights.mean())).compact()
    )


def _random_dense(recipe: Recipe, sample: Sample, n_states: int, rng: np.random.Generator) -> Fit:
    """Return the paper's grammar, with random rules and emissions near random pixels."""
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
    grammar = Grammar(Structure.dense(n_states), recipe.alphabet, root, rules / 2, stop, emissions)
    smoothing = np.tile(
        0.01 * recipe.overall, (n_states, 1)
    )  # for values that a class never showed
    return Fit(grammar, replace(Counts.zeros_for(grammar), terminals=smoothing))
