"""What the two grammar estimators share: their parameters, and fitting a grammar to each group."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from ._images import check_scale, validate_images
from ._parallel import parallel_map
from ._parameters import check_option
from .grammar import Counts, Grammar
from .grammar.em import Fit, run_em
from .grammar.growth import MOST_PIXELS, Recipe, choose_recipe, grow
from .grammar.sample import Sample
from .grammar.survey import Survey

MOST_STATES = 512


class BaseSRT(BaseEstimator):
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
        self._check_parameters()
        if resume:
            return self._read_images(X)
        images = validate_images(self, X, reset=True)
        if images.shape[1] * images.shape[2] > MOST_PIXELS:
            raise ValueError(
                f"Images of shape {self.image_shape_} are past the limit of {MOST_PIXELS:,} "
                "pixels. Scale them down, or cut them into patches."
            )
        return images

    def _read_images(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        images = validate_images(self, X, reset=False)
        if not isinstance(self.init, Grammar):
            check_scale(images, *self._value_range)
        return images

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _choose_recipe(self, samples: Sequence[Sample], rng: np.random.Generator) -> None:
        survey = Survey.of(samples, rng)
        self._value_range = float(survey.low), float(survey.high)
        self._recipe: Recipe | None = None
        if isinstance(self.init, str):
            choices = self.init, self.emission, self._for_classes
            self._recipe = choose_recipe(survey, samples, *choices, rng)

    def _fit_samples(
        self, samples: Sequence[Sample], starts: Sequence[Fit | None], rng: np.random.Generator
    ) -> list[Fit]:
        """Run EM on each sample, from its start or else from a new grammar."""
        alone = len(samples) == 1
        settings = {
            "normalized": self.objective == "normalized",
            "max_iter": self.max_iter,
            "tol": self.tol,
            "n_jobs": self.n_jobs if alone else 1,
        }
        if isinstance(self.init, Grammar):
            starts = [start or Fit(self.init, Counts.zeros_for(self.init)) for start in starts]
        common = self._recipe, self.n_states, self.n_init, settings, self.verbose > 0 and alone
        tasks = [
            (*own, *common) for own in zip(samples, starts, rng.spawn(len(samples)), strict=True)
        ]
        fits = list(
            parallel_map(_fit_sample, tasks, self.n_jobs, self._progress("Fitting", not alone))
        )
        if self.max_iter > 0 and not all(fit.converged for fit in fits):
            message = f"EM did not converge in {self.max_iter} steps. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return fits

    def _progress(self, title: str, wanted: bool = True) -> str | None:
        return title if self.verbose and wanted else None


def _fit_sample(
    sample: Sample,
    start: Fit | None,
    rng: np.random.Generator,
    recipe: Recipe,
    n_states: int | str,
    n_init: int,
    settings: dict[str, Any],
    show_steps: bool,
) -> Fit:
    def attempt() -> Fit:
        with tqdm(desc="EM", total=settings["max_iter"], disable=not show_steps) as bar:
            begin = start or grow(recipe, sample, n_states, rng, n_jobs=settings["n_jobs"])
            return run_em(begin, sample.images, sample.weights, on_step=bar.update, **settings)

    # Priors differ between grown grammars, so attempts are compared by likelihood alone.
    best = max(
        (attempt() for _ in range(1 if start else n_init)), key=lambda fit: fit.log_likelihood
    )
    return replace(best, grammar=replace(best.grammar))  # without the charts that EM cached
