"""An anomaly map over its image."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._canvas import axes_or_new, show_image


class AnomalyDisplay:
    """Where an image is strange.

    Parameters
    ----------
    anomaly_map : array-like of shape (height, width)
        High where the image is strange.
    image : array-like of shape (height, width[, channels])
        The image.

    Attributes
    ----------
    overlay_ : matplotlib.image.AxesImage
        The tint, for a colour bar.
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, anomaly_map: ArrayLike, image: ArrayLike) -> None:
        self.anomaly_map, self.image = anomaly_map, image

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        image: ArrayLike,
        *,
        ax: Any = None,
        limits: tuple[float, float] = (0.4, 1.6),
    ) -> "AnomalyDisplay":
        """Map one image and draw the result.

        Parameters
        ----------
        estimator : SRTOutlierDetector
            A fitted estimator.
        image : array-like of shape (height, width[, channels])
            One image.
        ax, limits
            See :meth:`plot`.

        Returns
        -------
        AnomalyDisplay
        """
        return cls(estimator.anomaly_map([image])[0], image).plot(ax, limits=limits)

    def plot(self, ax: Any = None, *, limits: tuple[float, float] = (0.4, 1.6)) -> "AnomalyDisplay":
        """Draw the image, tinted where it is strange.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.
        limits : (float, float), default=(0.4, 1.6)
            The values of the map at which the tint begins, and at which it is full. They are the
            same for every image, so that a good one stays clear.

        Returns
        -------
        self
        """
        (low, high), values = limits, np.asarray(self.anomaly_map, float)
        if not low < high:
            raise ValueError(f"limits must be a low and a higher value; got {limits}.")
        self.ax_ = axes_or_new(ax)
        self.figure_ = self.ax_.figure
        extent = show_image(self.ax_, self.image).get_extent()
        opacity = 0.55 * np.sqrt(np.clip((values - low) / (high - low), 0, 1))
        colours = {"cmap": "autumn_r", "vmin": low, "vmax": high, "alpha": opacity}
        self.overlay_ = self.ax_.imshow(values, extent=extent, interpolation="nearest", **colours)
        return self
