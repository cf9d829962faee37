"""One candidate's rehearsal, done as far as it is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...learning import calibration
from ...learning.training_set import TrainingSet
from ..base import Candidate, Size
from ..rehearsal import Rehearsal

_UNEQUAL = 1.5  # the ratio of classes' sizes from which its effect is measured


@dataclass(eq=False)
class Trial:
    """A candidate and its held-out scores. ``report`` is called once they are known."""

    candidate: Candidate
    training: TrainingSet
    size: Size
    n_jobs: int | None
    report: Callable[[], Any]
    # Not cached properties: in Python 3.11 those hold one lock for all trials.
    _rehearsal: Rehearsal | None = None
    _scores: np.ndarray | None = None
    _size_effect: float = 0.0

    @property
    def family(self) -> tuple[type, type]:
        """What candidates have in common if they differ only in their strategy's parameters."""
        return type(self.candidate.strategy), self.candidate.kind

    @property
    def rehearsal(self) -> Rehearsal:
        """The means to score held-out images, and then to grow."""
        if self._rehearsal is None:
            strategy, kind = self.candidate.strategy, self.candidate.kind
            self._rehearsal = strategy.rehearse(self.training, kind, self.size)
        return self._rehearsal

    @property
    def scores(self) -> np.ndarray:
        """The held-out scores, with no advantage to the classes that have more images."""
        return self.rehearse(self.n_jobs)

    @property
    def size_effect(self) -> float:
        """What a class's scores fall short by, as a multiple of its scarcity."""
        self.rehearse(self.n_jobs)
        return self._size_effect

    def rehearse(self, n_jobs: int | None) -> np.ndarray:
        """Work out the scores, unless they are known."""
        if self._scores is None:
            scores = self.rehearsal.scores(n_jobs)
            labels = self.training.held_out.labels[: len(scores)]
            sizes = np.bincount(labels)
            scarcities = calibration.scarcity(sizes - 1)
            if sizes.max() >= _UNEQUAL * sizes.min() and np.ptp(scarcities):
                self._size_effect = calibration.fit_size_effect(scores, labels, scarcities)
            self._scores = scores + self._size_effect * scarcities
            self.report()
        return self._scores
