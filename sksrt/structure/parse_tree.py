"""The parse of one image."""

from dataclasses import dataclass, replace

import numpy as np

from .._state import saved_as

GROUND = -1  # the state of what lies around a figure


@saved_as("ParseTree")
@dataclass(frozen=True, eq=False)
class ParseTree:
    """A tree of rectangles with states. Node 0 is the root, and parents precede children.

    Regions that have shrunk to nothing are left out, so a node can have a single child.

    Attributes
    ----------
    states : ndarray of shape (n_nodes,)
        The state of each node, or -1 for the ground around a figure and the cuts that part them.
    parents : ndarray of shape (n_nodes,)
        The parent of each node; -1 for the root.
    boxes : ndarray of shape (n_nodes, 4)
        Top, left, bottom and right. A node covers ``image[top:bottom, left:right]``.
    log_probability : float
        The joint log probability of the tree and the image.
    state_names : tuple of str or None
        The names of a hand-written grammar's states.
    angle : float
        How many degrees anticlockwise the figure lies turned. Its boxes are given before that
        turn about its middle.
    """

    states: np.ndarray
    parents: np.ndarray
    boxes: np.ndarray
    log_probability: float
    state_names: tuple[str, ...] | None = None
    angle: float = 0.0

    @property
    def leaves(self) -> np.ndarray:
        """The nodes that emit pixels."""
        return np.setdiff1d(np.arange(len(self.states)), self.parents)

    @property
    def labels(self) -> np.ndarray:
        """An image of the state that emitted each pixel."""
        labels = np.empty(self.boxes[0, 2:], np.intp)
        for leaf in self.leaves:
            top, left, bottom, right = self.boxes[leaf]
            labels[top:bottom, left:right] = self.states[leaf]
        return labels

    @property
    def figure(self) -> np.ndarray:
        """The top, left, bottom and right of the figure: all of the image but its ground."""
        return self.boxes[np.argmax(self.states != GROUND)]

    def without_empty_regions(self) -> "ParseTree":
        """Return the tree without the nodes that cover no pixel."""
        kept = np.all(self.boxes[:, 2:] > self.boxes[:, :2], -1)
        renumbered = np.append(np.cumsum(kept) - 1, -1)
        parents = renumbered[self.parents[kept]]
        return replace(self, states=self.states[kept], parents=parents, boxes=self.boxes[kept])

    def children(self, node: int) -> np.ndarray:
        """Return a node's children, the upper or left one first."""
        return np.flatnonzero(self.parents == node)

    def name(self, node: int) -> str:
        """Return the name of a node's state, or its number."""
        state = self.states[node]
        if state == GROUND:
            return "ground"
        return self.state_names[state] if self.state_names else str(state)

    def __str__(self) -> str:
        lines, stack = [], [(0, 0)]
        while stack:
            node, depth = stack.pop()
            top, left, bottom, right = self.boxes[node]
            lines.append(f"{'  ' * depth}{self.name(node)} [{top}:{bottom}, {left}:{right}]")
            stack += [(child, depth + 1) for child in self.children(node)[::-1]]
        return "\n".join(lines)
