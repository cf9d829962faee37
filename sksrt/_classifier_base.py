"""How a classifier reads labelled images, makes its choice, and fits a grammar to each class."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, check_scalar, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted

from ._base import MOST_PIXELS, Advance, BaseSRT, Fits
from ._images import (
    Images,
    as_weights,
    validate_images,
    validate_mixed_images,
)
from ._parallel import Abandonment
from ._parameters import check_option, seed_from
from ._units import check_units, guarded_range
from .emissions import KINDS
from .grammar import Grammar
from .grammar.familiarity import Plausibility
from .grammar.intake import Intake
from .growth.base import Budget
from .growth.choosing.classes import Choice, ClassChooser
from .growth.choosing.cleaning import CleaningChooser
from .learning.calibration import scarcity
from .learning.classes import Labelled, in_units
from .learning.em import EM
from .learning.reservoir import Reservoir
from .learning.sample import Sample
from .learning.storage import packed, unpacked

MOST_CLASSES = 10_000


class BaseClassifier(BaseSRT):
    """The fitting half of :class:`sksrt.SRTClassifier`, which documents the parameters."""

    _emissions = tuple(KINDS)
    _reservoir: Reservoir | None = None  # of a stream that is still young
    _class_sizes: np.ndarray  # how many distinct images each class has had
    _weight_unit: float
    _intake: Intake | None
    _page_intake: Intake | None  # for the crops that locate cuts
    _growth_parameters = (*BaseSRT._growth_parameters, "speck_threshold")
    priors: Any
    speck_threshold: Any

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("grammars_", None)  # joblib would write their arrays a second time
        if self.__sklearn_is_fitted__():
            state["_fits"] = [tuple(map(packed, fits)) for fits in self._fits]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._fits = [tuple(map(unpacked, fits)) for fits in self._fits]
            self._publish()

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if isinstance(threshold := self.speck_threshold, str):
            check_option("speck_threshold", threshold, ["auto"], "a number, or None")
        elif threshold is not None and not check_scalar(threshold, "speck_threshold", Real) >= 1:
            raise ValueError(f"speck_threshold must be 1 or more; got {threshold}.")

    @staticmethod
    def _budget(n_images: float, n_cells: int) -> Budget:
        # More is always a little better.
        n_examples = np.clip(200 * n_images**0.66, min(14_400 / np.sqrt(n_cells), 1800), 9000)
        return Budget(n_examples, n_states=n_examples / 24)

    def _learn(self, batch: Labelled, resume: bool, advance: Advance) -> Iterator[Fits]:
        """Fit the classes, and yield as each is done."""
        self.class_prior_, seed = self._read_priors(), seed_from(self.random_state)
        if resume:
            samples = in_units(batch.samples(self._intake), self._weight_unit)
            yield from self._fit_classes(samples, seed, advance)
            return
        make_chooser = partial(
            ClassChooser, size=self._size, n_jobs=self.n_jobs, verbose=bool(self.verbose)
        )
        chooser = CleaningChooser(batch, seed, make_chooser)
        cleaning, choice = chooser.choose(self.init, self.emission, self.speck_threshold)
        samples, training = cleaning.samples, cleaning.chooser.training
        self._intake, self._weight_unit = cleaning.intake, cleaning.weight_unit
        self._adopt(choice, batch.images)
        yield from self._fit_classes(samples, seed, EM.converge)
        self._plausibility = Plausibility()
        if self._page_intake:
            grammars = [self.grammars_[k] for k in samples]
            # The first grammar takes images in for all, and the probe has been taken in already.
            grammars[0] = replace(grammars[0], intake=None)
            # Clutter makes new images fit as poorly as photographs can.
            is_cluttered = any(p.frame and p.frame.has_clutter for p in grammars[0].planes)
            are_figures = self._page_intake.ground is not None and not is_cluttered
            rng = training.rng("plausibility")
            self._plausibility = Plausibility.of(
                grammars, training.survey.probe, are_figures, rng, self.n_jobs
            )

    def _fit_classes(
        self, samples: dict[int, Sample], seed: int, advance: Advance
    ) -> Iterator[Fits]:
        seen = np.array([len(samples.get(k, ())) for k in range(len(self.classes_))])
        # A stream's batches add up, while a warm start sees its images again.
        combine = np.add if advance is EM.absorb else np.maximum
        self._class_sizes = combine(seen, self._class_sizes)
        with Abandonment() as is_abandoned:  # Ctrl-C reaches only this thread
            yield from self._fit_groups(samples, seed, advance, is_abandoned)
        self._publish()

    def _adopt(self, choice: Choice, images: Images) -> None:
        self._start_with(choice.growers, len(self.classes_))
        self._class_sizes = np.zeros(len(self.classes_), int)
        self._weights, self._size_effect = choice.weights, choice.size_effect
        self.init_, self.emission_ = choice.init, choice.emission
        self.temperature_ = choice.temperature
        self._value_range = 0.0, 0.0  # which refuses nothing
        if self._intake and any(grower.alphabet.uses_brightness for grower in choice.growers):
            self._value_range = guarded_range(self._intake.kept_channels(images))
        self._page_intake = self._intake and self._intake.for_crops()
        if self._intake and choice.is_density:
            self._intake = self._intake.for_densities()
        self.speck_threshold_ = self._intake and self._intake.speck_threshold

    def _publish(self) -> None:
        scarcities = scarcity(self._class_sizes)
        handicaps = self._size_effect * (scarcities[self._class_sizes > 0].max() - scarcities)
        self.grammars_: list[Any] = [None] * len(self._fits)
        self.lower_bounds_ = [np.empty(0)] * len(self._fits)
        for k, fits in enumerate(self._fits):
            if fits:
                own, *others = (
                    replace(f.grammar, weight=w) for f, w in zip(fits, self._weights, strict=True)
                )
                if self._intake:
                    own = replace(
                        own, intake=self._intake, others=tuple(others), handicap=handicaps[k]
                    )
                self.grammars_[k], self.lower_bounds_[k] = own, _summed_bounds(fits, self._weights)
        self.n_iter_ = max(map(len, self.lower_bounds_))
        self.converged_ = all(fit.converged for fits in self._fits for fit in fits)

    def _read_batch(
        self, X: ArrayLike, y: ArrayLike, sample_weight: Any, classes: Any, resume: bool
    ) -> Labelled:
        self._check_parameters()
        if resume:
            images = self._read_images(X)
        else:
            read = validate_images if isinstance(self.init, Grammar) else validate_mixed_images
            images = read(self, X, reset=True, most_pixels=MOST_PIXELS)
        labels = read_labels(y, images)
        if not resume:
            self.classes_ = np.unique(labels if classes is None else classes)
            if len(self.classes_) > MOST_CLASSES:
                raise ValueError(
                    f"There are {len(self.classes_):,} classes, and the limit is {MOST_CLASSES:,}."
                )
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes} differs from the earlier {self.classes_}.")
        if len(unknown := np.setdiff1d(labels, self.classes_)):
            raise ValueError(f"The labels {unknown} are not among the classes {self.classes_}.")
        codes = np.searchsorted(self.classes_, labels)
        return Labelled(images, codes, as_weights(sample_weight, len(images)))

    def _read_images(self, X: Any) -> Images:
        check_is_fitted(self)
        if (intake := self._intake) is None:
            return validate_images(self, X, reset=False)
        images = validate_mixed_images(
            self, X, reset=False, n_channels=intake.n_channels, most_pixels=MOST_PIXELS
        )
        check_units(intake.kept_channels(images), *self._value_range)
        return images

    def _read_priors(self) -> np.ndarray:
        n_classes = len(self.classes_)
        priors = (
            np.full(n_classes, 1 / n_classes)
            if self.priors is None
            else np.array(self.priors, float)
        )
        if priors.shape != (n_classes,) or priors.min() < 0 or not np.isclose(priors.sum(), 1):
            raise ValueError(
                f"priors must be {n_classes} probabilities that sum to 1; got {priors}."
            )
        return priors


def _summed_bounds(fits: Fits, weights: tuple[float, ...]) -> np.ndarray:
    """Return the planes' weighted objective after each step. One that has converged stays put."""
    n_steps = max(len(fit.lower_bounds) for fit in fits)
    steps = [
        fit.lower_bounds + fit.lower_bounds[-1:] * (n_steps - len(fit.lower_bounds)) for fit in fits
    ]
    return np.array(weights) @ np.array(steps)


def read_labels(y: Any, images: Images) -> np.ndarray:
    """Read one class label for each image."""
    if y is None:
        raise ValueError("SRTClassifier requires y to be passed, but the target y is None.")
    labels = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
    # That check also warns of many classes with few images each, which is usual here.
    if type_of_target(labels) not in ("binary", "multiclass"):
        check_classification_targets(labels)
    check_consistent_length(images, labels)
    return labels
