"""Complete quadtrees over a batch of grids, and the recursions that weigh all their prunings.

Level 0 holds the cells, and each level above halves both sides, rounding up. Nodes are numbered
level by level, so a parent always comes after its children.

Kernels in this package fill arrays and return none, because Ctrl-C during the return of an array
surfaces as a SystemError.
"""

import math
from functools import lru_cache

import numpy as np

from .._jit import kernel

_MOST_CELLS_TO_CACHE = 2**16
_VALUES_AT_ONCE = 2**22


class Forest:
    """The nodes above ``n_images`` grids of cells. The top level may hold several roots each."""

    def __init__(self, n_images: int, rows: int, columns: int, n_levels: int) -> None:
        self.n_levels = n_levels
        self.shapes = [(n_images, -(-rows >> up), -(-columns >> up)) for up in range(n_levels)]
        sizes = [math.prod(shape) for shape in self.shapes]
        self.starts = np.cumsum([0, *sizes])
        self.n_cells, self.n_nodes = sizes[0], sum(sizes)
        self.levels = np.repeat(np.arange(n_levels, dtype=np.uint8), sizes)
        self.children = np.full((self.n_nodes - self.n_cells, 4), -1, np.int32)
        for level in range(1, n_levels):
            below = np.arange(*self.starts[level - 1 : level + 1]).reshape(self.shapes[level - 1])
            start, stop = self.starts[level : level + 2] - self.n_cells
            slots = self.children[start:stop].reshape(*self.shapes[level], 4)
            for corner in range(4):
                quarter = below[:, corner // 2 :: 2, corner % 2 :: 2]
                slots[:, : quarter.shape[1], : quarter.shape[2], corner] = quarter

    def grid(self, values: np.ndarray, level: int) -> np.ndarray:
        """View one level of ``values[..., node]`` as (..., image, row, column)."""
        part = values[..., self.starts[level] : self.starts[level + 1]]
        return part.reshape(*values.shape[:-1], *self.shapes[level])

    def locate(self, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the level, image, row and column of some nodes."""
        levels = self.levels[nodes].astype(np.intp)
        _, rows, columns = np.array(self.shapes).T
        lines, column = np.divmod(nodes - self.starts[levels], columns[levels])
        return levels, *np.divmod(lines, rows[levels]), column

    def number(self, levels: np.ndarray, *place: np.ndarray) -> np.ndarray:
        """Return the nodes at some levels, images, rows and columns."""
        (image, row, column), (_, rows, columns) = place, np.array(self.shapes).T
        return self.starts[levels] + (image * rows[levels] + row) * columns[levels] + column

    def sum_up(self, values: np.ndarray) -> np.ndarray:
        """Set ``values[:, node]`` to the sum over the node's cells, in place."""
        _sum_up(values, self.children)
        return values

    def sum_down(self, values: np.ndarray) -> np.ndarray:
        """Return each cell's sum of ``values[:, node]`` over its path, overwriting ``values``."""
        _sum_down(values, self.children)
        return values[:, : self.n_cells]

    def weigh(self, as_leaf: np.ndarray, split_probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sum over all trees, given each node's log evidence as a leaf and a prior by level.

        Returns each image's log evidence, and each node's posterior probability of a split.
        """
        totals, splits = as_leaf.copy(), np.zeros(self.n_nodes)
        _weigh(totals, self.children, self.levels, *_log_choices(split_probs), splits)
        return self.grid(totals, self.n_levels - 1).sum((1, 2)), splits

    def reach(self, splits: np.ndarray) -> np.ndarray:
        """Return the probability that each node is in the tree: that all its ancestors split."""
        reach = np.ones(self.n_nodes)
        _reach(splits, self.children, reach)
        return reach

    def likeliest_leaves(
        self, as_leaf: np.ndarray, split_probs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the MAP trees' leaves in raster order, and each cell's index among them."""
        choices, is_split = _log_choices(split_probs), np.zeros(self.n_nodes, bool)
        _best_splits(as_leaf.copy(), self.children, self.levels, *choices, is_split)
        return self.leaves(is_split)

    def leaves(self, is_split: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the leaves that these choices lead to, and each cell's index among them."""
        leaves, labels = np.empty(self.n_cells, np.int64), np.empty(self.n_cells, np.int32)
        n_leaves = _leaves(is_split, self.children, leaves, labels)
        return leaves[:n_leaves].copy(), labels.reshape(self.shapes[0])


_cached_forest = lru_cache(maxsize=16)(Forest)


def forest_of(n_images: int, rows: int, columns: int, n_levels: int) -> Forest:
    """Return a forest, which is built only once if it is small."""
    build = _cached_forest if n_images * rows * columns <= _MOST_CELLS_TO_CACHE else Forest
    return build(n_images, rows, columns, n_levels)


def cells_along(length: int, size: int) -> int:
    """Count the cells of some size that cover a length."""
    return -(-length // size)


def bands(n_rows: int, row_size: int, multiple: int = 1) -> list[slice]:
    """Cut rows into bands of a few million values. Ctrl-C is heard between one and the next."""
    step = max(_VALUES_AT_ONCE // (row_size * multiple), 1) * multiple
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def sum_squares(planes: np.ndarray, side: int) -> np.ndarray:
    """Sum the squares of some side that cover the last two axes."""
    for _ in range(2):
        sums = planes[..., ::side, :].astype(float, order="K")
        for start in range(1, side):
            lines = planes[..., start::side, :]
            sums[..., : lines.shape[-2], :] += lines
        planes = sums.swapaxes(-1, -2)
    return np.ascontiguousarray(planes)


def enlarge(cells: np.ndarray, size: int, height: int, width: int) -> np.ndarray:
    """Give every pixel the value of its cell."""
    pixels = np.empty((len(cells), height, width), cells.dtype)  # numpy asks for huge pages
    for rows in bands(height, len(cells) * width, size):
        _enlarge(cells, size.bit_length() - 1, rows.start, rows.stop, pixels)
    return pixels


@kernel()
def _enlarge(cells: np.ndarray, shift: int, top: int, bottom: int, pixels: np.ndarray) -> None:
    width = pixels.shape[2]
    for item in range(len(cells)):
        for y in range(top, bottom):
            if y % (1 << shift) == 0:
                for x in range(width):
                    pixels[item, y, x] = cells[item, y >> shift, np.uint64(x >> shift)]
            else:
                line, above = pixels[item, y], pixels[item, y - 1]
                for x in range(width):
                    line[x] = above[x]


def _log_choices(split_probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(divide="ignore"):
        return np.log1p(-split_probs), np.log(split_probs)


@kernel(inline="always")
def _over_children(values: np.ndarray, children: np.ndarray, inner: int) -> float:
    total = 0.0
    for corner in range(4):
        child = children[inner, corner]
        if child >= 0:
            total += values[child]
    return total


@kernel()
def _sum_up(values: np.ndarray, children: np.ndarray) -> None:
    n_cells = values.shape[1] - len(children)
    for index in range(len(values)):
        row = values[index]
        for inner in range(len(children)):
            row[n_cells + inner] = _over_children(row, children, inner)


@kernel()
def _sum_down(values: np.ndarray, children: np.ndarray) -> None:
    n_cells = values.shape[1] - len(children)
    for index in range(len(values)):
        for inner in range(len(children) - 1, -1, -1):
            value = values[index, n_cells + inner]
            for corner in range(4):
                if children[inner, corner] >= 0:
                    values[index, children[inner, corner]] += value


@kernel()
def _weigh(
    totals: np.ndarray,
    children: np.ndarray,
    levels: np.ndarray,
    log_stop: np.ndarray,
    log_split: np.ndarray,
    splits: np.ndarray,
) -> None:
    for inner in range(len(children)):
        node = len(totals) - len(children) + inner
        stop = log_stop[levels[node]] + totals[node]
        split = log_split[levels[node]] + _over_children(totals, children, inner)
        ratio = math.exp(-abs(stop - split))
        totals[node] = max(stop, split) + math.log(1 + ratio)
        splits[node] = (1.0 if split > stop else ratio) / (1 + ratio)


@kernel()
def _reach(splits: np.ndarray, children: np.ndarray, reach: np.ndarray) -> None:
    for inner in range(len(children) - 1, -1, -1):
        node = len(splits) - len(children) + inner
        chance = reach[node] * splits[node]
        for corner in range(4):
            if children[inner, corner] >= 0:
                # Subnormal numbers would slow every product that they enter.
                reach[children[inner, corner]] = chance if chance > 1e-100 else 0.0


@kernel()
def _best_splits(
    best: np.ndarray,
    children: np.ndarray,
    levels: np.ndarray,
    log_stop: np.ndarray,
    log_split: np.ndarray,
    is_split: np.ndarray,
) -> None:
    for inner in range(len(children)):
        node = len(best) - len(children) + inner
        stop = log_stop[levels[node]] + best[node]
        split = log_split[levels[node]] + _over_children(best, children, inner)
        best[node], is_split[node] = max(stop, split), split > stop


@kernel()
def _leaves(
    is_split: np.ndarray, children: np.ndarray, leaves: np.ndarray, labels: np.ndarray
) -> int:
    n_cells = len(is_split) - len(children)
    owners, indices = np.empty(len(is_split), np.int32), np.empty(len(is_split), np.int32)
    for node in range(len(is_split)):
        owners[node], indices[node] = node, -1
    for inner in range(len(children) - 1, -1, -1):
        node = n_cells + inner
        if owners[node] != node or not is_split[node]:
            for corner in range(4):
                if children[inner, corner] >= 0:
                    owners[children[inner, corner]] = owners[node]
    n_leaves = 0
    for cell in range(n_cells):
        owner = owners[cell]
        if indices[owner] < 0:
            indices[owner], leaves[n_leaves] = n_leaves, owner
            n_leaves += 1
        labels[cell] = indices[owner]
    return n_leaves
