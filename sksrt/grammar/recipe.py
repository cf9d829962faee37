"""Which kind of grammar to grow, with which terminals and how large, judged from the data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .alphabets import Alphabet
from .sample import Sample
from .stencil import fit_stencil
from .storage import stored_as
from .structure import Grid
from .survey import Survey

_EDGE_CELLS = 12  # along a side
_NOISY = 0.1  # the share of the variance from which images count as noisy
_LONGEST_STENCIL = 64
_MOST_CELLS = 4096
_GROWTH_VALUES = 2**25  # bounds the memory of the images and statistics that growth holds


@stored_as("recipe")
@dataclass(frozen=True)
class Recipe:
    """How to grow grammars. All classes follow one recipe, so that none has an advantage.

    Attributes
    ----------
    method : {"parts", "stencil", "dense"}
        The kind of grammar.
    overall : ndarray
        The emission of all training pixels together, which others are smoothed towards.
    n_examples, n_states : int
        How many images and copies parts are grown from, and their default size.
    distortion : float
        How strongly copies are distorted, or 0 if the images are not pictures.
    background : float
        The value beyond the border, or NaN to repeat the border.
    """

    method: str
    alphabet: Alphabet
    grid: Grid
    overall: np.ndarray
    n_examples: int
    n_states: int
    distortion: float
    is_noisy: bool
    background: float


def choose_recipe(
    survey: Survey,
    samples: Sequence[Sample],
    init: str,
    emission: str,
    for_classes: bool,
    rng: np.random.Generator,
) -> Recipe:
    """Pick the recipe. Grammars ``for_classes`` are only compared, and need not be densities."""
    shape, is_noisy, is_picture = survey.probe.shape[1:3], survey.noise > _NOISY, survey.is_picture
    plain = "categorical" if survey.values is not None and len(survey.values) == 2 else "gaussian"
    method = "dense" if init == "random" else "parts"
    may_be_stencil = (
        is_noisy and is_picture and emission != "edges" and max(shape) <= _LONGEST_STENCIL
    )
    if method == "parts" and may_be_stencil and _are_stencils(samples, survey.alphabet(plain), rng):
        method = "stencil"
    if emission == "auto" and for_classes and method != "dense":
        emission = "edges" if method == "parts" and is_picture else plain

    cell = 1.0 if method != "parts" else _cell_size(shape, emission == "edges")
    rows, columns = (
        np.linspace(0, n, max(round(n / cell), 1) + 1).round().astype(int) for n in shape
    )
    n_cells = (len(rows) - 1) * (len(columns) - 1)
    alphabet = survey.alphabet(emission, shape[0] * shape[1] / n_cells)
    whole = np.array([0, shape[0]]), np.array([0, shape[1]])
    totals = np.sum(
        [
            alphabet.cell_statistics(part, whole).sum((0, 1, 2))
            for part in np.array_split(survey.probe, -(-len(survey.probe) // 8))
        ],
        0,
    )
    overall = alphabet.estimate(totals + alphabet.estimate(0 * totals))

    n_images = np.mean([len(sample) for sample in samples])
    if for_classes:
        # More is always a little better. These sizes keep a fit quicker than a small network's.
        n_examples = np.clip(330 * n_images**0.45, min(14_400 / np.sqrt(n_cells), 1800), 5500)
        n_states = n_examples / 24
    else:
        n_examples, n_states = 6000, 128
    if not is_picture:  # with no copies, the images alone have to support the states
        n_states = min(n_states, 2 * np.sqrt(n_images))
    affordable = _GROWTH_VALUES / max(survey.probe[0].size, n_cells * len(overall))
    return Recipe(
        method,
        alphabet,
        (rows, columns),
        overall,
        n_examples=max(round(min(n_examples, affordable)), 8),
        n_states=round(n_states),
        distortion=float(is_picture * min(10 / n_images, 1) ** 0.13),
        is_noisy=bool(is_noisy),
        background=survey.background,
    )


def _cell_size(shape: tuple[int, ...], for_edges: bool) -> float:
    """Return the side, in pixels, of the smallest region."""
    n_pixels = shape[0] * shape[1]
    if for_edges:
        return max(np.sqrt(n_pixels) / _EDGE_CELLS, min(2, min(shape) / 8), 1)
    return max(np.sqrt(n_pixels / _MOST_CELLS), max(shape) / _MOST_CELLS, 1)


def _are_stencils(samples: Sequence[Sample], alphabet: Alphabet, rng: np.random.Generator) -> bool:
    """Test whether one shifted figure a class leaves nothing but independent noise."""
    trials = [fit_stencil(sample.some(40, rng), alphabet, rng) for sample in samples[:8]]
    return sum(trial.unexplained for trial in trials) < 0.2 * sum(
        trial.covariance for trial in trials
    )
