"""The density estimator."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ._base import MOST_PIXELS, Advance, BaseSRT
from ._images import as_weights, shape_of, validate_images
from ._parallel import chunk_slices, parallel_map
from ._parameters import generator_from, seed_from
from ._progress import fit_progress, with_callbacks
from ._state import all_or_nothing, saved_as
from ._units import check_units, guarded_range
from .emissions import KINDS
from .grammar import Grammar
from .grammar.inference import coherences, impute_all, log_likelihoods, parse_all
from .growth import Mosaic, Parts
from .growth.base import Budget
from .growth.choosing.density import choose_for_density
from .learning.continuity import Continuity
from .learning.em import EM, never
from .learning.sample import Rows, Sample
from .learning.training_set import TrainingSet, weight_unit
from .structure import ParseTree

_CHUNK_VALUES = 2**18


@saved_as("SRTDensity")
class SRTDensity(DensityMixin, BaseSRT):
    """An exact probability model of images: one spatial random tree grammar, fitted by EM.

    ``X`` is an array of shape (n_images, height, width[, channels]), a list of images, or flat
    rows. A NaN or masked pixel is unobserved, and is summed out.

    Parameters
    ----------
    n_states : int or "auto", default="auto"
        The grammar's size: the most prototypes of any one region, or the number of states for
        ``init="random"``.
    image_shape : tuple of int, optional
        (height, width[, channels]) of flat rows. Without it a row is a square if it can be, and
        otherwise one line of up to 64 pixels.
    init : {"prototypes", "random"}, Strategy or Grammar, default="prototypes"
        How the grammar is grown: a strategy from :mod:`sksrt.growth`, "prototypes" to have one
        chosen, or "random" for ``Dense()``. A given grammar keeps its terminals and its fixed
        productions.
    emission : {"auto", "categorical", "grey", "gaussian"}, default="auto"
        The terminals: the symbols seen in training, whole grey levels, or real values. "auto"
        takes the first of these that suits the values. On whole numbers all give probabilities.
    objective : {"normalized", "paper"}, default="normalized"
        Whether EM maximises the likelihood normalised over images of this shape, or the paper's
        ``P(u)``. Scores are normalised either way.
    max_iter : int, default=100
        The most EM steps.
    tol : float, default=1e-4
        EM stops when a step gains less than this many nats a pixel.
    n_init : int, default=1
        The number of starts, of which the likeliest is kept.
    warm_start : bool, default=False
        Whether ``fit`` goes on from the grammar fitted before. It starts afresh if a parameter
        that decides growth has changed.
    n_jobs : int, optional
        The number of joblib workers. Results do not depend on it.
    random_state : int or numpy.random.RandomState, optional
        The seed of growth and of ``sample``.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    grammar_ : Grammar
        The fitted grammar.
    init_ : Strategy or Grammar
        How the grammar was grown, with every "auto" resolved.
    emission_ : str
        The terminals. With ``init_``, it can be passed back to get the same model.
    lower_bounds_ : ndarray of shape (n_iter,)
        EM's objective after each step: the mean log likelihood, less the prior's penalty.
    n_iter_ : int
        The number of EM steps.
    converged_ : bool
        Whether the last step gained less than ``tol``.
    image_shape_ : tuple of int
        The shape of one image.
    n_features_in_ : int
        The number of values in one image.
    feature_names_in_ : ndarray of str
        The column names, if ``X`` was a data frame.

    Examples
    --------
    >>> from sksrt import SRTDensity
    >>> from sksrt.datasets import make_noisy_digits
    >>> X, y = make_noisy_digits(30, noise=0.05, random_state=0)
    >>> zeros = SRTDensity(random_state=0).fit(X[y == 0][:25])
    >>> zeros.score(X[y == 0][25:]) > zeros.score(X[y == 7]) + 10
    True
    >>> zeros.sample(2).shape
    (2, 14, 11)
    """

    _emissions = tuple(name for name, kind in KINDS.items() if kind.is_density)
    _continuity: Continuity | None = None

    @all_or_nothing
    @with_callbacks
    def fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> "SRTDensity":
        """Grow a grammar and fit it.

        Parameters
        ----------
        X : array-like
            The images.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_images,), optional
            How many times each image counts.

        Returns
        -------
        self
        """
        self._check_parameters()
        with fit_progress(self, X, y, "step", self.max_iter * self.n_init) as finish_step:
            self._learn(X, sample_weight, self._starts_warm(), EM.converge, finish_step)
        self._warn_at_cap()
        return self

    @all_or_nothing
    def partial_fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> "SRTDensity":
        """Learn from one more batch, by a step of stepwise EM.

        The first batch is fitted in full, and decides the terminals and the grammar's structure.
        Make it as large and as varied as memory allows.

        Parameters
        ----------
        X : array-like
            The images.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_images,), optional
            How many times each image counts.

        Returns
        -------
        self
        """
        self._check_parameters()
        self._learn(X, sample_weight, self._goes_on(), EM.absorb, never)
        return self

    def _read_images(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        images = validate_images(self, X, reset=False)
        if not isinstance(self.init, Grammar):
            check_units(images, *self._value_range)
        return images

    @staticmethod
    def _budget(n_images: float, n_cells: int) -> Budget:
        return Budget(n_examples=6000, n_states=128)

    def _learn(
        self,
        X: ArrayLike,
        sample_weight: Any,
        resume: bool,
        advance: Advance,
        should_stop: Callable[[], bool],
    ) -> None:
        if resume:
            images = self._read_images(X)
        else:
            images = validate_images(self, X, reset=True, most_pixels=MOST_PIXELS)
        weights, seed = as_weights(sample_weight, len(images)), seed_from(self.random_state)
        sample = Sample.distinct(Rows(images, np.arange(len(images))), weights)
        if not resume:
            self._weight_unit = weight_unit([sample])
        sample = Sample(sample.images, sample.weights / self._weight_unit)
        if not resume:
            training = TrainingSet([sample], seed)
            self._value_range = guarded_range(training.survey.probe)
            grower = choose_for_density(self.init, self.emission, training, self._size, self.n_jobs)
            self._start_with((grower,), n_groups=1)
            self.init_, self.emission_ = grower.init, grower.alphabet.name
            has_fixed_cuts = isinstance(grower.init, Mosaic | Parts)
            self._continuity = Continuity.of(training) if has_fixed_cuts else None
        ((fit,),) = self._fit_groups({0: sample}, seed, advance, should_stop)
        self.grammar_: Grammar = fit.grammar
        self.lower_bounds_ = np.array(fit.lower_bounds)
        self.n_iter_, self.converged_ = len(fit.lower_bounds), fit.converged

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return each image's log probability, or its log density for real values.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray of shape (n_images,)
            In nats.
        """
        images = self._read_images(X)
        progress = "Scoring" if self.verbose else None
        return log_likelihoods([self.grammar_], images, True, self.n_jobs, progress)[:, 0]

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Return the mean of :meth:`score_samples`.

        Parameters
        ----------
        X : array-like
            The images.
        y : None
            Ignored.

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean())

    def coherence(self, X: ArrayLike) -> np.ndarray:
        """Return how well the four quarters of each image fit together.

        This is the image's log probability less those of its quarters on their own. Unlike
        :meth:`score_samples`, it does not rank a plain image above a detailed one. To find
        anomalies, use :class:`SRTOutlierDetector`.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray of shape (n_images,)
            In nats.
        """
        images = self._read_images(X)
        return coherences(self.grammar_, images, self.n_jobs, "Scoring" if self.verbose else None)

    def bic(self, X: ArrayLike) -> float:
        """Return the Bayesian information criterion; lower is better.

        It counts every parameter in full, so it favours smaller grammars than cross-validation.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        float
        """
        scores = self.score_samples(X)
        return float(self.grammar_.n_parameters * np.log(len(scores)) - 2 * scores.sum())

    def sample(self, n_samples: int = 1) -> np.ndarray:
        """Draw images exactly from the model.

        Parameters
        ----------
        n_samples : int, default=1
            The number of images.

        Returns
        -------
        ndarray of shape (n_samples, height, width[, channels])
        """
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        images = self.grammar_.sample(
            self.image_shape_[:2], n_samples, generator_from(self.random_state)
        )
        return images.reshape(n_samples, *self.image_shape_)

    def parse(self, X: ArrayLike) -> list[ParseTree]:
        """Return the likeliest tree of each image.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        list of ParseTree
        """
        images = self._read_images(X)
        return parse_all(self.grammar_, images, n_jobs=self.n_jobs)

    def impute(self, X: ArrayLike) -> np.ndarray:
        """Replace each NaN or masked pixel with its expected value.

        This is the grammar's posterior mean, which ``grammar_.impute`` gives. In pictures of many
        tones, from 12 pixels a side, it is then mixed with a linear prediction that reaches across
        the grammar's cuts.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray
            Floats, shaped like ``X``.
        """
        images = self._read_images(X)
        filled = impute_all(self.grammar_, images, self.n_jobs)
        if self._continuity is not None:
            chunks = chunk_slices(len(images), _CHUNK_VALUES // images[0].size)
            tasks = [(images[rows], filled[rows]) for rows in chunks]
            filled = np.concatenate(list(parallel_map(self._continuity.refine, tasks, self.n_jobs)))
        return filled.reshape(shape_of(X, images.shape[3]))
