"""The parts of the prior that a user may fix, checked and put in the model's terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .model import N_LEVELS
from .neighbors import taps_of


@dataclass(frozen=True)
class Fixed:
    """The parts of the prior that the user has chosen. None is a part to learn."""

    split_probs: np.ndarray | None = None  # by depth in a training image
    coefficients: list[tuple[np.ndarray, np.ndarray]] | None = None  # by channel
    noise: tuple[float, float] | None = None

    @classmethod
    def read(
        cls, split_prob: Any, coef_prior: Any, noise_prior: Any, n_neighbors: int, n_channels: int
    ) -> "Fixed":
        """Check the estimator's parameters of these names."""
        sizes = [len(taps_of(n_neighbors, channel)) - 1 for channel in range(n_channels)]
        return cls(
            None if split_prob is None else _split_probs(split_prob),
            None if coef_prior is None else [_coefficients(coef_prior, size) for size in sizes],
            None if noise_prior is None else _noise(noise_prior),
        )

    def split_probs_by_level(self, n_levels: int) -> np.ndarray:
        """Extend the split probabilities to every size of block, by repeating both ends."""
        if self.split_probs is None:
            return np.full(N_LEVELS, 0.5)
        return self.split_probs.take(n_levels - 1 - np.arange(N_LEVELS), mode="clip")


def _numbers(value: Any) -> np.ndarray:
    """Return finite floats, or else an empty array."""
    try:
        array = np.array(value, float)
    except (TypeError, ValueError):
        return np.empty(0)
    return array if np.isfinite(array).all() else np.empty(0)


def _split_probs(value: Any) -> np.ndarray:
    probs = np.atleast_1d(_numbers(value))
    if probs.ndim > 1 or probs.size == 0 or probs.min() < 0 or probs.max() > 1:
        raise ValueError(
            f"split_prob must be None, a probability, or one for each depth; got {value!r}."
        )
    return probs


def _noise(value: Any) -> tuple[float, float]:
    pair = _numbers(value)
    if pair.shape != (2,) or pair.min() <= 0:
        raise ValueError(f"noise_prior must be None or a positive (shape, rate); got {value!r}.")
    return float(pair[0]), float(pair[1])


def _coefficients(value: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise ValueError(f"coef_prior must be None or (mean, precision); got {value!r}.")
    mean, precision = map(_numbers, value)
    if mean.shape not in ((), (size,)) or precision.shape not in ((), (size,), (size, size)):
        raise ValueError(
            f"coef_prior needs a finite mean and precision for {size} coefficients: the "
            "neighbours', then a constant. Channels differ in their number of coefficients, so "
            "for colour images both must be single numbers."
        )
    if precision.ndim < 2:
        precision = precision * np.eye(size)
    if not np.allclose(precision, precision.T) or np.linalg.eigvalsh(precision)[0] <= 0:
        raise ValueError("The precision in coef_prior must be symmetric and positive definite.")
    return mean * np.ones(size), precision
