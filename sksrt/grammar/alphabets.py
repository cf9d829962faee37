"""What a terminal is: the families of distributions that states emit pixels from.

Each family is exponential. A pixel has a vector of statistics, zero where it is unobserved, and
its log probability is those statistics times the emission's slopes. A patch's log probability
then follows from an integral image. An emission is stored as the statistics that it expects.

Images here are float arrays of shape (n, height, width, channels).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .storage import stored_as
from .structure import Grid


class Alphabet(ABC):
    """A family of terminal distributions."""

    n_channels: int

    @abstractmethod
    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Return each pixel's statistics, along the last axis."""

    def cell_statistics(self, images: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the statistics summed over the cells between grid lines."""
        statistics = self.statistics(images)
        for axis, lines in enumerate(grid, 1):
            if len(lines) <= images.shape[axis]:
                statistics = np.add.reduceat(statistics, lines[:-1], axis)
        return statistics

    @abstractmethod
    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Return the likeliest emission for each row of summed statistics."""

    @abstractmethod
    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the log probability that each statistic adds."""

    @abstractmethod
    def n_free_parameters(self, emissions: np.ndarray) -> int:
        """Count the degrees of freedom in these emissions."""

    @abstractmethod
    def embed(self, emissions: np.ndarray) -> np.ndarray:
        """Return coordinates, of about unit range, in which similar emissions lie close."""

    def n_pixels(self, statistics: np.ndarray) -> np.ndarray:
        """Return how many observed pixels each row of statistics sums."""
        return np.einsum("ek->e", statistics) / self.estimate(statistics[:1]).sum()

    def nearest(self, images: np.ndarray) -> np.ndarray:
        """Round interpolated pixels to values that can be emitted."""
        return images

    def log_base(self, images: np.ndarray) -> np.ndarray:
        """Return the part of each image's log probability that no state affects."""
        return np.zeros(len(images))

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean pixel."""
        raise ValueError(f"{type(self).__name__} terminals do not describe pixel values.")

    def sample(self, emissions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one pixel from each emission."""
        raise ValueError(f"{type(self).__name__} terminals do not describe pixel values.")


def normalize(counts: np.ndarray, n_groups: int = 1) -> np.ndarray:
    """Scale each of the equal groups along the last axis to sum to 1, or to be uniform if empty."""
    grouped = counts.reshape(*counts.shape[:-1], n_groups, -1)
    grouped = np.where(grouped.sum(-1, keepdims=True) > 0, grouped, 1.0)
    return (grouped / grouped.sum(-1, keepdims=True)).reshape(counts.shape)


@stored_as("categorical")
@dataclass(eq=False)
class Categorical(Alphabet):
    """Symbols or grey levels, independent between channels.

    Attributes
    ----------
    values : ndarray
        The values that a pixel can take, in order.
    bins : ndarray
        The bin of each value, in order. States choose among bins.
    within_bin : ndarray
        Each value's probability given its bin, the same for all states.
    """

    values: np.ndarray
    bins: np.ndarray
    within_bin: np.ndarray
    n_channels: int = 1

    @classmethod
    def of_symbols(cls, values: np.ndarray, n_channels: int = 1) -> "Categorical":
        """Give every value a bin of its own."""
        return cls(np.asarray(values), np.arange(len(values)), np.ones(len(values)), n_channels)

    @property
    def n_bins(self) -> int:
        """The number of bins in a channel."""
        return int(self.bins[-1]) + 1

    def _codes(self, images: np.ndarray) -> np.ndarray:
        """Return each pixel's position in ``values``, or one past the end for NaN."""
        codes = np.searchsorted(self.values, images)
        unknown = (np.append(self.values, np.nan)[codes] != images) & ~np.isnan(images)
        if unknown.any():
            known = f"the {len(self.values)} values from {self.values[0]:g} to {self.values[-1]:g}"
            raise ValueError(
                f"The images hold the value {images[unknown][0]:g}, which is not among the "
                f"grammar's terminals, {known}. Put the images on the scale of the training "
                "images, or mark unknown pixels with NaN."
            )
        return codes

    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Return a one in each channel's bin."""
        bins = np.append(self.bins, -1)[self._codes(images)]
        return (bins[..., None] == np.arange(self.n_bins)).reshape(*images.shape[:-1], -1) * 1.0

    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Return the bins' frequencies."""
        # Differences of integral images can round a count of zero to just below it.
        return normalize(np.maximum(statistics, 0), self.n_channels)

    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the bins' log probabilities."""
        with np.errstate(divide="ignore"):
            return np.log(emissions)

    def n_free_parameters(self, emissions: np.ndarray) -> int:
        """Count the possible bins, less one a channel."""
        return int(np.count_nonzero(emissions)) - len(emissions) * self.n_channels

    def embed(self, emissions: np.ndarray) -> np.ndarray:
        """Return the mean bin, which depends neither on the values' scale nor on outliers."""
        ranks = np.arange(self.n_bins) / self.n_bins
        return np.sum(emissions.reshape(len(emissions), self.n_channels, -1) * ranks, -1)

    def nearest(self, images: np.ndarray) -> np.ndarray:
        """Round to the nearest value."""
        codes = np.searchsorted((self.values[1:] + 0.0 + self.values[:-1]) / 2, images)
        return np.where(np.isnan(images), np.nan, self.values[codes])

    def log_base(self, images: np.ndarray) -> np.ndarray:
        """Return the log probability of the values given their bins."""
        return np.log(np.append(self.within_bin, 1))[self._codes(images)].sum((1, 2, 3))

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean pixel."""
        centres = np.bincount(self.bins, self.values * self.within_bin)
        return emissions.reshape(len(emissions), self.n_channels, -1) @ centres

    def sample(self, emissions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a bin, then a value in it."""
        cumulative = emissions.reshape(len(emissions), self.n_channels, -1).cumsum(-1)
        chance = rng.random((2, *cumulative.shape[:2]))
        bins = (chance[0, ..., None] >= cumulative[..., :-1]).sum(-1)
        # Each bin's values fill one unit of the cumulative sum.
        return self.values[
            np.searchsorted(self.within_bin.cumsum()[:-1], bins + chance[1], "right")
        ]


@stored_as("gaussian")
@dataclass(eq=False)
class Gaussian(Alphabet):
    """Real values, normal and independent between channels.

    Attributes
    ----------
    centre, scale : ndarray of shape (n_channels,)
        Statistics are 1, z and z squared, for ``z = (pixel - centre) / scale``.
    least_variance : float
        The smallest variance of z, which keeps the likelihood of constant regions finite.
    """

    centre: np.ndarray
    scale: np.ndarray
    least_variance: float = 0.01

    def __post_init__(self) -> None:
        self.n_channels = len(self.centre)

    def _moments(self, emissions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, total, squares = np.split(emissions, 3, -1)
        count = np.maximum(count, np.finfo(float).tiny)
        mean = total / count
        return mean, np.maximum(squares / count - mean**2, self.least_variance)

    def statistics(self, images: np.ndarray) -> np.ndarray:
        """Return 1, z and z squared for each channel."""
        observed = ~np.isnan(images)
        z = np.where(observed, (images - self.centre) / self.scale, 0)
        if np.abs(z).max(initial=0) > 1e100:
            raise ValueError("The images hold values far too large for the grammar's terminals.")
        return np.concatenate([observed, z, z**2], -1)

    def estimate(self, statistics: np.ndarray) -> np.ndarray:
        """Return the first two moments."""
        mean, variance = self._moments(statistics)
        return np.concatenate([np.ones_like(mean), mean, variance + mean**2], -1)

    def slopes(self, emissions: np.ndarray) -> np.ndarray:
        """Return the normal density's natural parameters."""
        mean, variance = self._moments(emissions)
        constant = -0.5 * (np.log(2 * np.pi * variance) + mean**2 / variance) - np.log(self.scale)
        return np.concatenate([constant, mean / variance, -0.5 / variance], -1)

    def n_free_parameters(self, emissions: np.ndarray) -> int:
        """Count a mean and a variance for each channel."""
        return 2 * self.n_channels * len(emissions)

    def n_pixels(self, statistics: np.ndarray) -> np.ndarray:
        """Return the mean count of the channels."""
        return statistics[:, : self.n_channels].mean(-1)

    def embed(self, emissions: np.ndarray) -> np.ndarray:
        """Return the mean of z."""
        return self._moments(emissions)[0]

    def mean(self, emissions: np.ndarray) -> np.ndarray:
        """Return each emission's mean pixel."""
        return self.centre + self.scale * self._moments(emissions)[0]

    def sample(self, emissions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one pixel from each emission."""
        mean, variance = self._moments(emissions)
        return self.centre + self.scale * rng.normal(mean, np.sqrt(variance))
