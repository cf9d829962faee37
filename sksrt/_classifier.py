"""The classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ._classifier_base import BaseClassifier, read_labels
from ._images import (
    Images,
    as_image,
    check_channels,
)
from ._progress import fit_progress, with_callbacks
from ._state import all_or_nothing, saved_as
from .grammar import Grammar
from .grammar.explanation import explain_all
from .grammar.familiarity import Assessment, assess
from .grammar.inference import log_likelihoods, parse_all
from .grammar.location import Figures, Verdicts, locate_figures
from .growth.base import Strategy
from .learning.em import EM
from .learning.reservoir import Reservoir
from .structure import ParseTree

MOST_PAGE_PIXELS = 4096 * 4096
_LEAST_LOG_PROBABILITY = -1e30  # stands for an impossible class, so that scores stay finite


@saved_as("SRTClassifier")
class SRTClassifier(ClassifierMixin, BaseClassifier):
    """A classifier of small images: one spatial random tree grammar a class, fitted by EM.

    ``X`` is an array of shape (n_images, height, width[, channels]), a list of images of any
    sizes, or flat rows.
    A NaN or masked pixel is unobserved, and its terminal is summed out.

    Parameters
    ----------
    n_states : int or "auto", default="auto"
        Each grammar's size: the most prototypes of any one region, or the number of states for
        ``init="random"``.
    image_shape : tuple of int, optional
        (height, width[, channels]) of flat rows. Without it a row is a square if it can be, and
        otherwise one line of up to 64 pixels.
    init : {"prototypes", "random"}, Strategy or Grammar, default="prototypes"
        How grammars are grown. "prototypes" weighs several strategies by the evidence of held-out
        training images. A strategy from :mod:`sksrt.growth` is used as it is, and "random" is
        ``Dense()``. From a given grammar, every class keeps its terminals and fixed productions.
    emission : str or tuple of str, default="auto"
        The terminals: "learned", "reflectance", "surface", "tones", "grain", "contrast",
        "edges", "categorical", "grey" or "gaussian"; see :doc:`classifier`. "auto" chooses by
        held-out images. For a ``Blend``, a tuple names each strategy's.
    priors : array-like of shape (n_classes,), optional
        The classes' probabilities. By default they are equal: maximum likelihood.
    speck_threshold : float, "auto" or None, default="auto"
        How far a lone pixel must stand out, from 1 up, to be taken as hot or dead;
        see :doc:`usage`. "auto" fits it to the training images. None keeps them all.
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
        Whether ``fit`` goes on from the grammars fitted before. It starts afresh if a parameter
        that decides growth has changed.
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
    emission_ : str or tuple of str
        The terminals. With ``init_``, it can be passed back to get the same model.
    speck_threshold_ : float or None
        The threshold in use. At infinity, only specks far outside the training range are dropped.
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
    image_shape_ : tuple of int or None
        The shape of one image; None after images of mixed sizes.
    n_features_in_ : int or None
        The number of values in one image; None after images of mixed sizes.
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

    def __init__(
        self,
        n_states: int | str = "auto",
        *,
        image_shape: tuple[int, ...] | None = None,
        init: str | Strategy | Grammar = "prototypes",
        emission: Any = "auto",
        priors: ArrayLike | None = None,
        speck_threshold: float | str | None = "auto",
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
        self.speck_threshold = speck_threshold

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
        resume = self._starts_warm()
        batch = self._read_batch(X, y, sample_weight, None, resume)
        self._reservoir = None
        with fit_progress(
            self, X, y, "class", len(np.unique(batch.codes[batch.weights > 0]))
        ) as step:
            for _ in self._learn(batch, resume, EM.converge):
                step()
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

        While the stream is young, a bounded sample of it is kept. Each time that has grown much,
        the choice is made and the grammars are grown again, so nothing hinges on the first batch.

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
        resume = self._goes_on()
        if classes is None and not resume:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        batch = self._read_batch(X, y, sample_weight, classes, resume)
        if not resume and not isinstance(self.init, Grammar):
            self._reservoir = Reservoir.empty(len(self.classes_), batch.images[0].size)
        if (reservoir := self._reservoir) is not None:
            chooses = reservoir.calls_for_a_choice(batch)
            after = reservoir.after(batch, chooses)
            self._reservoir = None if after.is_settled else after
            if chooses:
                batch, resume = reservoir.joined(batch), False
        list(self._learn(batch, resume, EM.absorb))
        return self

    @property
    def _known(self) -> list[int]:
        """The positions of the classes that have a grammar."""
        return [k for k, grammar in enumerate(self.grammars_) if grammar]

    @property
    def _known_grammars(self) -> list[Grammar]:
        return [self.grammars_[k] for k in self._known]

    @property
    def _progress(self) -> str | None:
        return "Scoring" if self.verbose else None

    def _assess(self, X: ArrayLike) -> Assessment:
        images = self._read_images(X)
        return assess(self._known_grammars, images, self.n_jobs, self._progress)

    def _log_posteriors(self, found: Assessment) -> np.ndarray:
        return self._normalized(found.scores * self._plausibility.of_images(found)[:, None])

    def _normalized(self, known: np.ndarray) -> np.ndarray:
        """Turn the known classes' scores into all the classes' log posteriors."""
        scores = np.full((len(known), len(self.classes_)), -np.inf)
        scores[:, self._known] = known
        with np.errstate(divide="ignore"):
            scores = scores / self.temperature_ + np.log(self.class_prior_)
        if len(impossible := np.flatnonzero(np.isneginf(scores.max(1)))):
            raise ValueError(f"No class's grammar can produce the images {impossible[:10]}.")
        return np.maximum(log_softmax(scores, 1), _LEAST_LOG_PROBABILITY)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return each class's log posterior probability, or for two classes the log odds.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray of shape (n_images, n_classes), or (n_images,) for two classes
            Always finite. The odds are those of the second class.
        """
        scores = self._log_posteriors(self._assess(X))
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
        images = self._read_images(X)
        if np.ptp(self.class_prior_):
            found = assess(self._known_grammars, images, self.n_jobs, self._progress)
            return self.classes_[self._log_posteriors(found).argmax(1)]
        # An image's plausibility scales all its scores, so without a prior it changes no answer.
        scores = log_likelihoods(self._known_grammars, images, True, self.n_jobs, self._progress)
        return self.classes_[self._normalized(scores).argmax(1)]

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
        probabilities = np.exp(self._log_posteriors(self._assess(X)))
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

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return how well each image fits any class: low for blanks, noise and unknown classes.

        It is the share that the best class explains of what an average class leaves unexplained,
        from 0 to 1. It falls below 0 for an image that is no picture of the training kind.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray of shape (n_images,)
        """
        found = self._assess(X)
        return found.fit + np.log(self._plausibility.of_images(found))

    def locate(self, image: ArrayLike) -> Figures:
        """Find the trained figures on a page, and read them line by line.

        The page's ground must be plain, as that of the training images was. Its figures may be
        lighter or darker, may touch, and may have any one size.

        Parameters
        ----------
        image : array-like of shape (height, width[, channels])
            The page, of up to 4096×4096 pixels.

        Returns
        -------
        Figures
            With ``boxes``, ``labels``, ``scores`` and ``lines``, in reading order.
        """
        check_is_fitted(self)
        if not (intake := self._page_intake) or not intake.ground:
            raise ValueError(
                "locate finds figures on a plain ground, and this classifier was not grown from "
                "such figures. Cut the image into windows, and use predict and score_samples."
            )
        page = as_image(image, intake.n_channels)
        check_channels(page.shape, intake.n_channels)
        if page.shape[0] * page.shape[1] > MOST_PAGE_PIXELS:
            raise ValueError(
                f"A page of shape {page.shape[:2]} is past the limit of {MOST_PAGE_PIXELS:,} "
                "pixels. Cut it into pieces."
            )
        grammars = [replace(self.grammars_[k], intake=intake) for k in self._known]

        def judge(pieces: np.ndarray) -> Verdicts:
            found = assess(grammars, pieces, self.n_jobs)
            posteriors = np.exp(self._log_posteriors(found))
            fits = found.fit / self._plausibility.typical_fit * self._plausibility.of_images(found)
            return Verdicts(posteriors.argmax(1), posteriors.max(1), fits)

        page = intake.cleaned(page[None])[0]
        figures = locate_figures(page, intake.ground.band, 1 / intake.ground.flattest, judge)
        return replace(figures, labels=self.classes_[figures.labels])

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
        codes = self._codes_of(self.predict(X) if y is None else y, images)
        trees: dict[int, ParseTree] = {}
        for code in np.unique(codes).tolist():
            rows = np.flatnonzero(codes == code)
            own = [images[row] for row in rows] if isinstance(images, list) else images[rows]
            trees.update(
                zip(rows, parse_all(self.grammars_[code], own, n_jobs=self.n_jobs), strict=True)
            )
        return [trees[row] for row in range(len(images))]

    def explain(self, X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray | list[np.ndarray]:
        """Return each pixel's share of the log odds of a class against its best rival.

        The log odds are the class's log likelihood less the rival's, over ``temperature_``. Each
        map sums to them exactly. A positive pixel speaks for the class.

        Parameters
        ----------
        X : array-like
            The images.
        y : array-like of shape (n_images,), optional
            The class to explain for each image. By default, the predicted one.

        Returns
        -------
        ndarray of shape (n_images, height, width), or a list for images of mixed sizes
        """
        images, known = self._read_images(X), self._known
        if len(known) < 2:
            raise ValueError("There are no odds to explain until two classes have had images.")
        if y is None and np.ptp(self.class_prior_):
            y = self.predict(X)  # with equal priors it is the likeliest, which comes for nothing
        chosen = None if y is None else np.searchsorted(known, self._codes_of(y, images))
        maps = explain_all(self._known_grammars, images, chosen, self.n_jobs)
        maps = [shares / self.temperature_ for shares in maps]
        return maps if isinstance(images, list) else np.stack(maps)

    def _codes_of(self, y: ArrayLike, images: Images) -> np.ndarray:
        """Return the position of each label's class, which must have a grammar."""
        codes = {label: k for k, label in enumerate(self.classes_.tolist()) if self.grammars_[k]}
        try:
            return np.array([codes[label] for label in read_labels(y, images).tolist()])
        except KeyError as label:
            raise ValueError(f"There is no grammar for the label {label}.") from None
