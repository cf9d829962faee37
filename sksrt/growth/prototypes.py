"""From the cells of many images to a grammar of their regions' prototypes.

A balanced tree cuts the image down to single cells. Every region has its own prototypes. They are
the states of its two halves, and a rule picks a region's prototype given its parent's.
"""

from functools import lru_cache, partial

import numpy as np

from .._jit import kernel
from .._parallel import chunk_slices, interruptibly
from ..emissions import Alphabet
from ..grammar import Grammar
from ..grammar.frames import Frame
from ..learning.em import Fit
from ..structure import Counts, Grid, Structure
from ..structure.runs import starts
from ..structure.trees import UNCUT, areas, balanced_tree, fixed_extents, tree_structure
from .clustering import REGION, cluster_regions

# A rule's two states, within their blocks, and its uses in the original images and in the copies.
_RULE = np.dtype([(name, np.int32) for name in ("parent", "child", "in_originals", "in_copies")])
_STATES_PER_CELL = 0.5  # times n_states, bounds the prototypes of the smallest regions
_WILD_CARD_PRIOR = 10  # pseudo-counts that the wild card's rules share, by their children's use
_PRIOR_PIXELS = 0.1


@kernel()
def _list_rules(
    tree: np.ndarray,
    states: np.ndarray,
    sizes: np.ndarray,
    n_originals: int,
    rules: np.ndarray,
    n_rules: np.ndarray,
) -> None:
    """Write the rules that were used or are wild, and count them by node."""
    end = 0
    for node in range(len(tree)):
        child = tree[node].children[0]
        if child == UNCUT:
            continue
        n_parents, n_children = sizes[node], sizes[child]
        uses = np.zeros((n_parents, n_children, 2), np.int32)
        for image in range(states.shape[1]):
            uses[states[node, image], states[child, image], int(image >= n_originals)] += 1
        # By diagonals, so that consecutive rules do not wait on each other's sums in the kernels.
        for diagonal in range(1 - n_parents, n_children):
            for j in range(max(0, -diagonal), min(n_parents, n_children - diagonal)):
                k = j + diagonal
                is_wild = k == n_children - 1 or j == n_parents - 1
                if is_wild or uses[j, k, 0] or uses[j, k, 1]:
                    rules[end].parent, rules[end].child = j, k
                    rules[end].in_originals, rules[end].in_copies = uses[j, k, 0], uses[j, k, 1]
                    end += 1
                    n_rules[node] += 1


@kernel()
def _sum_by_state(
    leaves: np.ndarray, states: np.ndarray, first: np.ndarray, cells: np.ndarray, out: np.ndarray
) -> None:
    for image in range(len(cells)):
        for leaf in range(len(leaves)):
            for k in range(cells.shape[3]):
                value = cells[image, leaves[leaf].start[0], leaves[leaf].start[1], k]
                out[first[leaf] + states[image, leaf], k] += value


def _embed(cells: np.ndarray, alphabet: Alphabet) -> np.ndarray:
    """Return the coordinates of each cell's mean pixel."""
    sums = cells.reshape(-1, cells.shape[3])
    points = alphabet.embed(sums / alphabet.n_pixels(sums)[:, None])
    return points.reshape(*cells.shape[:3], -1).astype(np.float32)


def label_regions(
    tree: np.ndarray,
    points: np.ndarray,
    n_states: int | np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> np.ndarray:
    """Return each node's state in each image: the cluster of its parent's region."""
    is_leaf = tree["axis"] == UNCUT
    # In the leaves' order, every region is one range of features.
    rows, columns = tree["start"][is_leaf].T
    ordered, area = points[:, rows, columns].reshape(len(points), -1), areas(tree[~is_leaf])
    regions = np.zeros(len(area), REGION)
    regions["end"] = np.cumsum(is_leaf)[~is_leaf] * points.shape[3]
    regions["begin"] = regions["end"] - area * points.shape[3]
    regions["most"] = np.minimum(n_states, np.maximum(24, n_states * _STATES_PER_CELL) * area)
    states = np.zeros((len(tree), len(points)), np.int32)
    states[tree["children"][~is_leaf].T] = cluster_regions(ordered, regions, rng, n_jobs)
    return states


@lru_cache(16)
def _one_state_structure(
    rows: tuple[int, ...], columns: tuple[int, ...], tallest: float
) -> Structure:
    """Return one object for all classes, so that they share the plan of its chart too."""
    tree, grid = (
        balanced_tree((len(rows) - 1, len(columns) - 1), tallest),
        (np.array(rows), np.array(columns)),
    )
    return tree_structure(tree, grid, fixed_extents(tree), 1, 1, np.zeros((len(tree) // 2, 2)))


def cluster_into_grammar(
    cells: np.ndarray,
    *,
    n_originals: int,
    copy_weight: float,
    alphabet: Alphabet,
    grid: Grid,
    frame: Frame | None,
    overall: np.ndarray,
    n_states: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Fit:
    """Cluster the regions of images, given as their cells' statistics, into a grammar.

    Those after the first ``n_originals`` are distorted copies, and their counts become the prior.
    """
    usual = alphabet.estimate(cells.sum(0, float) + 1e-3 * overall)  # stands in for the unobserved
    style, trace = alphabet.part_style, (1e-9 * usual).astype(np.float32)
    tree = balanced_tree(cells.shape[1:3], style.tallest)
    if n_states == 1 and style.smooths_to_class:  # a wild card would be the same state again
        states, sizes = np.zeros((len(tree), len(cells)), np.int32), np.ones(len(tree), np.int64)
    else:
        pieces = (cells[rows] + trace for rows in chunk_slices(len(cells), 256, 64))
        points = np.concatenate([_embed(piece, alphabet) for piece in pieces])
        states = label_regions(tree, points, n_states, rng, n_jobs)
        sizes = states.max(1).astype(np.int64) + 2  # the last state of a block is its wild card
    sizes[-1], is_leaf = 1, tree["axis"] == UNCUT
    rules = np.empty(len(tree) // 2 * (len(cells) + 2 * sizes.max()), _RULE)
    n_rules = np.zeros(len(tree), np.int64)
    work = partial(_list_rules, tree, states, sizes, n_originals, rules, n_rules)
    interruptibly(work, n_operations=8 * states.size + int(np.sum(sizes**2)))
    n_rules = n_rules[~is_leaf]
    rules = rules[: n_rules.sum()]
    listed = np.column_stack([rules["parent"], rules["child"]])
    if sizes.max() == 1:
        structure = _one_state_structure(tuple(grid[0]), tuple(grid[1]), style.tallest)
    else:
        structure = tree_structure(tree, grid, fixed_extents(tree), sizes, n_rules, listed)
    root = np.repeat(structure.blocks["is_root"], sizes) * 1.0
    stop, first = np.repeat(is_leaf, sizes) * 1.0, starts(sizes[is_leaf])

    def count(images: slice, uses: np.ndarray) -> Counts:
        statistics, labels = np.zeros((first[-1], cells.shape[3])), states[is_leaf, images].T.copy()
        _sum_by_state(tree[is_leaf], labels, first, cells[images], statistics)
        return Counts(0 * root, uses * 1.0, 0 * stop, statistics)

    from_copies = count(slice(n_originals, None), rules["in_copies"])
    counts = count(slice(n_originals), rules["in_originals"]) + from_copies
    pixels = alphabet.n_pixels(counts.terminals)[:, None]
    by_place = np.repeat(usual[tuple(tree["start"][is_leaf].T)], sizes[is_leaf], 0)
    target = by_place if style.smooths_to_class else overall
    smoothing = (_PRIOR_PIXELS + style.smoothing * pixels) * target
    node = np.repeat(np.flatnonzero(~is_leaf), n_rules)
    child = structure.first_state[tree["children"][node, 0]] + rules["child"]
    from_wild = (rules["parent"] == sizes[node] - 1) & (node < len(tree) - 1)
    to_wild = rules["child"] == sizes[tree["children"][node, 0]] - 1
    popularity = np.bincount(child, counts.rules)[child] / len(cells)
    rule_prior = style.rule_prior * (1 + to_wild) + from_wild * popularity * _WILD_CARD_PRIOR
    prior = Counts(0 * root, rule_prior, 0 * stop, smoothing)
    counts += prior
    parents = structure.rule_parents
    probabilities = counts.rules / np.bincount(parents, counts.rules)[parents]
    emissions = alphabet.estimate(counts.terminals)
    grammar = Grammar(structure, alphabet, root, probabilities, stop, emissions, frame=frame)
    return Fit(grammar, (prior + from_copies * copy_weight).compact())
