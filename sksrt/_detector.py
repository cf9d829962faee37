"""The outlier detector."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ._base import MOST_PIXELS
from ._images import validate_images
from ._parallel import Abandonment, chunk_slices, interruptibly, on_this_backend, parallel_map
from ._parameters import check_option, seed_from
from ._progress import CallbackSupportMixin, fit_progress, with_callbacks
from ._state import all_or_nothing, saved_as
from ._units import check_units, guarded_range
from .growth.inspection import N_STAGES, Inspector
from .learning.sample import Rows, Sample
from .learning.training_set import TrainingSet

_CHUNK_VALUES = 2**18


@saved_as("SRTOutlierDetector")
class SRTOutlierDetector(OutlierMixin, CallbackSupportMixin, BaseEstimator):
    """Learns from a few good images, and says whether another is wrong, and where.

    It finds both a small defect and a whole image of another kind. One good image is enough, a
    few bad ones among them do little harm, and repeated ones count once. ``X`` is an array of shape
    (n_images, height, width[, channels]), a list of images, or flat rows. A NaN or masked pixel is
    unobserved.

    Parameters
    ----------
    contamination : float or "auto", default="auto"
        The share of the training images that ``predict`` refuses, up to 0.5. "auto" sets the
        threshold on held-out images instead, so that about 95% of new good images pass. Prefer
        it, since a model flatters its own training images.
    image_shape : tuple of int, optional
        (height, width[, channels]) of flat rows. Without it a row is a square if it can be, and
        otherwise one line of up to 64 pixels.
    n_jobs : int, optional
        The number of joblib workers. Results do not depend on it.
    random_state : int or numpy.random.RandomState, optional
        The seed of the folds and of the distorted copies.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    offset_ : float
        The value of :meth:`score_samples` below which an image is an outlier.
    image_shape_ : tuple of int
        The shape of one image.
    n_features_in_ : int
        The number of values in one image.
    feature_names_in_ : ndarray of str
        The column names, if ``X`` was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from sksrt import SRTOutlierDetector
    >>> tiles = np.random.default_rng(0).normal(100, 5, (22, 32, 32))
    >>> tiles[21, 20:23, 8:11] -= 40
    >>> detector = SRTOutlierDetector(random_state=0).fit(tiles[:20])
    >>> detector.predict(tiles[20:])
    array([ 1, -1])
    >>> where = detector.anomaly_map(tiles[21:])[0]
    >>> bool(where[21, 9] > 1 > where[5, 25])
    True
    """

    def __init__(
        self,
        contamination: float | str = "auto",
        *,
        image_shape: tuple[int, ...] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.contamination = contamination
        self.image_shape = image_shape
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    @all_or_nothing
    @with_callbacks
    def fit(self, X: ArrayLike, y: Any = None) -> "SRTOutlierDetector":
        """Learn what good images are like.

        Parameters
        ----------
        X : array-like
            The good images.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        if isinstance(self.contamination, str):
            check_option("contamination", self.contamination, ["auto"], "a number")
        else:
            limits = {"min_val": 0, "max_val": 0.5, "include_boundaries": "right"}
            check_scalar(self.contamination, "contamination", Real, **limits)
        images = validate_images(self, X, reset=True, most_pixels=MOST_PIXELS)
        distinct = Sample.distinct(Rows(images, np.arange(len(images))), np.ones(len(images)))
        once_each = Sample(distinct.images, np.ones(len(distinct)))
        training = TrainingSet([once_each], seed_from(self.random_state))
        self._value_range = guarded_range(training.survey.probe)
        with fit_progress(self, X, y, "stage", N_STAGES) as finish_step:
            self._inspector = self._inspect(training, finish_step)
        if isinstance(self.contamination, str):
            self.offset_ = -self._inspector.limit
        else:
            scores = -self._map(self._inspector.strangeness, images)
            self.offset_ = float(np.quantile(scores, self.contamination))
        return self

    def _inspect(self, training: TrainingSet, finish_step: Callable[[], bool]) -> Inspector:
        """Learn. On very large images single steps take seconds, and Ctrl-C must not wait."""
        with Abandonment() as is_abandoned:

            def finish_or_give_up() -> bool:
                if is_abandoned():
                    raise KeyboardInterrupt
                return finish_step()

            work = on_this_backend(partial(Inspector.of, training, self.n_jobs, finish_or_give_up))
            return interruptibly(work, Inspector.n_values(training))

    def _read_images(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        images = validate_images(self, X, reset=False)
        check_units(images, *self._value_range)
        return images

    def _map(self, work: Callable[[np.ndarray], np.ndarray], images: np.ndarray) -> np.ndarray:
        tasks = [(images[s],) for s in chunk_slices(len(images), _CHUNK_VALUES // images[0].size)]
        progress = "Scoring" if self.verbose else None
        return np.concatenate(list(parallel_map(work, tasks, self.n_jobs, progress)))

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return how normal each image is; the lower, the stranger.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray of shape (n_images,)
            A step of 1 is about one standard deviation of the good images' scores.
        """
        images = self._read_images(X)
        return -self._map(self._inspector.strangeness, images)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return :meth:`score_samples` less ``offset_``, which is negative for outliers.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray of shape (n_images,)
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return 1 for each good image, and -1 for each outlier.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray of shape (n_images,)
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def anomaly_map(self, X: ArrayLike) -> np.ndarray:
        """Return how strange the surroundings of each pixel are.

        Parameters
        ----------
        X : array-like
            The images.

        Returns
        -------
        ndarray of shape (n_images, height, width)
            The log of how many times further from the model a place is than is usual. Good places
            are near 0 or below, and plain defects above 1.
        """
        images = self._read_images(X)
        return self._map(self._inspector.maps, images)
