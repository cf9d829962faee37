"""A quadtree, or a map of textures, over its image."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._parameters import check_option
from ..quadtree import Quadtree
from ._canvas import axes_or_new, outline_boxes, show_image


class QuadtreeDisplay:
    """The segmentation of an image.

    Parameters
    ----------
    tree : Quadtree
        The segmentation.
    image : array-like of shape (height, width[, channels])
        The image that was segmented.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, tree: Quadtree, image: ArrayLike) -> None:
        self.tree, self.image = tree, image

    @classmethod
    def from_estimator(
        cls, estimator: Any, image: ArrayLike, *, ax: Any = None, kind: str = "auto"
    ) -> "QuadtreeDisplay":
        """Segment one image and draw the result.

        Parameters
        ----------
        estimator : QuadtreeARSegmenter
            A fitted estimator.
        image : array-like of shape (height, width[, channels])
            One image.
        ax, kind
            See :meth:`plot`.

        Returns
        -------
        QuadtreeDisplay
        """
        return cls(estimator.segment(image), image).plot(ax, kind=kind)

    def plot(self, ax: Any = None, *, kind: str = "auto") -> "QuadtreeDisplay":
        """Draw the segmentation.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.
        kind : {"auto", "blocks", "textures"}, default="auto"
            Outline the leaves, or tint each texture. "auto" tints textures if there are any.

        Returns
        -------
        self
        """
        check_option("kind", kind, ["auto", "blocks", "textures"])
        textures = None if kind == "blocks" else self.tree.textures
        if kind == "textures" and textures is None:
            raise ValueError('kind="textures" needs an estimator fitted with n_textures.')
        self.ax_ = axes_or_new(ax)
        self.figure_ = self.ax_.figure
        extent = show_image(self.ax_, self.image).get_extent()
        if textures is None:
            width = np.clip(20 / np.sqrt(self.tree.n_leaves), 0.25, 1.5)
            outline_boxes(self.ax_, self.tree.boxes, colors="tab:orange", linewidths=width)
        else:
            palette = "tab10" if textures.max() < 10 else "turbo"
            colours = {"cmap": palette, "vmin": 0, "vmax": max(textures.max(), 9), "alpha": 0.4}
            self.ax_.imshow(textures, extent=extent, interpolation="nearest", **colours)
        return self
