"""What the training images are like: their values, their noise, and terminals that suit them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from .._images import as_float
from .._parallel import chunk_slices
from .alphabets import Alphabet, Categorical, Gaussian
from .edges import Edges
from .sample import Sample

# How many observations the edges of one cell count as, and its tones relative to that.
_CELL_WEIGHT, _TONE_SHARE = 6.0, 0.3
_FULL_EDGE = 0.7  # of the root mean square gradient
_PROBE_IMAGES, _PROBE_VALUES = 200, 2**21
_MOST_SYMBOLS, _FEW_SYMBOLS = 256, 8
_GREY_BINS = 16
_SMALLEST_PICTURE = 6


@dataclass(frozen=True)
class Survey:
    """Facts about the training images of all classes.

    Attributes
    ----------
    low, high : float
        The extreme values.
    values : ndarray or None
        The distinct values, unless there are too many to be symbols.
    is_integer : bool
        Whether all values are whole numbers.
    probe : ndarray
        Some of the images, as floats.
    """

    low: float
    high: float
    values: np.ndarray | None
    is_integer: bool
    probe: np.ndarray

    @classmethod
    def of(cls, samples: Sequence[Sample], rng: np.random.Generator) -> "Survey":
        """Read the images once, in chunks."""
        values, is_integer, is_complete = np.empty(0), True, True
        for images, _ in (chunk for sample in samples for chunk in sample.chunks()):
            pixels = as_float(images)
            values = np.union1d(values, pixels[~np.isnan(pixels)])
            is_integer &= bool(np.all(values == np.rint(values)))
            if len(values) > _MOST_SYMBOLS:
                values, is_complete = values[[0, -1]], False
        if not len(values):
            raise ValueError("Every pixel of every training image is NaN.")
        most = min(_PROBE_IMAGES, _PROBE_VALUES // int(np.prod(samples[0].images.shape[1:])))
        each = max(most // len(samples), 1)
        probe = np.concatenate([as_float(sample.some(each, rng).images) for sample in samples])
        return cls(
            float(values[0]), float(values[-1]), values if is_complete else None, is_integer, probe
        )

    @property
    def span(self) -> float:
        """The range of the values, or 1 if they are all the same."""
        return self.high - self.low or 1.0

    @cached_property
    def grey(self) -> np.ndarray:
        """The probe's mean over channels, from 0 to 1."""
        return (self.probe.mean(-1) - self.low) / self.span

    @property
    def is_picture(self) -> bool:
        """Whether the images are large enough to have shapes, and neighbouring pixels agree."""
        if min(self.probe.shape[1:3]) < _SMALLEST_PICTURE:
            return False
        grey = self.grey - _mean(self.grey)
        return neighbour_covariance(grey) > 0.02 * _mean(grey**2)

    @cached_property
    def noise(self) -> float:
        """The share of the variance that is pixel-to-pixel noise, judged in the quietest place."""
        grey = self.grey
        roughness = np.diff(np.diff(grey, axis=1), axis=2) ** 2 / 4
        if min(grey.shape[1:]) < _SMALLEST_PICTURE or not (
            variance := _mean((grey - _mean(grey)) ** 2)
        ):
            return 0.0
        # Rows and columns pool enough pixels to be steady with few images.
        lines = [_mean(line) for axis in (1, 2) for line in np.moveaxis(roughness, axis, 0)]
        # Jagged outlines are rough too, but unlike noise they differ more with distance.
        near, far = (neighbour_covariance(grey - _mean(grey), lag) for lag in (1, 2))
        return max(min(*lines, variance - 2 * near + far), 0) / variance

    @cached_property
    def background(self) -> float:
        """The one value that fills most of the border, or NaN."""
        is_border = np.ones(self.probe.shape[1:3], bool)
        is_border[1:-1, 1:-1] = False
        border = self.probe[:, is_border]
        values, counts = np.unique(border[~np.isnan(border)], return_counts=True)
        return (
            float(values[counts.argmax()]) if counts.max(initial=0) > counts.sum() / 2 else np.nan
        )

    def alphabet(self, emission: str, cell_area: float = 1) -> Alphabet:
        """Return the terminals of one kind. ``"auto"`` picks a true distribution of pixels."""
        n_channels, observed = self.probe.shape[-1], self.probe[~np.isnan(self.probe)]
        are_levels = self.is_integer and self.low >= 0 and self.high < 2**16
        if emission == "auto":
            most = _FEW_SYMBOLS if self.is_integer else 2
            is_few = self.values is not None and 2 <= len(self.values) <= min(
                most, observed.size / 8
            )
            emission = "categorical" if is_few else "grey" if are_levels else "gaussian"
        if emission == "categorical":
            if self.values is None:
                raise ValueError(
                    f"The images have more than {_MOST_SYMBOLS} values, too many for emission="
                    '"categorical". Use "grey" or "gaussian".'
                )
            return Categorical.of_symbols(self.values, n_channels)
        if emission == "grey":
            if not are_levels:
                raise ValueError('emission="grey" needs whole numbers from 0 to 65535.')
            return _grey_levels(observed.astype(np.intp), int(self.high), n_channels)
        return self._gaussian() if emission == "gaussian" else self._edges(cell_area)

    def _gaussian(self) -> Gaussian:
        channels = np.moveaxis(self.probe, -1, 0)
        centre = np.array([_mean(channel) for channel in channels])
        spread = np.sqrt([_mean((c - m) ** 2) for c, m in zip(channels, centre, strict=True)])
        return Gaussian(centre, np.where(spread > 1e-9 * self.span, spread, self.span))

    def _edges(self, cell_area: float) -> Edges:
        blur, n_channels = float(np.sqrt(self.noise)), self.probe.shape[-1]
        smooth = gaussian_filter(self.grey, (0, blur, blur), radius=(0, 1, 1))
        steps = smooth[:, 2:] - smooth[:, :-2], smooth[:, :, 2:] - smooth[:, :, :-2]
        return Edges(
            self.low,
            self.low + self.span,
            blur=blur,
            contrast=_FULL_EDGE * float(np.sqrt(sum(_mean(step**2) for step in steps))) or 1.0,
            edge_weight=_CELL_WEIGHT / cell_area,
            tone_weight=_CELL_WEIGHT / cell_area * _TONE_SHARE / n_channels,
            n_channels=n_channels,
        )


def informative_channels(images: np.ndarray) -> tuple[int, int]:
    """Return the range of channels that is left without an opaque alpha or repeated greys."""
    n_channels = images.shape[-1]
    is_constant, is_like_first = np.ones((2, n_channels), bool)
    for rows in chunk_slices(len(images), 2**20 // images[0].size) if n_channels > 1 else ():
        pixels = as_float(images[rows])
        is_constant &= np.all(
            (pixels == np.fmax.reduce(images[0], (0, 1))) | np.isnan(pixels), (0, 1, 2)
        )
        is_like_first &= np.all((pixels == pixels[..., :1]) | np.isnan(pixels), (0, 1, 2))
    if is_constant[:-1].all():  # ink can be held in alpha alone
        return n_channels - 1, n_channels
    end = n_channels - int(is_constant[-1])
    return 0, 1 if is_like_first[:end].all() else end


def _mean(values: np.ndarray) -> float:
    """Return the mean of what is observed, or 0."""
    return float(np.nansum(values) / max(np.sum(~np.isnan(values)), 1))


def neighbour_covariance(centred: np.ndarray, lag: int = 1) -> float:
    """Return the mean product of nearby pixels, in images that lie along the first axis."""
    down, across = centred[:, lag:] * centred[:, :-lag], centred[:, :, lag:] * centred[:, :, :-lag]
    return (_mean(down) + _mean(across)) / 2


def _grey_levels(observed: np.ndarray, highest: int, n_channels: int) -> Categorical:
    """Bin all levels up to a power of two, with a bin of its own for any very common level."""
    n_levels = (
        2**16 if highest > 255 else 256 if highest > 31 else 2 ** max(highest.bit_length(), 1)
    )
    counts = np.bincount(observed, minlength=n_levels)
    # Smoothing gives levels that were not seen a probability like that of their neighbours.
    nearby = gaussian_filter1d(
        np.minimum(counts, np.mean(counts) * 4), n_levels / 128, mode="nearest"
    )
    counts = counts + 0.1 * nearby * (n_levels > 32) + 1 / n_levels
    room = np.minimum(counts / counts.sum(), 1 / _GREY_BINS)
    middle = (np.cumsum(room) - room / 2) / room.sum()
    bins = np.unique((middle * _GREY_BINS).astype(int), return_inverse=True)[1]
    return Categorical(
        np.arange(n_levels), bins, counts / np.bincount(bins, counts)[bins], n_channels
    )
