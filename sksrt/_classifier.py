"""The classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from ._base import Advance, BaseSRT
from ._images import as_weights
from ._parallel import Abandonment
from ._progress import fit_progress, with_callbacks
from ._state import all_or_nothing, saved_as
from .emissions import KINDS, Alphabet, Survey
from .emissions.survey import informative_channels
from .grammar import Grammar
from .grammar.inference import parse_all
from .growth.base import Budget, Strategy
from .growth.held_out import held_out_temperature
from .learning.em import EM, Fit
from .learning.sample import Rows, Sample
from .structure import ParseTree


@saved_as("SRTClassifier")
class SRTClassifier(ClassifierMixin, BaseSRT):
    """A classifier of small images: one spatial random tree grammar a class, fitted by EM.

    ``X`` is an array of shape (n_images, height, width[, channels]), a list of images, or flat
    rows. A NaN or masked pixel is unobserved, and its terminal is summed out.

    Parameters
    ----------
    n_states : int or "auto", default="auto"
        Each grammar's size: the most prototypes of any one region, or the number of states for
        ``init="random"``.
    image_shape : tuple of int, optional
        (height, width[, channels]) of flat rows. Without it a row is a square if it can be, and
        otherwise one line of up to 64 pixels.
    init : {"prototypes", "random"}, Strategy or Grammar, default="prototypes"
        How grammars are grown: a strategy from :mod:`sksrt.growth`, "prototypes" to have one
        chosen, or "random" for ``Dense()``. From a given grammar, every class keeps its terminals
        and its fixed productions.
    emission : {"auto", "edges", "categorical", "grey", "gaussian"}, default="auto"
        The terminals: edge directions, the symbols seen in training, whole grey levels, or real
        values. "auto" takes edges for pictures, unless each class is one figure under noise.
    priors : array-like of shape (n_classes,), optional
        The classes' probabilities. By default they are equal: maximum likelihood.
    objective : {"normalized", "paper"}, default="normalized"
        Whether EM maximises the likelihood normalised over images of this shape, or the paper's
        ``P(u)``. Classes are compared by the normalised likelihood either way.
    max_iter : int, default=100
        The most EM steps.
    tol : float, default=1e-3
        EM stops when a step gains less than this many nats a pixel.
    n_init : int, default=1
        The number of starts for each class, of which the likeliest is kept.
    warm_start : bool, default=False
        Whether ``fit`` goes on from the grammars fitted before.
    n_jobs : int, optional
        The number of joblib workers. Results do not depend on it.
    random_state : int or numpy.random.RandomState, optional
        The seed of growth.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    grammars_ : list of Grammar
        One for each class; None for a class that has had no image with any weight.
    init_ : Strategy or Grammar
        How the grammars were grown, with every "auto" resolved.
    emission_ : str
        The terminals. With ``init_``, it can be passed back to get the same model.
    class_prior_ : ndarray of shape (n_classes,)
        The classes' probabilities.
    temperature_ : float
        What log likelihoods are divided by to give calibrated probabilities.
    lower_bounds_ : list of ndarray
        For each class, EM's objective after each step.
    n_iter_ : int
        The most EM steps that any class took.
    converged_ : bool
        Whether EM converged for every class.
    image_shape_ : tuple of int
        The shape of one image.
    n_features_in_ : int
        The number of values in one image.
    feature_names_in_ : ndarray of str
        The column names, if ``X`` was a data frame.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sksrt import SRTClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> classifier = SRTClassifier(random_state=0).fit(X[:100], y[:100])
    >>> classifier.predict(X[100:105])
    array([4, 0, 5, 3, 6])
    """

    _emissions = tuple(KINDS)

    def __init__(
        self,
        n_states: int | str = "auto",
        *,
        image_shape: tuple[int, ...] | None = None,
        init: str | Strategy | Grammar = "prototypes",
        emission: str = "auto",
        priors: ArrayLike | None = None,
        objective: str = "normalized",
        max_iter: int = 100,
        tol: float = 1e-3,
        n_init: int = 1,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n_states,
            image_shape=image_shape,
            init=init,
            emission=emission,
            objective=objective,
            max_iter=max_iter,
            tol=tol,
            n_init=n_init,
            warm_start=warm_start,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.priors = priors

    @all_or_nothing
    @with_callbacks
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "SRTClassifier":
        """Grow a grammar for each class and fit it.

        Parameters
        ----------
        X : array-like
            The images.
        y : array-like of shape (n_images,)
            The labels.
        sample_weight : array-like of shape (n_images,), optional
            How many times each image counts.

        Returns
        -------
        self
        """
        resume = self.warm_start and self.__sklearn_is_fitted__()
        samples = self._read_samples(X, y, sample_weight, None, resume)
        with fit_progress(self, X, y, "class", len(samples)) as finish_step:
            for _ in self._learn(samples, resume, EM.converge):
                finish_step()
        self._warn_at_cap()
        return self

    @all_or_nothing
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> "SRTClassifier":
        """Learn from one more batch, by a step of stepwise EM for each class in it.

        The first batch decides the terminals and the temperature, and the first images of a class
        decide its grammar's structure. Make that batch as large and as varied as memory allows.

        Parameters
        ----------
        X : array-like
            The images.
        y : array-like of shape (n_images,)
            The labels.
        classes : array-like of shape (n_classes,), optional
            Every label that will ever appear. Required in the first call.
        sample_weight : array-like of shape (n_images,), optional
            How many times each image counts.

        Returns
        -------
        self
        """
        resume = self.__sklearn_is_fitted__()
        if classes is None and not resume:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        samples = self._read_samples(X, y, sample_weight, classes, resume)
        list(self._learn(samples, resume, EM.absorb))
        return self

    def _channels_to_keep(self, images: np.ndarray) -> tuple[int, int]:
        is_given = isinstance(self.init, Grammar)
        return super()._channels_to_keep(images) if is_given else informative_channels(images)

    def _usual_terminals(self, strategy: Strategy, survey: Survey) -> type[Alphabet]:
        return strategy.usual_terminals(survey)

    @staticmethod
    def _budget(n_images: float, n_cells: int) -> Budget:
        # More is always a little better. These sizes keep a fit quicker than a small network's.
        n_examples = np.clip(330 * n_images**0.45, min(14_400 / np.sqrt(n_cells), 1800), 5500)
        return Budget(n_examples, n_states=n_examples / 24)

    def _learn(self, samples: dict[int, Sample], resume: bool, advance: Advance) -> Iterator[Fit]:
        """Fit the classes, and yield as each is done."""
        self.class_prior_ = self._read_priors()
        if not resume:
            training = self._start_afresh(list(samples.values()), len(self.classes_))
            self.temperature_ = held_out_temperature(self._grower, training, self.n_jobs)
        with Abandonment() as is_abandoned:  # Ctrl-C reaches only this thread
            yield from self._fit_groups(samples, advance, is_abandoned)
        self.grammars_ = [fit and fit.grammar for fit in self._fits]
        self.lower_bounds_ = [np.array(fit.lower_bounds if fit else ()) for fit in self._fits]
        self.n_iter_ = max(map(len, self.lower_bounds_))
        self.converged_ = all(fit.converged for fit in self._fits if fit)

    def _read_samples(
        self, X: ArrayLike, y: ArrayLike, sample_weight: Any, classes: Any, resume: bool
    ) -> dict[int, Sample]:
        """Return the images of each class that has any, by the class's position."""
        self._check_parameters()
        images = self._read_training_images(X, resume)
        labels = _read_labels(y, images)
        if not resume:
            self.classes_ = np.unique(labels if classes is None else classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes} differs from the earlier {self.classes_}.")
        if len(unknown := np.setdiff1d(labels, self.classes_)):
            raise ValueError(f"The labels {unknown} are not among the classes {self.classes_}.")
        weights, codes = (
            as_weights(sample_weight, len(images)),
            np.searchsorted(self.classes_, labels),
        )
        rows = {k: np.flatnonzero(codes == k) for k in np.unique(codes[weights > 0]).tolist()}
        return {k: Sample.distinct(Rows(images, own), weights[own]) for k, own in rows.items()}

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

    def _joint_scores(self, images: np.ndarray) -> np.ndarray:
        known = [k for k, grammar in enumerate(self.grammars_) if grammar]
        scores = np.full((len(images), len(self.classes_)), -np.inf)
        scores[:, known] = self._scores([self._fits[k].grammar for k in known], images)
        with np.errstate(divide="ignore"):
            scores = scores / self.temperature_ + np.log(self.class_prior_)
        if len(impossible := np.flatnonzero(np.isneginf(scores.max(1)))):
            raise ValueError(f"No class's grammar can produce the images {impossible[:10]}.")
        return scores

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return each class's log likelihood over ``temperature_``, plus its log prior.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray of shape (n_images, n_classes), or (n_images,) for two classes
            For two classes, the second's score less the first's.
        """
        scores = self._joint_scores(self._read_images(X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class of each image.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray of shape (n_images,)
        """
        winners = self._joint_scores(self._read_images(X)).argmax(1)
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the calibrated probability of each class.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray of shape (n_images, n_classes)
        """
        probabilities = softmax(self._joint_scores(self._read_images(X)), 1)
        return np.maximum(probabilities, np.finfo(float).tiny)  # keeps a log loss finite

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the log of :meth:`predict_proba`.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray of shape (n_images, n_classes)
        """
        return np.log(self.predict_proba(X))

    def parse(self, X: ArrayLike, y: ArrayLike | None = None) -> list[ParseTree]:
        """Return the likeliest tree of each image under one class's grammar.

        Parameters
        ----------
        X : array-like
            The images.
        y : array-like of shape (n_images,), optional
            The class to parse each image as. By default, the predicted one.

        Returns
        -------
        list of ParseTree
        """
        images = self._read_images(X)
        labels = self.predict(X) if y is None else _read_labels(y, images)
        grammars = dict(zip(self.classes_.tolist(), self.grammars_, strict=True))
        trees: dict[int, ParseTree] = {}
        for label in np.unique(labels).tolist():
            if not (grammar := grammars.get(label)):
                raise ValueError(f"There is no grammar for the label {label!r}.")
            rows = np.flatnonzero(labels == label)
            trees.update(
                zip(rows, parse_all(grammar, images[rows], n_jobs=self.n_jobs), strict=True)
            )
        return [trees[row] for row in range(len(images))]


def _read_labels(y: Any, images: np.ndarray) -> np.ndarray:
    if y is None:
        raise ValueError("SRTClassifier requires y to be passed, but the target y is None.")
    labels = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
    check_classification_targets(labels)
    check_consistent_length(images, labels)
    return labels
