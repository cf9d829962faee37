"""How unlike every good image a whole image is, by a grammar with a state for each of them."""

from dataclasses import dataclass, replace

import numpy as np

from ..._state import saved_as
from ...emissions.outlines import outlines, shrunk
from ...emissions.whitened import Whitened
from ...grammar import Grammar
from ...grammar.inference import log_likelihoods, total_counts
from ...grammar.plane import no_counts
from ...learning.em import EM, Fit
from ...learning.sample import Rows, Sample
from ...structure.trees import balanced_tree, fixed_extents, tree_structure
from ..base import even_grid
from ..distortion import Warp

_EXAMPLES = 400  # fewer images are made up to this number with distorted copies
_DISTORTION = 0.3
_MOST_STATES = 2048
# In mean variances: only the strongest ways of varying are discounted. Many images show even those.
_RIDGE_OF_FEW, _RIDGE_OF_MANY = 5, 15
_SMALLEST_PICTURE = 6
_ONE_CELL = 1, 1


def summaries(images: np.ndarray) -> np.ndarray:
    """Return what :class:`Likeness` keeps of images with no NaN: small pictures, or the values."""
    return shrunk(images) if _is_picture(images) else images


def _is_picture(images: np.ndarray) -> bool:
    return min(images.shape[1:3]) >= _SMALLEST_PICTURE


def _describe(small: np.ndarray) -> np.ndarray:
    return outlines(small) if _is_picture(small) else small


@saved_as("likeness")
@dataclass(frozen=True)
class Likeness:
    """A grammar over whitened descriptions. Its one cell is the image, and its root picks a state.

    Parts that combined freely would also explain images of other kinds.

    Attributes
    ----------
    centre : ndarray of shape (rows, columns, n_features)
        The mean description.
    directions, discounts : ndarray
        Orthonormal rows, and the share of each that whitening takes away.
    """

    grammar: Grammar
    centre: np.ndarray
    directions: np.ndarray
    discounts: np.ndarray

    @classmethod
    def of(cls, small: np.ndarray, rng: np.random.Generator) -> "Likeness":
        """Fit to the :func:`summaries` of good images."""
        multiple = np.interp(len(small), [100, _EXAMPLES], [_RIDGE_OF_FEW, _RIDGE_OF_MANY])
        if _is_picture(small) and len(small) < _EXAMPLES:
            sources = small[np.arange(_EXAMPLES - len(small)) % len(small)]
            small = np.concatenate([small, Warp(_DISTORTION, np.nan, False).distort(sources, rng)])
        described = _describe(small)
        centre = described.mean(0)
        rows = (described - centre).reshape(len(small), -1)
        variances, directions = _principal_axes(rows)
        ridge = multiple * np.mean(rows**2) or 1.0
        discounts = 1 - np.sqrt(ridge / (ridge + variances))
        return cls(
            _grammar_of(_whiten(rows, directions, discounts), rng), centre, directions, discounts
        )

    def _white(self, small: np.ndarray) -> np.ndarray:
        rows = (_describe(small) - self.centre).reshape(len(small), -1)
        return _whiten(rows, self.directions, self.discounts)

    def deviances(self, small: np.ndarray) -> np.ndarray:
        """Return each image's log likelihood under its own best emission, less the grammar's."""
        return -log_likelihoods([self.grammar], self._white(small), True, 1)[:, 0]

    def shares(self, small: np.ndarray) -> np.ndarray:
        """Return (n, rows, columns): the squared distances from the states, place by place."""
        errors, means = [], self.grammar.alphabet.mean(self.grammar.emissions)
        for white in self._white(small):
            counts = total_counts(self.grammar, [(white[None], np.ones(1))], _ONE_CELL, 1)
            errors.append((white - counts.root @ means).reshape(self.centre.shape))
        return np.sum(np.square(errors), -1)


def _principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances along the main directions of centred rows, and those directions."""
    if len(rows) < rows.shape[1]:
        _, lengths, directions = np.linalg.svd(rows, full_matrices=False)
        return lengths**2 / len(rows), directions
    variances, columns = np.linalg.eigh(rows.T @ rows / len(rows))
    return np.maximum(variances, 0), columns.T


def _whiten(rows: np.ndarray, directions: np.ndarray, discounts: np.ndarray) -> np.ndarray:
    """Return images of one cell, whose features stay in their places."""
    return (rows - (rows @ directions.T * discounts) @ directions)[:, None, None]


def _grammar_of(white: np.ndarray, rng: np.random.Generator) -> Grammar:
    """Give each image a state. If they are too many, EM moves the states among them."""
    n_states, tree = min(len(white), _MOST_STATES), balanced_tree(_ONE_CELL, 1)
    no_rules = np.empty((0, 2))
    structure = tree_structure(
        tree, even_grid(_ONE_CELL), fixed_extents(tree), n_states, 0, no_rules
    )
    alphabet = Whitened(float(np.sqrt(np.mean(white**2))) or 1.0, white.shape[3])
    emissions = alphabet.statistics(rng.permutation(white)[:n_states])[:, 0, 0]
    root, stop = np.full(n_states, 1 / n_states), np.ones(n_states)
    grammar = Grammar(structure, alphabet, root, np.empty(0), stop, emissions)
    if n_states == len(white):
        return grammar
    start = Fit(grammar, replace(no_counts(grammar), terminals=0.1 * emissions))
    sample = Sample(Rows(white, np.arange(len(white))), np.ones(len(white)))
    return EM(normalized=True, max_iter=1, tol=0).converge(start, sample).grammar
