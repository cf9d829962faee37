"""EM for the textures, with splits and merges to find their number and escape local optima.

The search starts from too many textures of one component each, and merges the pair with the least
evidence for being two. It then halves every texture and merges again, this time with little regard
for tone, which uneven light can mislead. The more distinct of the two results stays.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from . import smoothing
from .clustering import Survey
from .layers import Cells
from .mixture import Appraisal, Textures, appraise, maximize
from .scribbles import NONE
from .separation import separations

MOST_TEXTURES = 32
FINAL_STEPS = 4
_N_COMPONENTS = 5
_ODD = 0.1  # the share of a texture's cells, those least like it, that start a component
_SPARE_TEXTURES, _FIRST_GUESS = 5, 8
_MOST_ROUNDS = 4
_LOW_TONE_WEIGHT = 0.02
_SHIFTS_IN_A_STEP = 4


@dataclass(frozen=True)
class _Solution:
    """Some textures, how they fit the cells, and the cells' chances of having each."""

    textures: Textures
    appraisal: Appraisal
    chances: np.ndarray
    owners: np.ndarray  # the scribbled class that each texture is part of, or NONE

    @property
    def labels(self) -> np.ndarray:
        return self.chances.argmax(0)


class Search:
    """Learns textures from some cells.

    Parameters
    ----------
    plain : Textures
        One texture, to start from.
    cells : Cells
        The training cells.
    strokes : ndarray
        Each cell's scribbled class, counted from 0, or ``NONE``.
    """

    def __init__(self, plain: Textures, cells: Cells, strokes: np.ndarray) -> None:
        self._cells, self._strokes, self._n_classes = cells, strokes, strokes.max() + 1
        self._turns = count(0, _SHIFTS_IN_A_STEP)
        everywhere = cells.is_known[None].astype(np.float32)
        first = _Solution(plain, appraise(plain, cells), everywhere, np.array([NONE]))
        self._whole = self._refit(first, everywhere[None], first.owners)
        self._survey = Survey(self._whole.textures, self._whole.appraisal, cells)

    def run(self, n_textures: int | None, finish_step: Callable[[], bool]) -> Textures:
        """Return so many textures, or the likeliest number. Scribbled classes come first.

        A class that looks different from place to place is several textures with one label.
        """
        clusters = self._survey.cluster((n_textures or _FIRST_GUESS) + _SPARE_TEXTURES)
        solution = self._merged(self._restarted(self._whole, clusters), n_textures)
        for _ in range(_MOST_ROUNDS - 1):
            n_before = len(solution.owners)
            dimmed = replace(
                solution, textures=solution.textures.with_tone_weight(_LOW_TONE_WEIGHT)
            )
            other = self._merged(self._restarted(dimmed, self._halved(solution)), n_textures)
            solution = max(other, solution, key=self._distinctness)
            if n_textures or len(solution.owners) <= n_before:
                break
        solution = self._with_components(solution, n_textures)
        for _ in range(FINAL_STEPS - 1):
            if finish_step():
                break
            solution = self._step(solution)
        is_free = solution.owners == NONE
        labels = np.where(is_free, self._n_classes + is_free.cumsum() - 1, solution.owners)
        return replace(solution.textures, labels=labels)

    def _distinctness(self, solution: _Solution) -> float:
        """Sum, over the textures, the evidence that each is not its nearest rival."""
        log_odds = separations(solution.appraisal, solution.chances, self._cells).log_odds
        np.fill_diagonal(log_odds, np.inf)
        return float(log_odds.min(1).sum()) if len(log_odds) > 1 else 0.0

    def _refit(self, old: _Solution, chances: np.ndarray, owners: np.ndarray) -> _Solution:
        """Take an EM step from ``chances[texture, component, cell]``, in any new arrangement."""
        # Each new texture takes its cells' precisions from the old one that it overlaps most.
        parents = (chances.sum(1) @ old.chances.T).argmax(1)
        growths = [growth[parents] for growth in old.appraisal.growths]
        return self._solve(old.textures.select(parents), growths, chances, owners)

    def _step(self, old: _Solution) -> _Solution:
        chances = old.appraisal.components * old.chances[:, None]
        return self._solve(old.textures, old.appraisal.growths, chances, old.owners)

    def _solve(
        self, textures: Textures, growths: list[np.ndarray], chances: np.ndarray, owners: np.ndarray
    ) -> _Solution:
        textures = maximize(textures, self._cells, growths, chances)
        appraisal = appraise(textures, self._cells)
        return _Solution(textures, appraisal, self._chances(appraisal.fits, owners), owners)

    def _chances(self, fits: np.ndarray, owners: np.ndarray) -> np.ndarray:
        ratios, first = smoothing.likelihoods(fits), next(self._turns) % len(smoothing.SHIFTS)
        if (owners != NONE).any():
            ratios[:, self._strokes != NONE] *= 1e-6 + (
                owners[:, None] == self._strokes[self._strokes != NONE]
            )
        shifts = smoothing.SHIFTS[first : first + _SHIFTS_IN_A_STEP]
        chances = smoothing.posterior(ratios.reshape(-1, *self._cells.grid), shifts)
        return chances.reshape(fits.shape) * self._cells.is_known

    def _restarted(self, old: _Solution, labels: np.ndarray) -> _Solution:
        """Fit a texture to the cells of each label."""
        labels, owners = self._with_owners(labels)
        members = (labels == np.arange(len(owners))[:, None]) & self._cells.is_known
        return self._step(self._refit(old, members[:, None].astype(np.float32), owners))

    def _with_owners(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Part any cluster that holds strokes of several classes, and say whose each one is."""
        parts = np.zeros_like(labels)
        owners: list[int] = []
        for label in np.unique(labels[self._cells.is_known]):
            members = np.flatnonzero(labels == label)
            strokes = self._strokes[members]
            classes = np.unique(strokes[strokes != NONE])
            parts[members] = len(owners)
            if len(classes) > 1:
                parts[members] += self._survey.nearest_stroke(members, strokes, classes)
            owners += classes.tolist() or [NONE]
        return parts, np.array(owners)

    def _halved(self, solution: _Solution) -> np.ndarray:
        labels = 2 * solution.labels
        for label in np.unique(labels[self._cells.is_known]):
            members = np.flatnonzero((labels == label) & self._cells.is_known)
            labels[members] += self._survey.halve(members)
        return labels

    def _merged(self, solution: _Solution, n_textures: int | None) -> _Solution:
        """Merge textures down to a number, or for as long as that raises the evidence."""
        while pairs := self._pairs_to_merge(solution, n_textures):
            chances, owners = solution.chances.copy(), solution.owners.copy()
            kept, gone = np.transpose(pairs)
            chances[kept] += chances[gone]
            owners[kept] = np.maximum(owners[kept], owners[gone])
            solution = self._refit(
                solution, np.delete(chances, gone, 0)[:, None], np.delete(owners, gone)
            )
        return solution

    def _pairs_to_merge(self, solution: _Solution, n_textures: int | None) -> list[tuple[int, int]]:
        """Return the least distinct pair, and any others that are surely one texture each."""
        is_owned = solution.owners != NONE
        n_now = np.sum(~is_owned) + self._n_classes
        losses, log_odds = separations(solution.appraisal, solution.chances, self._cells)
        are_owned = np.outer(is_owned, is_owned)
        are_kin = are_owned & (solution.owners[:, None] == solution.owners) & (log_odds < 0)
        may_merge = (are_kin | ~are_owned) & ~np.eye(len(losses), dtype=bool)
        n_spare = n_now - (n_textures or 1)
        if n_spare <= 0:
            may_merge &= are_kin
        must_merge = n_now > (n_textures or MOST_TEXTURES)
        losses = np.where(may_merge & (must_merge | (log_odds < 0)), losses, np.inf)
        partners = losses.argmin(1)
        pairs: list[tuple[int, int]] = []
        for one in np.argsort(losses.min(1), kind="stable"):
            other = partners[one]
            if partners[other] == one < other and (not pairs or log_odds[one, other] < 0):
                n_spare -= not are_kin[one, other]
                pairs += [(int(one), int(other))] * bool(n_spare >= 0 or are_kin[one, other])
        return pairs

    def _with_components(self, old: _Solution, n_textures: int | None) -> _Solution:
        """Start each texture's components as its bands of contrast, and its odd cells."""
        n_now = np.sum(old.owners == NONE) + self._n_classes
        owners = np.append(old.owners, np.full(max((n_textures or 0) - n_now, 0), NONE))
        labels, n_textures = old.labels, len(owners)
        contrast = np.sum([each[-2] for each in self._cells.statistics], axis=0).round(6)
        leads = np.sum(old.appraisal.fits * old.chances, 0) - self._whole.appraisal.fits[0]
        chances = np.zeros((n_textures, _N_COMPONENTS, len(labels)), np.float32)
        for texture in range(n_textures):
            members = np.flatnonzero((labels == texture) & self._cells.is_known)
            ranked = members[np.argsort(contrast[members], kind="stable")]
            is_odd = np.zeros(len(ranked), bool)
            is_odd[np.argsort(leads[ranked], kind="stable")[: int(_ODD * len(ranked))]] = True
            parts = [ranked[is_odd], *np.array_split(ranked[~is_odd], _N_COMPONENTS - 1)]
            for component, part in enumerate(parts):
                chances[texture, component, part] = 1
        return self._refit(old, chances, owners)
