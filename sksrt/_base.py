"""What the two grammar estimators share: their parameters, and fitting a grammar to each group."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ._images import check_scale, validate_images
from ._parallel import count_workers, parallel_map
from ._parameters import check_option
from ._progress import CallbackSupportMixin
from ._state import stamped, unstamped
from .grammar import Counts, Grammar
from .grammar.em import Fit, run_em, stepwise_em
from .grammar.growth import grow
from .grammar.inference import log_likelihoods
from .grammar.recipe import Recipe, choose_recipe
from .grammar.sample import Sample
from .grammar.storage import from_plain, to_plain
from .grammar.survey import Survey, informative_channels

MOST_STATES = 512
MOST_PIXELS = 512 * 512


class BaseSRT(CallbackSupportMixin, BaseEstimator):
    """Fits one grammar to each sample of images. The subclasses document the parameters."""

    _for_classes: bool
    _fits: list[Any]  # a Fit for each class, or None for one that has had no image

    def __init__(
        self,
        n_states: int | str = "auto",
        *,
        image_shape: tuple[int, ...] | None = None,
        init: str | Grammar = "prototypes",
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
        return stamped(to_plain(dict(super().__getstate__())))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(from_plain(unstamped(state)))

    def _check_parameters(self) -> None:
        if isinstance(self.n_states, str):
            check_option("n_states", self.n_states, ["auto"], "a whole number")
        else:
            check_scalar(self.n_states, "n_states", Integral, min_val=1, max_val=MOST_STATES)
        if not isinstance(self.init, Grammar):
            check_option("init", self.init, ["prototypes", "random"], "a Grammar")
        emissions = ["auto", "categorical", "grey", "gaussian"] + ["edges"] * self._for_classes
        check_option("emission", self.emission, emissions)
        check_option("objective", self.objective, ["normalized", "paper"])
        check_scalar(self.max_iter, "max_iter", Integral, min_val=0)
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.n_init, "n_init", Integral, min_val=1)

    def _read_training_images(self, X: Any, resume: bool) -> np.ndarray:
        if resume:
            return self._read_images(X)
        images = validate_images(self, X, reset=True, most_pixels=MOST_PIXELS)
        self._channels = 0, images.shape[-1]
        if self._for_classes and isinstance(self.init, str):
            self._channels = informative_channels(images)
        return images[..., slice(*self._channels)]

    def _read_images(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        images = validate_images(self, X, reset=False)[..., slice(*self._channels)]
        if not isinstance(self.init, Grammar):
            check_scale(images, *self._value_range)
        return images

    def _start_afresh(self, samples: list[Sample], n_groups: int, rng: np.random.Generator) -> None:
        survey = Survey.of(samples, rng)
        self._value_range = survey.low, survey.high
        self._fits = [None] * n_groups
        self._recipe: Recipe | None = None
        if isinstance(self.init, str):
            choices = self.init, self.emission, self._for_classes
            self._recipe = choose_recipe(survey, samples, *choices, rng)

    def _fit_groups(
        self,
        samples: Mapping[int, Sample],
        rng: np.random.Generator,
        finish_step: Callable[[], bool] | None,
    ) -> None:
        """Fit each group's grammar to its sample. Without ``finish_step``, take a partial step.

        A step is one class, or for a density one step of EM.
        """
        abandoned = _Flag()
        settings = {
            "normalized": self.objective == "normalized",
            "max_iter": self.max_iter,
            "tol": self.tol,
            # Workers take whole classes if there are enough to go round.
            "n_jobs": 1 if len(samples) >= count_workers(self.n_jobs) else self.n_jobs,
            "on_step": abandoned if self._for_classes else finish_step,
        }
        given = isinstance(self.init, Grammar) and Fit(self.init, Counts.zeros_for(self.init))
        common = self._recipe, self.n_states, self.n_init, settings, finish_step is None
        tasks = [
            (sample, self._fits[group] or given or None, own_rng, *common)
            for (group, sample), own_rng in zip(
                samples.items(), rng.spawn(len(samples)), strict=True
            )
        ]
        fits = parallel_map(_fit_sample, tasks, self.n_jobs if settings["n_jobs"] == 1 else 1)
        self._fits = list(self._fits)  # a failure must leave the old list whole
        try:
            for group, fit in zip(samples, fits, strict=True):
                self._fits[group] = fit
                if finish_step and self._for_classes:
                    finish_step()
        finally:
            abandoned.is_set = True  # Ctrl-C reaches only this thread
        at_cap = (
            len(self._fits[k].lower_bounds) == self.max_iter > 0
            for k in samples
            if not self._fits[k].converged
        )
        if finish_step and any(at_cap):
            message = f"EM did not converge in {self.max_iter} steps. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def _scores(self, grammars: list[Grammar], images: np.ndarray) -> np.ndarray:
        return log_likelihoods(
            grammars, images, True, self.n_jobs, "Scoring" if self.verbose else None
        )


class _Flag:
    """Tells worker threads to stop. Unlike an Event, it can be sent to other processes too."""

    is_set = False

    def __call__(self) -> bool:
        return self.is_set


def _fit_sample(
    sample: Sample,
    start: Fit | None,
    rng: np.random.Generator,
    recipe: Recipe,
    n_states: int | str,
    n_init: int,
    settings: dict[str, Any],
    partial: bool,
) -> Fit:
    def attempt() -> Fit:
        if partial and start and start.counts:
            return stepwise_em(
                start, sample.images, sample.weights, settings["normalized"], settings["n_jobs"]
            )
        begin = start or grow(recipe, sample, n_states, rng, n_jobs=settings["n_jobs"])
        return run_em(begin, sample.images, sample.weights, **settings)

    # Priors differ between grown grammars, so attempts are compared by likelihood alone.
    best = max(
        (attempt() for _ in range(1 if start else n_init)), key=lambda fit: fit.log_likelihood
    )
    return replace(best, grammar=replace(best.grammar))  # without the charts that EM cached
