"""What the training images are like: the facts that terminals fit themselves to."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._resampling import border_of
from .._units import robust_range
from .features.bands import principal_bands

MOST_SYMBOLS = 256
_SMALLEST_PICTURE = 6
_NOISY = 0.1  # the share of the variance from which images count as noisy


@dataclass(frozen=True)
class Survey:
    """Facts about the training images of all classes.

    Attributes
    ----------
    low, high : float
        The range of the values, but for a few wild ones.
    values : ndarray or None
        The distinct values, unless there are too many to be symbols.
    is_integer : bool
        Whether all values are whole numbers.
    probe : ndarray
        Some of the images, as floats.
    labels : ndarray
        Their classes, counted from 0.
    """

    low: float
    high: float
    values: np.ndarray | None
    is_integer: bool
    probe: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(
        cls, chunks: Iterable[np.ndarray], probe: np.ndarray, labels: np.ndarray | None = None
    ) -> "Survey":
        """Read the images once, in chunks."""
        values, is_integer, is_complete = np.empty(0), True, True
        for pixels in chunks:
            values = np.union1d(values, pixels[~np.isnan(pixels)])
            is_integer &= bool(np.all(values == np.rint(values)))
            if len(values) > MOST_SYMBOLS:
                values, is_complete = values[[0, -1]], False
        if not len(values):
            raise ValueError("Every pixel of every training image is NaN.")
        low, high = (
            (float(values[0]), float(values[-1])) if np.isnan(probe).all() else robust_range(probe)
        )
        labels = np.zeros(len(probe), int) if labels is None else labels
        return cls(low, high, values if is_complete else None, is_integer, probe, labels)

    @property
    def shape(self) -> tuple[int, ...]:
        """The images' height and width."""
        return self.probe.shape[1:3]

    @property
    def n_channels(self) -> int:
        """The number of values in a pixel."""
        return self.probe.shape[3]

    @property
    def observed(self) -> np.ndarray:
        """The probe's values but for NaN, in one row."""
        return self.probe[~np.isnan(self.probe)]

    @property
    def span(self) -> float:
        """The range of the values, or 1 if they are all the same."""
        return self.high - self.low or 1.0

    @cached_property
    def grey(self) -> np.ndarray:
        """The probe's mean over channels, from about 0 to 1."""
        return (self.probe.mean(-1) - self.low) / self.span

    @cached_property
    def mean_colour(self) -> np.ndarray:
        """Each channel's mean."""
        return np.array([observed_mean(channel) for channel in np.moveaxis(self.probe, 3, 0)])

    @cached_property
    def band(self) -> np.ndarray:
        """The channels' weights in the grey that shows the most shape."""
        return principal_bands(self.probe, 1)[:, 0]

    @cached_property
    def _shapes(self) -> np.ndarray:
        """The probe in that grey, in which no bands cancel."""
        return (self.probe - self.low) @ self.band / self.span

    @property
    def has_room_for_shapes(self) -> bool:
        """Whether the images are large enough for edges and patches to mean anything."""
        return min(self.shape) >= _SMALLEST_PICTURE

    def colours_along(self, grey: np.ndarray) -> np.ndarray:
        """Return the probe's typical colours where a grey version of it is 0 and where it is 1."""
        pixels, levels = self.probe.reshape(-1, self.n_channels), grey.ravel()
        known = ~np.isnan(levels + pixels.sum(1))
        shares = np.column_stack([1 - levels[known], levels[known]])
        return np.linalg.lstsq(shares.T @ shares, shares.T @ pixels[known])[0]

    @cached_property
    def is_picture(self) -> bool:
        """Whether the images are large enough to have shapes, and neighbouring pixels agree."""
        if not self.has_room_for_shapes:
            return False
        grey = self._shapes - observed_mean(self._shapes)
        return neighbour_covariance(grey) > 0.02 * observed_mean(grey**2)

    @cached_property
    def noise(self) -> float:
        """The share of the variance that is pixel-to-pixel noise, judged in the quietest place."""
        grey = self._shapes
        roughness = np.diff(np.diff(grey, axis=1), axis=2) ** 2 / 4
        if min(grey.shape[1:]) < _SMALLEST_PICTURE or not (
            variance := observed_mean((grey - observed_mean(grey)) ** 2)
        ):
            return 0.0
        # Rows and columns pool enough pixels to be steady with few images.
        lines = [observed_mean(line) for axis in (1, 2) for line in np.moveaxis(roughness, axis, 0)]
        # Jagged outlines are rough too, but unlike noise they differ more with distance.
        near, far = (neighbour_covariance(grey - observed_mean(grey), lag) for lag in (1, 2))
        return max(min(*lines, variance - 2 * near + far), 0) / variance

    @property
    def is_noisy(self) -> bool:
        """Whether noise is a large part of the images."""
        return bool(self.noise > _NOISY)

    @cached_property
    def has_plain_ground(self) -> bool:
        """Whether one colour fills most of the border."""
        return not np.isnan(self._border_level(self._shapes, 1e-6))

    @cached_property
    def background(self) -> float:
        """The one value that fills most of the border in every channel, or NaN."""
        return self._border_level(self.probe, 1e-6 * self.span)

    def _border_level(self, images: np.ndarray, tolerance: float) -> float:
        border = border_of(images)
        if not len(border := border[~np.isnan(border)]):
            return np.nan
        level = float(np.median(border))
        return level if np.mean(np.abs(border - level) < tolerance) > 0.5 else np.nan


def observed_mean(values: np.ndarray) -> float:
    """Return the mean of what is observed, or 0."""
    is_known = ~np.isnan(values)
    return float(values.sum(where=is_known) / max(np.count_nonzero(is_known), 1))


def neighbour_covariance(centred: np.ndarray, lag: int = 1) -> float:
    """Return the mean product of nearby pixels, in images that lie along the first axis."""
    down, across = centred[:, lag:] * centred[:, :-lag], centred[:, :, lag:] * centred[:, :, :-lag]
    return (observed_mean(down) + observed_mean(across)) / 2
