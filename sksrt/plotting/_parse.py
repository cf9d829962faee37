"""A parse, over its image or as a tree."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._parameters import check_option
from ..structure import ParseTree
from ..structure.parse_tree import GROUND
from ._canvas import axes_or_new, outline_boxes, shaped, show_image, write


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
        return cls(tree, shaped(image, estimator)).plot(ax, kind=kind, max_depth=max_depth)

    def plot(
        self, ax: Any = None, *, kind: str = "image", max_depth: int | None = None
    ) -> "ParseDisplay":
        """Draw the parse.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.
        kind : {"image", "tree"}, default="image"
            Draw the figure's box and its cuts over the image, earlier ones thicker,
            or a tree of the image's pieces.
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
            # The cuts that only take off the ground do not count.
            depth[node] = depth[parent] + (kind == "tree" or self.tree.states[parent] != GROUND)
        if kind == "tree":
            self._draw_tree(depth, 4 if max_depth is None else max_depth)
        else:
            self._draw_cuts(depth, max_depth)
        return self

    def _ends(self, depth: np.ndarray, max_depth: int) -> np.ndarray:
        shown = np.flatnonzero(depth <= max_depth)
        return np.setdiff1d(shown, self.tree.parents[shown])

    def _draw_cuts(self, depth: np.ndarray, max_depth: int | None) -> None:
        from matplotlib.transforms import Affine2D

        ax, tree = self.ax_, self.tree
        show_image(ax, self.image)
        x, y = (tree.figure[[1, 0]] + tree.figure[[3, 2]]) / 2
        turned = Affine2D().rotate_deg_around(x, y, -tree.angle) + ax.transData
        is_figure = tree.states != GROUND
        shown = is_figure & (depth <= (depth.max() if max_depth is None else max_depth))
        widths = np.maximum(3 * 0.7 ** depth[shown], 0.4)
        outline_boxes(
            ax, tree.boxes[shown], colors="tab:orange", linewidths=widths, transform=turned
        )
        ends = np.empty(0, int) if max_depth is None else self._ends(depth, max_depth)
        for node in ends[is_figure[ends]]:
            top, left, bottom, right = tree.boxes[node]
            backing = {"facecolor": "black", "alpha": 0.6, "pad": 1, "linewidth": 0}
            style = {"color": "gold", "ha": "center", "va": "center", "size": 7, "bbox": backing}
            write(
                ax,
                (left + right) / 2,
                (top + bottom) / 2,
                tree.name(node),
                transform=turned,
                **style,
            )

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
