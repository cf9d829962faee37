"""Trees of rectangles, and their assembly into a grammar's structure."""

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from .._jit import kernel
from .structure import BLOCK, EXTENT, NO_TERMINAL, PATCH, SPLIT, Grid, Structure, starts

# Columns of a tree. Children come before parents. A leaf's AXIS, FIRST and SECOND are -1.
TOP, LEFT, BOTTOM, RIGHT, AXIS, FIRST, SECOND = range(7)
_TIE = 1e-6  # rounding must not decide between equal cuts


def integral_image(cells: np.ndarray) -> np.ndarray:
    """Return the sums of (height, width, k) cells above and left of each grid point."""
    integral = np.zeros((cells.shape[0] + 1, cells.shape[1] + 1, cells.shape[2]))
    integral[1:, 1:] = cells.cumsum(0).cumsum(1)
    return integral


def box_sums(integral: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the sum over each (top, left, bottom, right) box."""
    top, left, bottom, right = boxes[:, :4].T
    return (integral[bottom, right] - integral[top, right]) - (
        integral[bottom, left] - integral[top, left]
    )


@kernel()
def _error(integral: np.ndarray, top: int, left: int, bottom: int, right: int) -> float:
    """Return a box's squared error about its mean. The last channel holds the squares."""
    error, area = 0.0, (bottom - top) * (right - left)
    for k in range(integral.shape[2]):
        box = integral[bottom, right, k] - integral[top, right, k]
        box -= integral[bottom, left, k] - integral[top, left, k]
        error += box if k == integral.shape[2] - 1 else -box * box / area
    return error


@kernel()
def _best_cut(integral: np.ndarray, node: np.ndarray) -> tuple[float, int, int]:
    top, left, bottom, right = node[TOP], node[LEFT], node[BOTTOM], node[RIGHT]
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
        nodes[parent, AXIS], gains[parent] = axis, 0.0
        for side in range(2):
            for edge in range(4):
                nodes[n_nodes, edge] = nodes[parent, edge]
            nodes[n_nodes, (TOP if side else BOTTOM) + axis] = line
            nodes[parent, FIRST + side] = n_nodes
            gains[n_nodes] = _best_cut(integral, nodes[n_nodes])[0]
            n_nodes += 1
    return n_nodes


def best_first_tree(picture: np.ndarray, n_leaves: int) -> np.ndarray:
    """Cut a picture into at most ``n_leaves`` near-uniform rectangles, the best cut first."""
    integral = integral_image(np.dstack([picture, np.sum(picture**2, -1)]))
    nodes = np.full((2 * n_leaves - 1, 7), -1)
    nodes[0, :4] = 0, 0, integral.shape[0] - 1, integral.shape[1] - 1
    n_nodes = _grow(integral, nodes, np.zeros(len(nodes)))
    # Depth first, so that the chart's cells are read soon after they are written.
    order, stack, links = [], [0], nodes[:, FIRST:].tolist()
    while stack:
        order.append(node := stack.pop())
        stack += links[node] if links[node][0] >= 0 else []
    position = np.full(n_nodes + 1, -1)
    position[order[::-1]] = np.arange(n_nodes)
    nodes = nodes[order[::-1]]
    nodes[:, FIRST:] = position[nodes[:, FIRST:]]
    return nodes


def balanced_tree(shape: tuple[int, ...], tallest: float) -> np.ndarray:
    """Halve down to single cells: the height once it is ``tallest`` times the width."""
    nodes: list[list[int]] = []

    def add(box: list[int]) -> int:
        sizes, links = (box[BOTTOM] - box[TOP], box[RIGHT] - box[LEFT]), [-1, -1, -1]
        if max(sizes) > 1:
            axis, first, second = (
                int(sizes[1] > max(sizes[0] / tallest, 1)),
                box.copy(),
                box.copy(),
            )
            first[BOTTOM + axis] = second[axis] = box[axis] + round(sizes[axis] / 2)
            links = [axis, add(first), add(second)]
        nodes.append(box + links)
        return len(nodes) - 1

    add([0, 0, *shape])
    return np.array(nodes)


def fixed_extents(tree: np.ndarray) -> np.ndarray:
    """Return the limits, as (node, axis, field of EXTENT), that hold each node in its place."""
    start, stop = tree[:, :BOTTOM], tree[:, BOTTOM:AXIS]
    size, no_preference = stop - start, np.full_like(start, -1)
    return np.stack([start, start, stop, stop, size, size, no_preference], -1)


def tree_structure(
    tree: np.ndarray,
    grid: Grid,
    limits: np.ndarray,
    n_states: np.ndarray | int,
    n_rules: np.ndarray | int,
    listed: np.ndarray,
) -> Structure:
    """Make a block of each node, a sparse split of each cut, and a patch of each leaf."""
    extents, extent_of = np.unique(
        limits.reshape(-1, limits.shape[-1]), axis=0, return_inverse=True
    )
    inner = tree[:, AXIS] >= 0
    blocks = np.zeros(len(tree), BLOCK)
    blocks["n_states"], blocks["extents"] = n_states, extent_of.reshape(-1, 2)
    blocks["terminal"], blocks["is_root"][-1] = np.where(inner, NO_TERMINAL, PATCH), True
    splits = np.zeros(inner.sum(), SPLIT)
    splits["parent"], splits["n_listed"] = np.flatnonzero(inner), n_rules
    splits["axis"], splits["first"], splits["second"] = tree[inner, AXIS:].T
    splits["offset"] = starts(splits["n_listed"])[:-1]
    emits = np.repeat(~inner, blocks["n_states"])
    emission_of = np.where(emits, np.cumsum(emits) - 1, -1)
    extents, listed = unstructured_to_structured(extents, EXTENT), listed.astype(np.uint16)
    return Structure(extents, blocks, splits, emission_of, grid=grid, listed=listed)
