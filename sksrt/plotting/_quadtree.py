"""A quadtree, or a map of textures, over its image."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._images import as_image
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
        kind : {"auto", "blocks", "textures", "borders"}, default="auto"
            Outline the leaves; tint each texture and draw the borders between them; or draw those
            borders alone. "auto" shows textures if there are any.

        Returns
        -------
        self
        """
        check_option("kind", kind, ["auto", "blocks", "textures", "borders"])
        textures = None if kind == "blocks" else self.tree.textures
        if kind in ("textures", "borders") and textures is None:
            raise ValueError(
                f"kind={kind!r} needs an estimator fitted with n_textures or scribbles."
            )
        self.ax_ = axes_or_new(ax)
        self.figure_ = self.ax_.figure
        missing = np.False_ if self.tree.missing is None else self.tree.missing
        image = np.where(np.atleast_3d(missing), np.nan, as_image(self.image))
        extent = show_image(self.ax_, image).get_extent()
        if textures is None:
            width = np.clip(20 / np.sqrt(self.tree.n_leaves), 0.25, 1.5)
            outline_boxes(self.ax_, self.tree.boxes, colors="tab:orange", linewidths=width)
            return self
        if kind != "borders":
            tints = np.ma.masked_array(np.unique(textures, return_inverse=True)[1], missing)
            palette = "tab10" if tints.max() < 10 else "turbo"
            colours = {"cmap": palette, "vmin": 0, "vmax": max(tints.max(), 9), "alpha": 0.3}
            self.ax_.imshow(tints, extent=extent, interpolation="nearest", **colours)
        _draw_borders(self.ax_, np.ma.masked_array(textures, missing))
        return self


def _draw_borders(ax: Any, labels: np.ma.MaskedArray) -> None:
    """Draw every side between two known pixels that differ."""
    from matplotlib.collections import LineCollection

    sides: list[np.ndarray] = []
    for axis, ends in enumerate([[(0, 1), (1, 1)], [(1, 0), (1, 1)]]):
        y, x = np.nonzero(np.ma.filled(np.ma.diff(labels, axis=axis) != 0, False))
        sides.extend(np.column_stack([x, y])[:, None] + ends)
    style: dict[str, Any] = {"colors": "yellow", "linewidths": 1.2, "capstyle": "projecting"}
    ax.add_collection(LineCollection(sides, **style), autolim=False)
