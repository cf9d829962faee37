"""The quadtree segmenter."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from . import _migration
from ._images import Images, as_image, check_channels, validate_images, validate_mixed_images
from ._parameters import check_option, generator_from
from ._progress import CallbackSupportMixin, fit_progress, with_callbacks
from ._state import all_or_nothing, saved_as, stamped, unstamped
from ._units import check_units, guarded_range
from .quadtree import Quadtree, outputs, posterior, sampling
from .quadtree.batches import map_images
from .quadtree.choices import Fixed
from .quadtree.coding.code import code_length
from .quadtree.fitting import MOST_STEPS, Fit, fit_model
from .quadtree.inpainting.fill import inpaint, with_holes
from .quadtree.limits import LONGEST_SIDE, check_size, check_sizes
from .quadtree.model import Model
from .quadtree.neighbors import MOST_NEIGHBORS
from .quadtree.textures.fitting import count_to_fit, fit_textures
from .quadtree.textures.mixture import Textures
from .quadtree.textures.scribbles import Scribbles
from .quadtree.textures.search import FINAL_STEPS, MOST_TEXTURES


@saved_as("QuadtreeARSegmenter")
class QuadtreeARSegmenter(CallbackSupportMixin, TransformerMixin, BaseEstimator):
    """Cuts images into square blocks, each with its own autoregressive model.

    The posterior over all quadtrees of an image is exact, and takes time linear in the pixels.
    ``fit`` learns the prior. ``X`` is an array of shape (n_images, height, width[, channels]), a
    list of images of any sizes, or flat rows. :meth:`segment`, :meth:`code_length` and
    :meth:`inpaint` take one image of any size, with the training images' channels and units. NaN
    and masked pixels are missing, and so are wild values such as hot pixels and no-data codes.

    Parameters
    ----------
    n_neighbors : int, default=12
        How many of the nearest earlier pixels predict a pixel, from 0 to 24.
    split_prob : float or sequence of float, optional
        The prior probability that a block splits, or one for each depth of a training image's
        tree. By default it is learned for each size of block.
    min_block_size : int, default=4
        The side of the smallest block, a power of two.
    coef_prior : tuple of (mean, precision), optional
        A fixed normal prior on the coefficients: the neighbours', then a constant. The mean is a
        number or a vector, and the precision a number, a diagonal or a matrix; it is multiplied by
        the leaf's noise precision. By default it is learned.
    noise_prior : tuple of (shape, rate), optional
        A fixed gamma prior on the noise precision, which is then the same throughout a leaf. By
        default it is learned, along with how noise grows with local contrast.
    n_textures : int or "auto", optional
        Also learn this many textures, up to 32, and say which one each pixel has. "auto" finds the
        number. With scribbles, None and "auto" both mean just the scribbled labels.
    output : {"depth", "labels", "textures", "features"}, default="depth"
        What ``transform`` returns: each pixel's depth in the likeliest tree, its leaf, or its
        texture; or a short descriptor of the image.
    image_shape : tuple of int, optional
        (height, width[, channels]) of flat rows. Without it a row is a square if it can be, and
        otherwise one line of up to 64 pixels.
    n_jobs : int, optional
        The number of joblib workers, over images or over the tiles of a large one. Results do not
        depend on it.
    random_state : int or numpy.random.RandomState, optional
        The seed of ``sample`` and of ``inpaint``. Nothing else is random.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    n_textures_ : int or None
        The number of textures, if there are any.
    texture_labels_ : ndarray of shape (``n_textures_``,) or None
        Their labels in rising order: the scribbled ones and the next numbers, or those from 0.
    split_prob_ : ndarray
        The prior probability of a split at each depth of the largest training image's tree.
    neighbors_ : list of ndarray of shape (n, 3)
        For each channel, the (channel, dy, dx) of the pixels that predict it.
    coef_prior_ : list of tuple
        For each channel, the coefficients' prior (mean, precision).
    noise_prior_ : ndarray of shape (n_channels, 2)
        For each channel, the noise precision's prior (shape, rate).
    noise_gains_ : list of ndarray
        For each channel, a pixel's variance times ``τ``, as a constant and then the weight of the
        absolute difference across each pair of neighbours that share a side.
    offset_ : float
        What is subtracted from every pixel before the regression; 0 if ``coef_prior`` is fixed.
    lower_bounds_ : ndarray
        At each EM step, the log evidence of a sample of the training images in nats a value,
        less an allowance for rounding.
    n_iter_ : int
        The number of EM steps, at most 60.
    converged_ : bool
        Whether the last step gained under 3e-4 nats a value. Inference is exact either way.
    image_shape_ : tuple of int or None
        The shape of one training image; None for mixed sizes.
    n_features_in_ : int or None
        The number of values in one training image.
    feature_names_in_ : ndarray of str
        The column names, if ``X`` was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from sksrt import QuadtreeARSegmenter
    >>> image = np.random.default_rng(0).normal(size=(64, 64))
    >>> image[:32, 32:] *= 5
    >>> segmenter = QuadtreeARSegmenter().fit([image])
    >>> segmenter.segment(image).boxes
    array([[ 0,  0, 32, 32],
           [ 0, 32, 32, 64],
           [32,  0, 64, 32],
           [32, 32, 64, 64]])
    >>> segmenter.transform([image]).shape
    (1, 4096)
    """

    def __init__(
        self,
        n_neighbors: int = 12,
        *,
        split_prob: float | ArrayLike | None = None,
        min_block_size: int = 4,
        coef_prior: tuple[ArrayLike, ArrayLike] | None = None,
        noise_prior: tuple[float, float] | None = None,
        n_textures: int | str | None = None,
        output: str = "depth",
        image_shape: tuple[int, ...] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.split_prob = split_prob
        self.min_block_size = min_block_size
        self.coef_prior = coef_prior
        self.noise_prior = noise_prior
        self.n_textures = n_textures
        self.output = output
        self.image_shape = image_shape
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    @with_callbacks
    def fit(
        self, X: ArrayLike, y: Any = None, *, scribbles: ArrayLike | None = None
    ) -> "QuadtreeARSegmenter":
        """Learn the prior by maximising the evidence, and the textures if there are any.

        Parameters
        ----------
        X : array-like
            The images.
        y : None
            Ignored.
        scribbles : sequence of array-like of shape (height, width), optional
            For each image, whole numbers that name the textures of some pixels, and -1 elsewhere.
            A stroke or two in each region is enough; the textures are learned from all pixels.

        Returns
        -------
        self
        """
        self._check_parameters()
        self._check_output(self.n_textures is not None or scribbles is not None)
        images = validate_mixed_images(self, X, reset=True)
        check_sizes(images, int(self.min_block_size))
        strokes = None if scribbles is None else Scribbles.read(scribbles, images)
        n_textures = count_to_fit(self.n_textures, strokes)
        has_textures = self.n_textures is not None or strokes is not None
        n_neighbors, choices = int(self.n_neighbors), (self.split_prob, self.coef_prior)
        fixed = Fixed.read(*choices, self.noise_prior, n_neighbors, images[0].shape[2])
        with fit_progress(self, X, y, "step", MOST_STEPS + FINAL_STEPS * has_textures) as finish:
            fit = fit_model(
                images, n_neighbors, int(self.min_block_size), fixed, self.n_jobs, finish
            )
            self._model: Model = fit.model
            self._units = guarded_range(images)
            self._textures: Textures | None = None
            if has_textures:
                self._textures = fit_textures(fit.model, images, n_textures, strokes, finish)
            self._publish(fit)
        return self

    def _publish(self, fit: Fit) -> None:
        model, history, textures = fit.model, fit.history, self._textures
        self.n_textures_ = None if textures is None else len(textures.names)
        self.texture_labels_ = None if textures is None else textures.names
        levels = model.splitting_levels(model.n_levels(*model.largest_shape))
        self.split_prob_ = model.split_probs[list(levels)]
        self.neighbors_ = [prior.taps[:-2].copy() for prior in model.priors]
        self.coef_prior_ = [(prior.mean.copy(), prior.precision.copy()) for prior in model.priors]
        self.noise_gains_ = [prior.gains.copy() for prior in model.priors]
        self.noise_prior_ = np.array([(prior.shape, prior.rate) for prior in model.priors])
        self.offset_, self.converged_ = model.offset, fit.converged
        self.lower_bounds_, self.n_iter_ = np.array(history), len(history)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Segment each image, and return what ``output`` asks for.

        Parameters
        ----------
        X : array-like
            Images of any sizes for ``output="features"``, and otherwise of the training shape.

        Returns
        -------
        ndarray of shape (n_images, n_features_out)
            A flat map of height × width whole numbers, or floats for ``output="features"``.
        """
        check_is_fitted(self)
        self._check_output(self._textures is not None)
        self._check_columns()
        images = self._read_images(X, any_size=self.output == "features")
        describe = partial(outputs.transform, self._model, self._textures, self.output)
        return self._map(describe, images, "Segmenting")

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Name the columns of :meth:`transform`.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the names seen in ``fit``.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        self._check_columns()
        if self.image_shape_ is not None:
            OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # for its checks
        if self.output == "features":
            return np.array(outputs.feature_names(self._model, self._textures), object)
        places = np.ndindex(self._model.largest_shape)
        return np.array([f"{self.output}_{y}_{x}" for y, x in places], object)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return each image's log evidence: its log density, with trees and leaves summed out.

        Only the known pixels count.

        Parameters
        ----------
        X : array-like
            Images of any sizes.

        Returns
        -------
        ndarray of shape (n_images,)
            In nats.
        """
        images = self._read_images(X, any_size=True)
        return self._map(partial(posterior.log_evidence, self._model), images, "Scoring")

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Return the mean of :meth:`score_samples`.

        Parameters
        ----------
        X : array-like
            Images of any sizes.
        y : None
            Ignored.

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean())

    def segment(self, image: ArrayLike) -> Quadtree:
        """Return the likeliest quadtree of one image, and its textures if there are any.

        Parameters
        ----------
        image : array-like of shape (height, width[, channels])
            An image of any size.

        Returns
        -------
        Quadtree
        """
        pixels = self._read_image(image)
        check_size(pixels.shape, self._model.min_block_size, self.n_textures_ or 0)
        return outputs.segment(self._model, self._textures, pixels, self.n_jobs)

    def code_length(self, image: ArrayLike) -> float:
        """Return the length of a lossless code for one image, in bits.

        The decoder is taken to know the prior, the image's shape and whether it is of ``bool``.
        Which levels the image uses, and where it is missing, are part of the code. The quadtrees'
        predictions are refined as the image is read, unless ``coef_prior`` and ``noise_prior`` are
        both fixed, which gives the published Bayes code.

        Parameters
        ----------
        image : array-like of shape (height, width[, channels])
            An image of any size, of whole numbers.

        Returns
        -------
        float
        """
        pixels = self._read_image(image)
        is_published = self.coef_prior is not None and self.noise_prior is not None
        return code_length(self._model, pixels, is_refined=not is_published)

    def inpaint(self, image: ArrayLike, mask: ArrayLike | None = None) -> np.ndarray:
        """Fill an image's holes from the known pixels on every side.

        Parameters
        ----------
        image : array-like of shape (height, width[, channels])
            An image of any size. Its NaN and masked pixels are holes.
        mask : array-like of shape (height, width), optional
            True, or not zero, at more pixels to fill. It may also have the image's channels.

        Returns
        -------
        ndarray
            Floats on the image's own scale, shaped like it. Known pixels are unchanged.
        """
        pixels = self._read_image(image, check=mask is None)
        filled = with_holes(pixels, mask)
        check_units([filled], *self._units)
        progress = "Inpainting" if self.verbose else None
        inpaint(self._model, filled, generator_from(self.random_state), self.n_jobs, progress)
        return filled[..., 0] if filled.shape[2] == 1 and np.ndim(image) == 2 else filled

    def sample(
        self, n_samples: int = 1, *, return_trees: bool = False
    ) -> np.ndarray | tuple[np.ndarray, list[Quadtree]]:
        """Draw trees, leaves and then images from the prior.

        Pixels saturate at the range of the training images, and the largest sets the size.

        Parameters
        ----------
        n_samples : int, default=1
            The number of images.
        return_trees : bool, default=False
            Whether to return the trees too.

        Returns
        -------
        images : ndarray of shape (n_samples, height, width[, channels])
            The images.
        trees : list of Quadtree
            The tree and leaves behind each image, if ``return_trees``.
        """
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        images, trees = sampling.sample(
            self._model, n_samples, *self._model.largest_shape, generator_from(self.random_state)
        )
        if images.shape[3] == 1 and len(self.image_shape_ or ()) != 3:
            images = images[..., 0]
        return (images, trees.quadtrees()) if return_trees else images

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64"] if self.output == "features" else []
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        for name in "_model", "_textures":
            if state.get(name) is not None:
                state[name] = asdict(state[name])
        return stamped(state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = unstamped(state, _migration.segmenter)
        if "_model" in state:
            state["_model"] = Model.from_dict(state["_model"])
            state["_textures"] = state["_textures"] and Textures.from_dict(state["_textures"])
        super().__setstate__(state)

    def _check_parameters(self) -> None:
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=0, max_val=MOST_NEIGHBORS)
        size = self.min_block_size
        check_scalar(size, "min_block_size", Integral, min_val=1, max_val=LONGEST_SIDE)
        if size & (size - 1):
            raise ValueError(f"min_block_size must be a power of two; got {size}.")
        if isinstance(self.n_textures, str):
            check_option("n_textures", self.n_textures, ["auto"], "a whole number, None")
        elif self.n_textures is not None:
            check_scalar(self.n_textures, "n_textures", Integral, min_val=1, max_val=MOST_TEXTURES)

    def _check_output(self, has_textures: bool) -> None:
        check_option("output", self.output, outputs.OUTPUTS)
        if self.output == "textures" and not has_textures:
            raise ValueError('output="textures" needs a model fitted with n_textures or scribbles.')

    def _check_columns(self) -> None:
        if self.output != "features" and self.image_shape_ is None:
            raise ValueError(
                f"output={self.output!r} has a column for each pixel, but the training images had "
                'mixed sizes. Use output="features", or segment(image) for each.'
            )

    def _read_images(self, X: Any, any_size: bool) -> Images:
        check_is_fitted(self)
        read = partial(validate_mixed_images, n_channels=len(self._model.priors))
        images = (read if any_size else validate_images)(self, X, reset=False)
        check_sizes(images, self._model.min_block_size)
        check_units(images, *self._units)
        return images

    def _read_image(self, image: Any, check: bool = True) -> np.ndarray:
        check_is_fitted(self)
        pixels = as_image(image, len(self._model.priors))
        check_channels(pixels.shape, len(self._model.priors))
        check_size(pixels.shape, self._model.min_block_size)
        if check:
            check_units([pixels], *self._units)
        return pixels

    def _map(self, function: Callable[..., Any], images: Images, title: str) -> np.ndarray:
        return map_images(
            function, self._model, images, self.n_jobs, title if self.verbose else None
        )
