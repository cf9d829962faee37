"""The exact posterior over trees, from the statistics of every block at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._parallel import parallel_map
from .forest import Forest, enlarge, forest_of
from .model import Model
from .tiles import Tile, corners
from .tree import Quadtree

TILE_LEVELS = 7  # a tile is 64 cells a side
_TILES_IN_A_TASK = 8


class Leaves(NamedTuple):
    """Some nodes of a forest, and the parameters of each as a leaf."""

    nodes: np.ndarray
    theta: np.ndarray
    tau: np.ndarray


@dataclass
class Trees:
    """One tree for each image of a batch."""

    model: Model
    forest: Forest
    shape: tuple[int, int]
    labels: np.ndarray  # each cell's index among the leaves of all the images
    leaves: Leaves
    splits: np.ndarray
    log_evidence: np.ndarray | None

    def leaf_depths(self) -> np.ndarray:
        """Return each leaf's depth."""
        return self.forest.n_levels - 1 - self.forest.levels[self.leaves.nodes]

    def pixel_depths(self) -> np.ndarray:
        """Return the depth of each pixel's leaf."""
        return enlarge(self.leaf_depths().take(self.labels), self.model.cell_size, *self.shape)

    def pixel_labels(self) -> np.ndarray:
        """Return each pixel's leaf, counted from 0 in each image."""
        return enlarge(self.labels - self.labels[:, :1, :1], self.model.cell_size, *self.shape)

    def boxes(self) -> np.ndarray:
        """Return each leaf's top, left, bottom and right."""
        levels, _, row, column = self.forest.locate(self.leaves.nodes)
        side = self.model.cell_size << levels
        top, left, (height, width) = row * side, column * side, self.shape
        return np.column_stack(
            [top, left, np.minimum(top + side, height), np.minimum(left + side, width)]
        )

    def quadtrees(self) -> list[Quadtree]:
        """Return each image's tree on its own."""
        labels, depths, boxes = self.pixel_labels(), self.pixel_depths(), self.boxes()
        levels = self.model.splitting_levels(self.forest.n_levels)
        grids = [self.forest.grid(self.splits, level) for level in levels]
        starts = [*self.labels[:, 0, 0], len(boxes)]
        return [
            Quadtree(
                labels[item],
                depths[item],
                boxes[own],
                self.leaves.theta[own],
                self.leaves.tau[own],
                [grid[item].copy() for grid in grids],
                None if self.log_evidence is None else float(self.log_evidence[item]),
            )
            for item, own in enumerate(map(slice, starts, starts[1:]))
        ]


def log_evidence(model: Model, images: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """Return each image's log density."""
    forest, as_leaf, _ = weigh_blocks(model, images, False, n_jobs)
    return forest.weigh(as_leaf, model.split_probs)[0]


def likeliest_trees(model: Model, images: np.ndarray, n_jobs: int | None = None) -> Trees:
    """Return the MAP trees, their leaves' estimates, and the posterior that they come from."""
    forest, as_leaf, candidates = weigh_blocks(model, images, True, n_jobs)
    evidence, splits = forest.weigh(as_leaf, model.split_probs)
    nodes, labels = forest.likeliest_leaves(as_leaf, model.split_probs)
    known, theta, tau = (np.concatenate(part) for part in zip(*candidates, strict=True))
    rows = np.empty(forest.n_nodes, np.int32)
    rows[known] = np.arange(len(known))
    leaves = Leaves(nodes, theta[rows[nodes]], tau[rows[nodes]])
    return Trees(model, forest, images.shape[1:3], labels, leaves, splits, evidence)


def weigh_blocks(
    model: Model, images: np.ndarray, estimate: bool, n_jobs: int | None = None
) -> tuple[Forest, np.ndarray, list[Leaves]]:
    """Return the blocks and the log evidence of each as a leaf.

    With ``estimate``, also return the estimates of every block that could be a MAP leaf. Only
    those and each tile's total statistics outlive the tile, which bounds the memory.
    """
    n_images, height, width, _ = images.shape
    forest = model.forest(n_images, height, width)
    n_levels = min(forest.n_levels, TILE_LEVELS - int(np.log2(model.bulk)))
    side = model.cell_size << (n_levels - 1)
    places = list(corners(height, width, side))
    tiles = [Tile.cut(images, y, x, side) for y, x in places]
    step = max(_TILES_IN_A_TASK // len(model.priors), 1)
    tasks = [
        (model, tiles[start : start + step], n_levels, estimate)
        for start in range(0, len(tiles), step)
    ]
    results = (result for task in parallel_map(_weigh_tiles, tasks, n_jobs) for result in task)
    if len(tiles) == 1:
        ((as_leaf, leaves, _),) = results
        return forest, as_leaf, leaves

    as_leaf, candidates = np.empty(forest.n_nodes), []
    # The crown is the levels from the tiles' roots up.
    crown = forest_of(*forest.shapes[n_levels - 1], forest.n_levels - n_levels + 1)
    totals = [np.empty((prior.n_statistics, crown.n_nodes)) for prior in model.priors]
    for (y, x), tile, (evidence, leaves, roots) in zip(places, tiles, results, strict=True):
        part = model.forest(n_images, tile.height, tile.width, n_levels)
        row, column = y // model.cell_size, x // model.cell_size
        for level, (_, rows, columns) in enumerate(part.shapes):
            corner = forest.grid(as_leaf, level)[:, row >> level :, column >> level :]
            corner[:, :rows, :columns] = part.grid(evidence, level)
        for found in leaves:
            up, item, down, across = part.locate(found.nodes)
            nodes = forest.number(up, item, down + (row >> up), across + (column >> up))
            candidates.append(found._replace(nodes=nodes))
        for total, root in zip(totals, roots, strict=True):
            crown.grid(total, 0)[:, :, y // side, x // side] = root
    above = [crown.sum_up(total)[:, crown.n_cells :].copy() for total in totals]
    as_leaf[forest.starts[n_levels] :] = _log_evidence_as_leaves(model, above)
    if estimate:
        nodes = np.arange(forest.starts[n_levels], forest.n_nodes)
        candidates.append(_estimate(model, nodes, above))
    return forest, as_leaf, candidates


def _weigh_tiles(
    model: Model, tiles: list[Tile], n_levels: int, estimate: bool
) -> list[tuple[np.ndarray, list[Leaves], list[np.ndarray]]]:
    return [_weigh_tile(model, tile, n_levels, estimate) for tile in tiles]


def _weigh_tile(
    model: Model, tile: Tile, n_levels: int, estimate: bool
) -> tuple[np.ndarray, list[Leaves], list[np.ndarray]]:
    pixels, window = model.centre(tile.pixels), tile.window(model.cell_size)
    forest = model.forest(len(pixels), tile.height, tile.width, n_levels)
    statistics = [
        forest.sum_up(prior.statistics(pixels, window, forest.n_nodes)) for prior in model.priors
    ]
    as_leaf, leaves = _log_evidence_as_leaves(model, statistics), []
    if estimate:
        nodes, _ = forest.likeliest_leaves(as_leaf, model.split_probs)
        leaves.append(_estimate(model, nodes, [each.take(nodes, 1) for each in statistics]))
    return as_leaf, leaves, [each[:, -len(pixels) :].copy() for each in statistics]


def _log_evidence_as_leaves(model: Model, statistics: list[np.ndarray]) -> np.ndarray:
    pairs = zip(model.priors, statistics, strict=True)
    return np.sum([prior.log_evidence(each) for prior, each in pairs], axis=0)


def _estimate(model: Model, nodes: np.ndarray, statistics: list[np.ndarray]) -> Leaves:
    fits = [prior.update(each) for prior, each in zip(model.priors, statistics, strict=True)]
    theta = np.concatenate([fit.mean for fit in fits]).T
    return Leaves(nodes, theta, np.column_stack([fit.shape / fit.rate for fit in fits]))
