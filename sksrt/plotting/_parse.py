"""A parse, over its image or as a tree."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._images import as_image
from .._parameters import check_option
from ..structure import ParseTree
from ._canvas import axes_or_new, outline_boxes, show_image, write


class ParseDisplay:
    """The likeliest parse of an image.

    Parameters
    ----------
    tree : ParseTree
        The parse.
    image : array-like of shape (height, width[, channels])
        The image that was parsed.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        The axes drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, tree: ParseTree, image: ArrayLike) -> None:
        self.tree, self.image = tree, image

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        image: ArrayLike,
        *,
        ax: Any = None,
        kind: str = "image",
        max_depth: int | None = None,
    ) -> "ParseDisplay":
        """Parse one image and draw the result.

        Parameters
        ----------
        estimator : SRTClassifier or SRTDensity
            A fitted estimator.
        image : array-like
            One image, which may be flat.
        ax, kind, max_depth
            See :meth:`plot`.

        Returns
        -------
        ParseDisplay
        """
        (tree,) = estimator.parse([image])
        pixels = (
            np.reshape(image, estimator.image_shape_) if np.ndim(image) == 1 else as_image(image)
        )
        return cls(tree, pixels).plot(ax, kind=kind, max_depth=max_depth)

    def plot(
        self, ax: Any = None, *, kind: str = "image", max_depth: int | None = None
    ) -> "ParseDisplay":
        """Draw the parse.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.
        kind : {"image", "tree"}, default="image"
            Draw the cuts over the image, earlier ones thicker, or a tree of the image's pieces.
        max_depth : int, optional
            Draw only this many levels of cuts, and name the states that they end in. By default
            an image shows every level and a tree shows four.

        Returns
        -------
        self
        """
        check_option("kind", kind, ["image", "tree"])
        self.ax_ = axes_or_new(ax)
        self.figure_ = self.ax_.figure
        depth = np.zeros(len(self.tree.parents), int)
        for node, parent in enumerate(self.tree.parents[1:], 1):
            depth[node] = depth[parent] + 1
        if kind == "tree":
            self._draw_tree(depth, 4 if max_depth is None else max_depth)
        else:
            self._draw_cuts(depth, max_depth)
        return self

    def _ends(self, depth: np.ndarray, max_depth: int) -> np.ndarray:
        shown = np.flatnonzero(depth <= max_depth)
        return np.setdiff1d(shown, self.tree.parents[shown])

    def _draw_cuts(self, depth: np.ndarray, max_depth: int | None) -> None:
        show_image(self.ax_, self.image)
        shown = depth <= (depth.max() if max_depth is None else max_depth)
        widths = np.maximum(3 * 0.7 ** depth[shown], 0.4)
        outline_boxes(self.ax_, self.tree.boxes[shown], colors="tab:orange", linewidths=widths)
        for node in [] if max_depth is None else self._ends(depth, max_depth):
            top, left, bottom, right = self.tree.boxes[node]
            backing = {"facecolor": "black", "alpha": 0.6, "pad": 1, "linewidth": 0}
            style = {"color": "gold", "ha": "center", "va": "center", "size": 7, "bbox": backing}
            write(self.ax_, (left + right) / 2, (top + bottom) / 2, self.tree.name(node), **style)

    def _draw_tree(self, depth: np.ndarray, max_depth: int) -> None:
        ax, tree, place = self.ax_, self.tree, dict[int, float]()
        ends = self._ends(depth, max_depth).tolist()
        n_levels, free_slots = depth[ends].max() + 1, iter(range(len(ends)))

        def arrange(node: int) -> float:
            below = [] if node in ends else [arrange(child) for child in tree.children(node)]
            place[node] = float(np.mean(below)) if below else next(free_slots)
            return place[node]

        arrange(0)
        for node, x in place.items():
            if node:
                ax.plot(
                    [x, place[tree.parents[node]]],
                    [depth[node] - 0.3, depth[node] - 0.55],
                    c="grey",
                )
            inset = ax.inset_axes((x - 0.45, depth[node] - 0.3, 0.9, 0.6), transform=ax.transData)
            show_image(inset, self.image)
            outline_boxes(inset, tree.boxes[[node]], colors="tab:orange", linewidths=1.5)
            write(ax, x, depth[node] + 0.32, tree.name(node), ha="center", va="top", size=7)
        ax.set(xlim=(-0.5, len(ends) - 0.5), ylim=(n_levels - 0.5, -0.4))
        ax.set_axis_off()
