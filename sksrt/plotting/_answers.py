"""A classifier's answers: why it chose a class, and what it found on a page."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..grammar.location import Figures
from ._canvas import axes_or_new, outline_boxes, shaped, show_image, write


class ExplanationDisplay:
    """An image under each pixel's share of the log odds: red for the class, blue for its rival.

    Parameters
    ----------
    shares : ndarray of shape (height, width)
        One map from :meth:`sksrt.SRTClassifier.explain`.
    image : array-like of shape (height, width[, channels])
        The image that it explains.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, shares: np.ndarray, image: ArrayLike) -> None:
        self.shares, self.image = shares, image

    @classmethod
    def from_estimator(
        cls, estimator: Any, image: ArrayLike, y: Any = None, *, ax: Any = None
    ) -> "ExplanationDisplay":
        """Explain one image and draw the result.

        Parameters
        ----------
        estimator : SRTClassifier
            A fitted classifier.
        image : array-like
            One image, which may be flat.
        y : label, optional
            The class to explain. By default, the predicted one.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        ExplanationDisplay
        """
        (shares,) = estimator.explain([image], None if y is None else [y])
        return cls(shares, shaped(image, estimator)).plot(ax)

    def plot(self, ax: Any = None) -> "ExplanationDisplay":
        """Draw the map over the image.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        self
        """
        self.ax_ = axes_or_new(ax)
        self.figure_ = self.ax_.figure
        picture = show_image(self.ax_, self.image)
        picture.set_alpha(0.55)
        self.ax_.set_facecolor("white")
        scaled = self.shares / (np.abs(self.shares).max() or 1)
        opacity = 0.85 * np.abs(scaled) ** 0.8
        extent = picture.get_extent()
        self.ax_.imshow(np.sign(scaled), "bwr", vmin=-1, vmax=1, alpha=opacity, extent=extent)
        return self


class PageDisplay:
    """A page with a box and a label for each figure found on it.

    Parameters
    ----------
    figures : Figures
        The result of :meth:`sksrt.SRTClassifier.locate`.
    image : array-like of shape (height, width[, channels])
        The page.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, figures: Figures, image: ArrayLike) -> None:
        self.figures, self.image = figures, image

    @classmethod
    def from_estimator(cls, estimator: Any, image: ArrayLike, *, ax: Any = None) -> "PageDisplay":
        """Locate the figures on a page and draw them.

        Parameters
        ----------
        estimator : SRTClassifier
            A fitted classifier.
        image : array-like of shape (height, width[, channels])
            The page.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        PageDisplay
        """
        return cls(estimator.locate(image), image).plot(ax)

    def plot(self, ax: Any = None) -> "PageDisplay":
        """Draw the boxes. The less sure a label is, the fainter its box.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        self
        """
        self.ax_ = axes_or_new(ax)
        self.figure_ = self.ax_.figure
        show_image(self.ax_, self.image)
        figures = self.figures
        if len(figures):
            opacity = 0.25 + 0.75 * figures.scores
            outline_boxes(self.ax_, figures.boxes, colors="tab:orange", linewidths=1, alpha=opacity)
        for (top, left, _, right), label in zip(figures.boxes, figures.labels, strict=True):
            style = {"color": "tab:orange", "ha": "center", "va": "bottom", "weight": "bold"}
            write(self.ax_, (left + right) / 2, top, label, size=9, **style)
        return self
