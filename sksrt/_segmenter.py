"""The quadtree segmenter."""

import math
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
from ._images import as_image, check_scale, validate_images
from ._parameters import check_option, generator_from
from ._progress import CallbackSupportMixin, fit_progress, with_callbacks
from ._state import all_or_nothing, saved_as, stamped, unstamped
from .quadtree import Quadtree, coding, inpainting, outputs, posterior, sampling
from .quadtree.batches import map_images
from .quadtree.choices import Fixed
from .quadtree.fitting import MOST_STEPS, fit_model, has_converged
from .quadtree.model import LARGEST_CELL, Model
from .quadtree.neighbors import MOST_NEIGHBORS
from .quadtree.textures import FINAL_STEPS, MOST_TEXTURES, Textures, fit_textures, texture_maps

MOST_CELLS = 2**24  # 16,384 × 16,384 pixels, in smallest blocks of 4 × 4
LONGEST_SIDE = 2**16
_SIDE_TO_JUDGE_SCALE = 64
_FURTHEST_LEVEL = 1e8  # in grey levels from the mean; further ones would overflow a cell's sums


@saved_as("QuadtreeARSegmenter")
class QuadtreeARSegmenter(CallbackSupportMixin, TransformerMixin, BaseEstimator):
    """Cuts images into square blocks, each with its own autoregressive model.

    The posterior over all quadtrees of an image is exact, and takes time linear in the pixels.
    ``fit`` learns the prior. ``X`` is an array of shape (n_images, height, width[, channels]), a
    list of images, or flat rows. :meth:`segment`, :meth:`code_length` and :meth:`inpaint` take one
    image of any size, with the training images' channels and scale.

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
    n_textures : int, optional
        Also learn this many textures without labels, up to 32, and say which one each pixel has.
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
        The seed of the textures, of ``sample`` and of ``inpaint``. Nothing else is random.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    split_prob_ : ndarray
        The prior probability of a split at each depth of a training image's tree.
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
        Whether the last step gained under 1e-4 nats a value. Inference is exact either way.
    image_shape_ : tuple of int
        The shape of one training image.
    n_features_in_ : int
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
        n_textures: int | None = None,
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
    def fit(self, X: ArrayLike, y: Any = None) -> "QuadtreeARSegmenter":
        """Learn the prior by maximising the evidence, and the textures if there are any.

        Parameters
        ----------
        X : array-like
            The images.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._check_parameters()
        images = validate_images(self, X, reset=True)
        _check_size(images, int(self.min_block_size))
        _check_complete(images)
        n_neighbors, choices = int(self.n_neighbors), (self.split_prob, self.coef_prior)
        fixed = Fixed.read(*choices, self.noise_prior, n_neighbors, images.shape[3])
        n_steps = MOST_STEPS + FINAL_STEPS * (self.n_textures is not None)
        with fit_progress(self, X, y, "step", n_steps) as finish_step:
            model, history = fit_model(
                images, n_neighbors, int(self.min_block_size), fixed, self.n_jobs, finish_step
            )
            self._model: Model = model
            self._textures: Textures | None = None
            if self.n_textures is not None:
                settings = (
                    self.n_textures,
                    generator_from(self.random_state),
                    self.n_jobs,
                    finish_step,
                )
                self._textures = fit_textures(model, images, *settings)
            self._publish(model, history)
        return self

    def _publish(self, model: Model, history: list[float]) -> None:
        levels = model.splitting_levels(model.n_levels(*self.image_shape_[:2]))
        self.split_prob_ = model.split_probs[list(levels)]
        self.neighbors_ = [prior.taps[:-2].copy() for prior in model.priors]
        self.coef_prior_ = [(prior.mean.copy(), prior.precision.copy()) for prior in model.priors]
        self.noise_gains_ = [prior.gains.copy() for prior in model.priors]
        self.noise_prior_ = np.array([(prior.shape, prior.rate) for prior in model.priors])
        self.offset_, self.converged_ = model.offset, has_converged(history)
        self.lower_bounds_, self.n_iter_ = np.array(history), len(history)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Segment each image, and return what ``output`` asks for.

        Parameters
        ----------
        X : array-like
            Images of the training images' shape.

        Returns
        -------
        ndarray of shape (n_images, n_features_out)
            A flat map of height × width whole numbers, or floats for ``output="features"``.
        """
        images = self._read_images(X)
        self._check_output(self._textures)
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
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # for its checks
        height, width = self.image_shape_[:2]
        if self.output == "features":
            return np.array(
                outputs.feature_names(self._model, self._textures, height, width), object
            )
        return np.array([f"{self.output}_{y}_{x}" for y, x in np.ndindex(height, width)], object)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return each image's log evidence: its log density, with trees and leaves summed out.

        Parameters
        ----------
        X : array-like
            Images of the training images' shape.

        Returns
        -------
        ndarray of shape (n_images,)
            In nats.
        """
        images = self._read_images(X)
        return self._map(partial(posterior.log_evidence, self._model), images, "Scoring")

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Return the mean of :meth:`score_samples`.

        Parameters
        ----------
        X : array-like
            Images of the training images' shape.
        y : None
            Ignored.

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean())

    def segment(self, image: ArrayLike) -> Quadtree:
        """Return the likeliest quadtree of one image.

        Parameters
        ----------
        image : array-like of shape (height, width[, channels])
            An image of any size.

        Returns
        -------
        Quadtree
        """
        images = self._read_image(image)[None]
        _check_complete(images)
        (tree,) = posterior.likeliest_trees(self._model, images, self.n_jobs).quadtrees()
        if self._textures is not None:
            tree.textures = texture_maps(self._model, self._textures, images, self.n_jobs)[0]
        return tree

    def code_length(self, image: ArrayLike) -> float:
        """Return the length of the Bayes code for one image, in bits.

        The decoder is taken to know the prior, the image's shape, and whether it has 1 bit a value
        (bool), 16 bits (uint16, or any value above 255) or 8.

        Parameters
        ----------
        image : array-like of shape (height, width[, channels])
            An image of any size, of whole numbers from 0 to 65535.

        Returns
        -------
        float
        """
        pixels = self._read_image(image)
        _check_complete(pixels)
        return coding.code_length(self._model, pixels)

    def inpaint(self, image: ArrayLike) -> np.ndarray:
        """Fill an image's NaN or masked pixels from the known pixels on every side.

        Parameters
        ----------
        image : array-like of shape (height, width[, channels])
            An image of any size.

        Returns
        -------
        ndarray
            Floats, shaped like ``image``. Known pixels are unchanged.
        """
        pixels, progress = self._read_image(image), "Inpainting" if self.verbose else None
        filled = inpainting.inpaint(
            self._model, pixels, generator_from(self.random_state), self.n_jobs, progress
        )
        return filled[..., 0] if filled.shape[2] == 1 and np.ndim(image) == 2 else filled

    def sample(
        self, n_samples: int = 1, *, return_trees: bool = False
    ) -> np.ndarray | tuple[np.ndarray, list[Quadtree]]:
        """Draw trees, leaves and then images from the prior.

        Pixels saturate at the range of the training images.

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
        height, width = self.image_shape_[:2]
        images, trees = sampling.sample(
            self._model, n_samples, height, width, generator_from(self.random_state)
        )
        images = images.reshape(n_samples, *self.image_shape_)
        return (images, trees.quadtrees()) if return_trees else images

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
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
            state["_textures"] = state["_textures"] and Textures(**state["_textures"])
        super().__setstate__(state)

    def _check_parameters(self) -> None:
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=0, max_val=MOST_NEIGHBORS)
        size = self.min_block_size
        check_scalar(size, "min_block_size", Integral, min_val=1, max_val=LONGEST_SIDE)
        if size & (size - 1):
            raise ValueError(f"min_block_size must be a power of two; got {size}.")
        if self.n_textures is not None:
            check_scalar(self.n_textures, "n_textures", Integral, min_val=1, max_val=MOST_TEXTURES)
        self._check_output(self.n_textures)

    def _check_output(self, textures: object) -> None:
        check_option("output", self.output, outputs.OUTPUTS)
        if self.output == "textures" and textures is None:
            raise ValueError('output="textures" needs a model fitted with n_textures.')

    def _read_images(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        images = validate_images(self, X, reset=False)
        _check_complete(images)
        self._check_scale(images)
        return images

    def _read_image(self, image: Any) -> np.ndarray:
        check_is_fitted(self)
        pixels = as_image(image)
        if pixels.shape[2] != len(self._model.priors):
            raise ValueError(
                f"The image has {pixels.shape[2]} channel(s), but the training images had "
                f"{len(self._model.priors)}."
            )
        _check_size(pixels[None], self._model.min_block_size)
        self._check_scale(pixels[None])
        return pixels

    def _check_scale(self, images: np.ndarray) -> None:
        # Odd strides do not fall in step with a regular pattern of holes or blocks.
        down, across = (side // _SIDE_TO_JUDGE_SCALE | 1 for side in images.shape[1:3])
        check_scale(images[:, ::down, ::across], *self._model.value_range)
        if images.dtype.kind == "f" or images.itemsize > 2:
            extremes = [float(each.reduce(images, None)) for each in (np.fmin, np.fmax)]
            levels = np.abs(self._model.centre(np.array(extremes)))
            if (levels > _FURTHEST_LEVEL * math.sqrt(12 * self._model.rounding_variance)).any():
                raise ValueError(
                    f"Values from {extremes[0]:g} to {extremes[1]:g} are far beyond the training "
                    "images'. If some mark missing data, make them NaN and use inpaint."
                )

    def _map(self, function: Callable[..., Any], images: np.ndarray, title: str) -> np.ndarray:
        step = self._model.images_at_once(*images.shape[1:3])
        return map_images(function, images, step, self.n_jobs, title if self.verbose else None)


def _check_size(images: np.ndarray, min_block_size: int) -> None:
    shape, most = images.shape[1:3], MOST_CELLS * min(min_block_size, LARGEST_CELL) ** 2
    if math.prod(shape) > most or max(shape) > LONGEST_SIDE:
        raise ValueError(
            f"An image of shape {shape} is past the limit of {most:,} pixels, and {LONGEST_SIDE:,} "
            f"a side, for min_block_size={min_block_size}. Cut it into pieces."
        )


def _check_complete(images: np.ndarray) -> None:
    if images.dtype.kind == "f" and np.isnan(images.min()):
        raise ValueError(
            "The images contain NaN or masked pixels. Only inpaint(image) takes those: fit on "
            "complete images or patches, and fill the others with it first."
        )
