"""A grammar whose prototypes are parts, which combine into images that were never seen."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .._images import as_float
from .._parallel import chunk_slices, parallel_map
from .._parameters import check_option
from .._state import saved_as
from ..emissions import KINDS, Alphabet, Survey, normalize
from ..learning.em import Fit
from ..learning.sample import Rows, Sample
from ..learning.training_set import TrainingSet
from ..structure import Grid
from .base import Grower, Size, Strategy, even_grid
from .distortion import Warp
from .prototypes import cluster_into_grammar

_GROWTH_VALUES = 2**25  # bounds the memory of the images and statistics that growth holds
_PIECE = 64  # images that are distorted and described at a time
_REHEARSAL_EFFORT = 0.3  # the quick grammars' share of the distorted copies
_STRONGEST = 4


@saved_as("Parts")
class Parts(Strategy):
    """Prototypes for every region of a fixed tree of cuts, found in the images and their copies.

    ``n_states`` is the most prototypes of any one region.

    Parameters
    ----------
    distortion : float or "auto", default="auto"
        How strongly copies are shifted, scaled, turned, slanted and bent, from 0 to 4. 1 suits a
        few examples of handwriting, and 0 makes no copies.

    Examples
    --------
    >>> from sksrt import SRTClassifier
    >>> from sksrt.growth import Parts
    >>> SRTClassifier(init=Parts()).set_params(init__distortion=0)
    SRTClassifier(init=Parts(distortion=0))
    """

    def __init__(self, distortion: float | str = "auto") -> None:
        self.distortion = distortion

    def usual_terminals(self, survey: Survey) -> type[Alphabet]:
        """Return edges for pictures."""
        return KINDS["edges"] if survey.is_picture else super().usual_terminals(survey)

    def prepare(self, training: TrainingSet, kind: type[Alphabet], size: Size) -> Grower:
        """Fit the terminals, and settle the cells, the copies and the number of prototypes."""
        survey, distortion = training.survey, self._distortion_for(training)
        grid = even_grid(survey.shape, kind.cell_size(survey.shape))
        alphabet = kind.fitted_to(survey, grid)
        overall = alphabet.overall(survey.probe, grid)
        n_cells = (len(grid[0]) - 1) * (len(grid[1]) - 1)
        n_examples, n_states = size.budget(training.mean_size, n_cells)
        if not distortion:  # with no copies, the images alone have to support the states
            n_states = min(n_states, 2 * np.sqrt(training.mean_size))
        affordable = _GROWTH_VALUES / max(survey.probe[0].size, n_cells * len(overall))
        return PartsGrower(
            init=Parts(distortion),
            alphabet=alphabet,
            grid=grid,
            overall=overall,
            n_examples=max(round(min(n_examples, affordable)), 8),
            n_states=size.n_states or round(n_states),
            warp=Warp(distortion, survey.background, survey.is_noisy),
        )

    def _distortion_for(self, training: TrainingSet) -> float:
        if isinstance(self.distortion, str):
            check_option("distortion", self.distortion, ["auto"], "a number")
            return float(training.survey.is_picture * min(10 / training.mean_size, 1) ** 0.13)
        check_scalar(self.distortion, "distortion", Real, min_val=0, max_val=_STRONGEST)
        return float(self.distortion)


@saved_as("parts grower")
@dataclass(frozen=True)
class PartsGrower(Grower):
    """Grows parts from ``n_examples`` images and copies.

    ``overall`` is the emission of all training pixels together, which others are smoothed towards.
    """

    init: Parts
    alphabet: Alphabet
    grid: Grid
    overall: np.ndarray
    n_examples: int
    n_states: int
    warp: Warp

    def for_rehearsal(self) -> Grower:
        """Make fewer copies."""
        return replace(self, n_examples=round(self.n_examples * _REHEARSAL_EFFORT))

    def grow(self, sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> Fit:
        """Grow from the images and distorted copies. The copies' counts become the prior."""
        some = sample.some(self.n_examples * 2 // 3, rng)
        images, shares = as_float(some.images), np.cumsum(normalize(some.weights))
        n_copies = self.n_examples - len(images) if self.warp.strength else 0
        sources = np.searchsorted(shares, (np.arange(n_copies) + 0.5) / max(n_copies, 1))
        tasks: list[tuple[Any, ...]] = [
            (images[rows], None) for rows in chunk_slices(len(images), _PIECE)
        ]
        tasks += [
            (Rows(images, sources[rows]), *rng.spawn(1)) for rows in chunk_slices(n_copies, _PIECE)
        ]
        return cluster_into_grammar(
            np.concatenate(list(parallel_map(self._describe, tasks, n_jobs))),
            n_originals=len(images),
            # Weights that stand for repeats leave a copy worth one image; fractions scale it too.
            copy_weight=min(sample.weights.mean(), 1),
            alphabet=self.alphabet,
            grid=self.grid,
            overall=self.overall,
            n_states=self.n_states,
            rng=rng,
            n_jobs=n_jobs,
        )

    def _describe(self, images: Any, rng: np.random.Generator | None) -> np.ndarray:
        """Return the statistics of the images' cells, after distorting them if given ``rng``."""
        pixels = as_float(images)
        if rng is not None:
            pixels = self.alphabet.nearest(self.warp.distort(pixels, rng))
        return self.alphabet.cell_statistics(pixels, self.grid).astype(np.float32)
