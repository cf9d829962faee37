"""A grammar for one rigid two-tone figure that lies anywhere on a noisy background.

The grammar cuts off four margins of any size, and then a body whose parts are rigid.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._state import saved_as
from ..emissions import Alphabet
from ..grammar import Grammar
from ..grammar.plane import no_counts
from ..learning.em import Fit
from ..learning.sample import Sample
from ..learning.training_set import TrainingSet
from ..structure.blocks import COLUMNS, ROWS
from ..structure.trees import (
    UNCUT,
    areas,
    best_first_tree,
    box_sums,
    fixed_extents,
    integral_image,
    new_nodes,
    tree_structure,
)
from .alignment import Figure, align
from .base import Size, Strategy, even_grid, pixel_terminals
from .grower import Grower

_PRIOR_IMAGES = 100
_LONGEST_SIDE = 64
_SCREENED_CLASSES, _SCREENED_IMAGES, _HOPELESS = 3, 20, 0.4


@saved_as("Stencil")
class Stencil(Strategy):
    """One rigid two-tone figure a class, which can shift by up to 8 pixels under heavy noise.

    No single image need show the figure, since the images are first aligned with each other.
    ``n_states`` is the most uniform patches that the figure is cut into.
    """

    def prepare(self, training: TrainingSet, kind: type[Alphabet], size: Size) -> Grower:
        """Fit the terminals to single pixels."""
        alphabet = kind.fitted_to(training.survey, even_grid(training.survey.shape))
        return StencilGrower(Stencil(), alphabet, size.n_states)


def may_be_stencils(training: TrainingSet) -> bool:
    """Tell whether stencils are worth a rehearsal, which is slow.

    They are not on clean images, or if a shifted figure explains little of how pixels go together.
    """
    survey, rng = training.survey, training.rng("stencils")
    if not (survey.is_noisy and survey.is_picture and max(survey.shape) <= _LONGEST_SIDE):
        return False
    alphabet = pixel_terminals(survey).fitted_to(survey, even_grid(survey.shape))
    samples = (
        sample.some(_SCREENED_IMAGES, rng) for sample in training.samples[:_SCREENED_CLASSES]
    )
    figures = (align(sample, alphabet, rng) for sample in samples)  # any one can fail to align
    return any(figure.unexplained < _HOPELESS * figure.covariance for figure in figures)


@saved_as("stencil grower")
@dataclass(frozen=True)
class StencilGrower(Grower):
    """Grows stencils of at most ``n_patches`` patches."""

    init: Stencil
    alphabet: Alphabet
    n_patches: int | None

    def grow(self, sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> Fit:
        """Align the images, and cut their figure into patches."""
        figure = align(sample, self.alphabet, rng)
        return stencil_grammar(figure, self.alphabet, sample.images.shape[1:3], self.n_patches)


def stencil_grammar(
    figure: Figure, alphabet: Alphabet, shape: tuple[int, ...], n_patches: int | None
) -> Fit:
    """Return the grammar that puts the figure at any position with equal probability."""
    body = best_first_tree(figure.ink.round(1)[..., None], n_patches or figure.ink.size)
    tree, extents, slack = body, fixed_extents(body), shape[0] - len(figure.ink)
    extents["max_start"] += slack
    extents["max_stop"] += slack
    for axis in COLUMNS, ROWS:
        for is_after in True, False:
            tree, extents = _with_margin(tree, extents, axis, is_after, shape[axis], slack)

    patches = body[body["axis"] == UNCUT]
    area = areas(patches)[:, None]
    ink = box_sums(integral_image(figure.ink[..., None]), patches) / area
    ink, area = np.vstack([ink, np.zeros((4, 1))]), np.vstack([area, np.full((4, 1), shape[0])])
    emissions = np.hstack([1 - ink, ink]) @ figure.tones
    structure = tree_structure(tree, even_grid(shape), extents, 1, 1, np.zeros((len(tree) // 2, 2)))
    root, stop = structure.blocks["is_root"] * 1.0, (tree["axis"] == UNCUT) * 1.0
    grammar = Grammar(structure, alphabet, root, np.ones(len(structure.splits)), stop, emissions)
    return Fit(grammar, replace(no_counts(grammar), terminals=_PRIOR_IMAGES * area * emissions))


def _with_margin(
    tree: np.ndarray, extents: np.ndarray, axis: int, is_after: bool, length: int, slack: int
) -> tuple[np.ndarray, np.ndarray]:
    """Add a margin of up to ``slack`` pixels on one side of a tree, and a root over the two."""
    nodes, added = new_nodes(2), extents[[-1, -1]]
    inside_then_margin = [len(tree) - 1, len(tree)]
    nodes["axis"][1], nodes["children"][1] = axis, inside_then_margin[:: 1 if is_after else -1]
    margin, root = added[:, axis]

    def limit(extent: np.void, **ranges: tuple[int, int]) -> None:
        for name, (lowest, highest) in ranges.items():
            extent[f"min_{name}"], extent[f"max_{name}"] = lowest, highest

    if is_after:
        limit(margin, start=(length - slack, length), stop=(length, length), size=(0, slack))
        limit(root, start=(0, slack), stop=(length, length), size=(length - slack, length))
    else:
        limit(margin, start=(0, 0), stop=(0, slack), size=(0, slack))
        limit(root, start=(0, 0), stop=(length, length), size=(length, length))
    return np.concatenate([tree, nodes]), np.concatenate([extents, added])
