"""Trees of rectangles, and their assembly into a grammar's structure."""

from functools import lru_cache
from typing import Any

import numpy as np

from .._jit import kernel, subroutine
from .blocks import BLOCK, EXTENT, NO_TERMINAL, PATCH, SPLIT, Grid, Structure, distinct_extents
from .runs import starts

# A rectangle from `start` up to `stop`, as (row, column). A tree lists children before parents.
NODE = np.dtype(
    [("start", np.int64, 2), ("stop", np.int64, 2), ("axis", np.int64), ("children", np.int64, 2)]
)
UNCUT = -1  # the axis and the children of a leaf
_TIE = 1e-6  # rounding must not decide between equal cuts


def new_nodes(n_nodes: int) -> np.ndarray:
    """Return empty leaves."""
    nodes = np.zeros(n_nodes, NODE)
    nodes["axis"] = nodes["children"] = UNCUT
    return nodes


def areas(nodes: np.ndarray) -> np.ndarray:
    """Return the number of cells in each node."""
    return np.prod(nodes["stop"] - nodes["start"], -1)


def integral_image(cells: np.ndarray) -> np.ndarray:
    """Return the sums of (height, width, k) cells above and left of each grid point."""
    integral = np.zeros((cells.shape[0] + 1, cells.shape[1] + 1, cells.shape[2]))
    integral[1:, 1:] = cells.cumsum(0).cumsum(1)
    return integral


def box_sums(integral: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Return the sum over each node."""
    (top, left), (bottom, right) = nodes["start"].T, nodes["stop"].T
    return (integral[bottom, right] - integral[top, right]) - (
        integral[bottom, left] - integral[top, left]
    )


@subroutine()
def _error(integral: np.ndarray, top: int, left: int, bottom: int, right: int) -> float:
    """Return a box's squared error about its mean. The last channel holds the squares."""
    error, area = 0.0, (bottom - top) * (right - left)
    for k in range(integral.shape[2]):
        box = integral[bottom, right, k] - integral[top, right, k]
        box -= integral[bottom, left, k] - integral[top, left, k]
        error += box if k == integral.shape[2] - 1 else -box * box / area
    return error


@subroutine()
def _best_cut(integral: np.ndarray, node: Any) -> tuple[float, int, int]:
    top, left, bottom, right = node.start[0], node.start[1], node.stop[0], node.stop[1]
    whole = _error(integral, top, left, bottom, right)
    least, axis, line = np.inf, 0, 0
    for y in range(top + 1, bottom):
        error = _error(integral, top, left, y, right) + _error(integral, y, left, bottom, right)
        if error < least - _TIE:
            least, axis, line = error, 0, y
    for x in range(left + 1, right):
        error = _error(integral, top, left, bottom, x) + _error(integral, top, x, bottom, right)
        if error < least - _TIE:
            least, axis, line = error, 1, x
    # One cut gains nothing on a diagonal, so what later cuts could gain counts a little too.
    return whole - 0.9 * least, axis, line


@kernel()
def _grow(integral: np.ndarray, nodes: np.ndarray, gains: np.ndarray) -> int:
    n_nodes = 1
    gains[0] = _best_cut(integral, nodes[0])[0]
    while n_nodes < len(nodes):
        parent = 0
        for node in range(n_nodes):
            if gains[node] > gains[parent] + _TIE:
                parent = node
        if gains[parent] < _TIE:
            break
        _, axis, line = _best_cut(integral, nodes[parent])
        nodes[parent].axis, gains[parent] = axis, 0.0
        for side in range(2):
            child = nodes[n_nodes]
            for k in range(2):
                child.start[k], child.stop[k] = nodes[parent].start[k], nodes[parent].stop[k]
            if side:
                child.start[axis] = line
            else:
                child.stop[axis] = line
            nodes[parent].children[side] = n_nodes
            gains[n_nodes] = _best_cut(integral, nodes[n_nodes])[0]
            n_nodes += 1
    return n_nodes


def best_first_tree(picture: np.ndarray, n_leaves: int) -> np.ndarray:
    """Cut a picture into at most ``n_leaves`` near-uniform rectangles, the best cut first."""
    integral = integral_image(np.dstack([picture, np.sum(picture**2, -1)]))
    nodes = new_nodes(2 * n_leaves - 1)
    nodes["stop"][0] = picture.shape[:2]
    n_nodes = _grow(integral, nodes, np.zeros(len(nodes)))
    # Depth first, so that the chart's cells are read soon after they are written.
    order, stack, links = [], [0], nodes["children"].tolist()
    while stack:
        order.append(node := stack.pop())
        stack += links[node] if links[node][0] != UNCUT else []
    position = np.full(n_nodes + 1, UNCUT)
    position[order[::-1]] = np.arange(n_nodes)
    nodes = nodes[order[::-1]]
    nodes["children"] = position[nodes["children"]]
    return nodes


@lru_cache(16)
def balanced_tree(shape: tuple[int, ...], tallest: float) -> np.ndarray:
    """Halve down to single cells: the height once it is ``tallest`` times the width."""
    nodes: list[tuple[Any, ...]] = []

    def add(start: list[int], stop: list[int]) -> int:
        height, width = stop[0] - start[0], stop[1] - start[1]
        axis, children = UNCUT, (UNCUT, UNCUT)
        if height * width > 1:
            axis, first_stop, second_start = (
                int(width > max(height / tallest, 1)),
                stop[:],
                start[:],
            )
            first_stop[axis] = second_start[axis] = start[axis] + round((height, width)[axis] / 2)
            children = add(start, first_stop), add(second_start, stop)
        nodes.append((start, stop, axis, children))
        return len(nodes) - 1

    add([0, 0], list(shape))
    return np.array(nodes, NODE)


def fixed_extents(tree: np.ndarray) -> np.ndarray:
    """Return the extents, by node and axis, that hold each node in its place."""
    extents = np.zeros((len(tree), 2), EXTENT)
    extents["min_start"] = extents["max_start"] = tree["start"]
    extents["min_stop"] = extents["max_stop"] = tree["stop"]
    extents["min_size"] = extents["max_size"] = tree["stop"] - tree["start"]
    extents["preference"] = -1
    return extents


def tree_structure(
    tree: np.ndarray,
    grid: Grid,
    extents: np.ndarray,
    n_states: np.ndarray | int,
    n_rules: np.ndarray | int,
    listed: np.ndarray,
) -> Structure:
    """Make a block of each node, a sparse split of each cut, and a patch of each leaf."""
    distinct, extent_of = distinct_extents(extents)
    inner = tree["axis"] != UNCUT
    blocks = np.zeros(len(tree), BLOCK)
    blocks["n_states"], blocks["extents"] = n_states, extent_of.reshape(-1, 2)
    blocks["terminal"], blocks["is_root"][-1] = np.where(inner, NO_TERMINAL, PATCH), True
    splits = np.zeros(inner.sum(), SPLIT)
    splits["parent"], splits["n_listed"] = np.flatnonzero(inner), n_rules
    splits["axis"] = tree["axis"][inner]
    splits["first"], splits["second"] = tree["children"][inner].T
    splits["offset"] = starts(splits["n_listed"])[:-1]
    emits = np.repeat(~inner, blocks["n_states"])
    emission_of = np.where(emits, np.cumsum(emits) - 1, -1)
    return Structure(
        distinct, blocks, splits, emission_of, grid=grid, listed=listed.astype(np.uint16)
    )
