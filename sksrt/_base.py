"""What the two grammar estimators share: their parameters, and fitting a grammar to each group."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from . import _migration
from ._parallel import count_workers, parallel_map
from ._parameters import check_option, generator_for
from ._progress import CallbackSupportMixin
from ._state import stamped, unstamped
from .grammar import Grammar
from .growth.base import Budget, Size, Strategy
from .growth.blend import Blend
from .growth.grower import Grower
from .learning.em import EM, Fit
from .learning.sample import Sample
from .learning.storage import rounded

MOST_STATES = 512
MOST_PIXELS = 512 * 512

Fits = tuple[Fit, ...]  # of one group: one for each plane
Advance = Callable[[EM, Fit, Sample], Fit]  # how a fitted grammar goes on with new images


class BaseSRT(CallbackSupportMixin, BaseEstimator):
    """Fits one grammar to each sample of images. The subclasses document the parameters."""

    _emissions: tuple[str, ...]  # the kinds of terminal that the estimator takes
    # What decides the grammars that EM starts from. A change to one calls for a fresh start.
    _growth_parameters: tuple[str, ...] = (
        "n_states",
        "image_shape",
        "init",
        "emission",
        "n_init",
        "random_state",
    )
    _growers: tuple[Grower, ...]  # one for each plane
    _fits: list[Fits]  # of each class; empty for one that has had no image

    def __init__(
        self,
        n_states: int | str = "auto",
        *,
        image_shape: tuple[int, ...] | None = None,
        init: str | Strategy | Grammar = "prototypes",
        emission: Any = "auto",
        objective: str = "normalized",
        max_iter: int = 100,
        tol: float = 1e-4,
        n_init: int = 1,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_states = n_states
        self.image_shape = image_shape
        self.init = init
        self.emission = emission
        self.objective = objective
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fits")

    def __getstate__(self) -> dict[str, Any]:
        return stamped(dict(super().__getstate__()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unstamped(state, _migration.grammar_estimator))

    def _check_parameters(self) -> None:
        if isinstance(self.n_states, str):
            check_option("n_states", self.n_states, ["auto"], "a whole number")
        else:
            check_scalar(self.n_states, "n_states", Integral, min_val=1, max_val=MOST_STATES)
        if not isinstance(self.init, Strategy | Grammar):
            others = "a strategy from sksrt.growth, or a Grammar"
            check_option("init", self.init, ["prototypes", "random"], others)
        is_blend = isinstance(self.init, Blend) and isinstance(self.emission, list | tuple)
        for name in self.emission if is_blend else [self.emission]:
            check_option("emission", name, ["auto", *self._emissions])
        check_option("objective", self.objective, ["normalized", "paper"])
        check_scalar(self.max_iter, "max_iter", Integral, min_val=0)
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.n_init, "n_init", Integral, min_val=1)

    @staticmethod
    def _budget(n_images: float, n_cells: int) -> Budget:
        raise NotImplementedError

    @property
    def _size(self) -> Size:
        return Size(None if self.n_states == "auto" else int(self.n_states), self._budget)

    def _start_with(self, growers: tuple[Grower, ...], n_groups: int) -> None:
        """Forget any grammars that were fitted, and note how the next are to be grown."""
        self._growers, self._fits = growers, [()] * n_groups
        self._grown_with = {name: getattr(self, name) for name in self._growth_parameters}
        if isinstance(self.init, Strategy):
            self._grown_with["init"] = deepcopy(self.init)

    def _changed_parameters(self) -> list[str]:
        then = self._grown_with
        return [name for name in then if _differs(then[name], getattr(self, name))]

    def _starts_warm(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__() and not self._changed_parameters()

    def _goes_on(self) -> bool:
        """Tell whether ``partial_fit`` has grammars to go on from."""
        if self.__sklearn_is_fitted__() and (changed := self._changed_parameters()):
            raise ValueError(
                f"{' and '.join(changed)} changed since the grammars were grown, so partial_fit "
                "cannot go on from them. Call fit, or start a new stream with a clone."
            )
        return self.__sklearn_is_fitted__()

    def _fit_groups(
        self,
        samples: Mapping[int, Sample],
        seed: int,
        advance: Advance,
        should_stop: Callable[[], bool],
    ) -> Iterator[Fits]:
        """Grow grammars for each group that has none, advance the others, and yield as they go."""
        # Workers take whole groups if there are enough to go round.
        by_group = len(samples) >= count_workers(self.n_jobs)
        em = EM(
            normalized=self.objective == "normalized",
            max_iter=self.max_iter,
            tol=self.tol,
            n_jobs=1 if by_group else self.n_jobs,
            should_stop=should_stop,
        )
        learner = _Learner(self._growers, em, advance, self.n_init)
        rng = generator_for(seed, "growth")
        tasks = [(self._fits[group], sample, *rng.spawn(1)) for group, sample in samples.items()]
        self._fits = list(self._fits)  # a failure must leave the old list whole
        fits = parallel_map(learner.learn, tasks, self.n_jobs if by_group else 1)
        for group, fitted in zip(samples, fits, strict=True):
            self._fits[group] = fitted
            yield fitted

    def _warn_at_cap(self) -> None:
        unfinished = (fit for fits in self._fits for fit in fits if not fit.converged)
        if any(len(fit.lower_bounds) == self.max_iter > 0 for fit in unfinished):
            message = f"EM did not converge in {self.max_iter} steps. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)


@dataclass(frozen=True)
class _Learner:
    """What a worker needs to fit one group."""

    growers: tuple[Grower, ...]
    em: EM
    advance: Advance
    n_init: int

    def learn(self, earlier: Fits, sample: Sample, rng: np.random.Generator) -> Fits:
        if earlier:
            return tuple(self.advance(self.em, fit, sample) for fit in earlier)
        return tuple(self._grow(grower, sample, rng) for grower in self.growers)

    def _grow(self, grower: Grower, sample: Sample, rng: np.random.Generator) -> Fit:
        starts = (grower.grow(sample, rng, self.em.n_jobs) for _ in range(self.n_init))
        # Priors differ between grown grammars, so attempts are compared by likelihood alone.
        attempts = (self.em.converge(start, sample) for start in starts)
        best = max(attempts, key=lambda fit: fit.log_likelihood)
        return best if grower.alphabet.is_density else rounded(best)


def _differs(before: Any, now: Any) -> bool:
    """Compare parameters as arrays, so that a list equals the tuple of the same items."""
    return not np.array_equal(np.array(before, object), np.array(now, object))
