"""Synthetic data sets."""

from importlib.resources import files
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import logsumexp, xlogy
from sklearn.utils import check_random_state, check_scalar

__all__ = ["make_noisy_digits", "noisy_digits_log_likelihood"]

_SLACK = 4


def _clean_digits() -> np.ndarray:
    """Return every image without noise, as (digit, position, height, width)."""
    lines = files(__package__).joinpath("font9x15_digits.txt").read_text("ascii").splitlines()
    ink = np.array([[list(word) for word in line.split()] for line in lines]) == "#"
    clean = np.zeros((10, _SLACK + 1, _SLACK + 1, 10 + _SLACK, 7 + _SLACK), np.uint8)
    for top, left in np.ndindex(clean.shape[1:3]):
        clean[:, top, left, top : top + 10, left : left + 7] = ink.swapaxes(0, 1)
    return clean.reshape(10, -1, *clean.shape[3:])


def make_noisy_digits(
    n_per_class: int = 100, noise: float = 0.1, random_state: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the noisy printed digits of the spatial random tree paper.

    A 10×7 digit of the X Window System's public-domain ``9x15`` font lies at one of 25 positions
    on a 14×11 background. Then each pixel is flipped independently.

    Parameters
    ----------
    n_per_class : int, default=100
        The number of images of each digit.
    noise : float, default=0.1
        The probability that a pixel is flipped.
    random_state : int or numpy.random.RandomState, optional
        The seed.

    Returns
    -------
    X : ndarray of shape (10 * n_per_class, 14, 11)
        The images: 1 for ink, 0 for background.
    y : ndarray of shape (10 * n_per_class,)
        The digits, in order.

    Examples
    --------
    >>> from sksrt.datasets import make_noisy_digits
    >>> X, y = make_noisy_digits(3, noise=0.2, random_state=0)
    >>> X.shape
    (30, 14, 11)
    """
    check_scalar(n_per_class, "n_per_class", Integral, min_val=1)
    check_scalar(noise, "noise", Real, min_val=0, max_val=1)
    rng, clean = check_random_state(random_state), _clean_digits()
    y = np.repeat(np.arange(10), n_per_class)
    X = clean[y, rng.randint(clean.shape[1], size=len(y))]
    return X ^ (rng.uniform(size=X.shape) < noise), y


def noisy_digits_log_likelihood(X: np.ndarray, noise: float) -> np.ndarray:
    """Return the true ``log P(image | digit)`` of images from :func:`make_noisy_digits`.

    Choosing the largest is the Bayes-optimal rule, which no classifier beats on average.

    Parameters
    ----------
    X : ndarray of shape (n_images, 14, 11)
        The images.
    noise : float
        The probability that a pixel was flipped.

    Returns
    -------
    ndarray of shape (n_images, 10)
    """
    clean = _clean_digits().astype(float)
    pixels, ink = np.reshape(X, (len(X), -1)), clean.reshape(10, clean.shape[1], -1)
    flips = np.tensordot(pixels, 1 - 2 * ink, (1, 2)) + ink.sum(-1)
    log_probability = xlogy(flips, noise) + xlogy(pixels.shape[1] - flips, 1 - noise)
    return logsumexp(log_probability, -1) - np.log(clean.shape[1])
