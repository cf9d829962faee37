"""A parse of a resampled box, as a parse of the user's own image."""

from dataclasses import replace

import numpy as np

from .._resampling import Boxes
from ..structure import ParseTree
from ..structure.parse_tree import GROUND


def placed_tree(tree: ParseTree, box: Boxes, shape: tuple[int, ...]) -> ParseTree:
    """Stretch a tree over one box of an image, and cut the ground off around it."""
    corners = Boxes(tree.boxes[:, :2], tree.boxes[:, 2:]).within(box, tuple(tree.boxes[0, 2:]))
    boxes = np.hstack(corners).round().clip(0, [*shape, *shape]).astype(int)
    # The margins come off one by one, from a root that covers the image.
    outer, parent = np.array([0, 0, *shape]), -1
    cuts, parents = list[np.ndarray](), list[int]()
    for edge in np.flatnonzero(boxes[0] != outer):
        margin, inner = outer.copy(), outer.copy()
        margin[(edge + 2) % 4] = inner[edge] = boxes[0, edge]
        parents += [parent, len(cuts)]
        parent, outer, cuts = len(cuts), inner, [*cuts, outer, margin]
    placed = replace(
        tree,
        states=np.concatenate([np.full(len(cuts), GROUND), tree.states]),
        parents=np.concatenate([parents, [parent], tree.parents[1:] + len(cuts)]).astype(int),
        boxes=np.vstack([*cuts, boxes]),
    )
    return placed.without_empty_regions()
