"""What the two grammar estimators share: their parameters, and fitting a grammar to each group."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from . import _migration
from ._images import validate_images
from ._parallel import count_workers, parallel_map
from ._parameters import check_option, generator_for, seed_from
from ._progress import CallbackSupportMixin
from ._state import stamped, unstamped
from ._units import check_units, guarded_range
from .emissions import KINDS, Alphabet, Survey
from .grammar import Grammar
from .grammar.inference import log_likelihoods
from .growth.base import Budget, Grower, Size, Strategy
from .growth.choice import choose_strategy
from .growth.given import GivenGrower
from .learning.em import EM, Fit
from .learning.sample import Sample
from .learning.training_set import TrainingSet

MOST_STATES = 512
MOST_PIXELS = 512 * 512

Advance = Callable[[EM, Fit, Sample], Fit]  # how a fitted grammar goes on with new images


class BaseSRT(CallbackSupportMixin, BaseEstimator):
    """Fits one grammar to each sample of images. The subclasses document the parameters."""

    _emissions: tuple[str, ...]  # the kinds of terminal that the estimator takes
    _fits: list[Any]  # a Fit for each class, or None for one that has had no image

    def __init__(
        self,
        n_states: int | str = "auto",
        *,
        image_shape: tuple[int, ...] | None = None,
        init: str | Strategy | Grammar = "prototypes",
        emission: str = "auto",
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
        check_option("emission", self.emission, ["auto", *self._emissions])
        check_option("objective", self.objective, ["normalized", "paper"])
        check_scalar(self.max_iter, "max_iter", Integral, min_val=0)
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.n_init, "n_init", Integral, min_val=1)

    def _read_training_images(self, X: Any, resume: bool) -> np.ndarray:
        if resume:
            return self._read_images(X)
        images = validate_images(self, X, reset=True, most_pixels=MOST_PIXELS)
        self._channels = self._channels_to_keep(images)
        return images[..., slice(*self._channels)]

    def _read_images(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        images = validate_images(self, X, reset=False)[..., slice(*self._channels)]
        if not isinstance(self.init, Grammar):
            check_units(images, *self._value_range)
        return images

    def _channels_to_keep(self, images: np.ndarray) -> tuple[int, int]:
        return 0, images.shape[-1]

    def _usual_terminals(self, strategy: Strategy, survey: Survey) -> type[Alphabet]:
        """Return the kind that ``emission="auto"`` stands for."""
        raise NotImplementedError

    @staticmethod
    def _budget(n_images: float, n_cells: int) -> Budget:
        raise NotImplementedError

    def _start_afresh(self, samples: list[Sample], n_groups: int) -> TrainingSet:
        """Choose how grammars are grown, and forget any that were fitted."""
        training = TrainingSet(samples, seed_from(self.random_state))
        self._value_range = guarded_range(training.survey.probe)
        self._fits = [None] * n_groups
        self._grower: Grower
        if isinstance(self.init, Grammar):
            self._grower = GivenGrower(self.init)
        else:
            strategy = choose_strategy(self.init, self.emission, training)
            kind = KINDS.get(self.emission) or self._usual_terminals(strategy, training.survey)
            n_states = None if self.n_states == "auto" else int(self.n_states)
            self._grower = strategy.prepare(training, kind, Size(n_states, self._budget))
        self.init_, self.emission_ = self._grower.init, self._grower.alphabet.name
        return training

    def _fit_groups(
        self, samples: Mapping[int, Sample], advance: Advance, should_stop: Callable[[], bool]
    ) -> Iterator[Fit]:
        """Grow a grammar for each group that has none, advance the others, and yield each fit."""
        # Workers take whole groups if there are enough to go round.
        by_group = len(samples) >= count_workers(self.n_jobs)
        em = EM(
            normalized=self.objective == "normalized",
            max_iter=self.max_iter,
            tol=self.tol,
            n_jobs=1 if by_group else self.n_jobs,
            should_stop=should_stop,
        )
        learner = _Learner(self._grower, em, advance, self.n_init)
        rng = generator_for(seed_from(self.random_state), "growth")
        tasks = [(self._fits[group], sample, *rng.spawn(1)) for group, sample in samples.items()]
        self._fits = list(self._fits)  # a failure must leave the old list whole
        fits = parallel_map(learner.learn, tasks, self.n_jobs if by_group else 1)
        for group, fit in zip(samples, fits, strict=True):
            self._fits[group] = fit
            yield fit

    def _warn_at_cap(self) -> None:
        unfinished = (fit for fit in self._fits if fit and not fit.converged)
        if any(len(fit.lower_bounds) == self.max_iter > 0 for fit in unfinished):
            message = f"EM did not converge in {self.max_iter} steps. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def _scores(self, grammars: list[Grammar], images: np.ndarray) -> np.ndarray:
        return log_likelihoods(
            grammars, images, True, self.n_jobs, "Scoring" if self.verbose else None
        )


@dataclass(frozen=True)
class _Learner:
    """What a worker needs to fit one group."""

    grower: Grower
    em: EM
    advance: Advance
    n_init: int

    def learn(self, earlier: Fit | None, sample: Sample, rng: np.random.Generator) -> Fit:
        if earlier is not None:
            return self.advance(self.em, earlier, sample)
        starts = (self.grower.grow(sample, rng, self.em.n_jobs) for _ in range(self.n_init))
        # Priors differ between grown grammars, so attempts are compared by likelihood alone.
        attempts = (self.em.converge(start, sample) for start in starts)
        return max(attempts, key=lambda fit: fit.log_likelihood)
