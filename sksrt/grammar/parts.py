"""A grammar whose prototypes are parts, which combine into images that were never seen.

A balanced tree cuts the image down to single cells. Every region has its own prototypes. They are
the states of its two halves, and a rule picks a region's prototype given its parent's.
"""

import numpy as np

from .._jit import kernel
from .alphabets import Alphabet
from .clustering import cluster_regions
from .counts import Counts
from .em import Fit
from .model import Grammar
from .structure import Grid
from .trees import AXIS, FIRST, LEFT, TOP, balanced_tree, fixed_extents, tree_structure

P = dict(rule=0.01, term=0.0, eps=0.05, j0=24, jp=1.0)


@kernel()
def _count_labels(
    tree: np.ndarray,
    states: np.ndarray,
    sizes: np.ndarray,
    cells: np.ndarray,
    pairs: np.ndarray,
    statistics: np.ndarray,
) -> None:
    """Count each node's state with its children's, and sum each leaf state's statistics."""
    n_pairs = n_emissions = 0
    for node in range(len(tree)):
        child, top, left = tree[node, FIRST], tree[node, TOP], tree[node, LEFT]
        for image in range(len(cells)):
            state = states[node, image]
            if child >= 0:
                pairs[n_pairs + state * sizes[child] + states[child, image]] += 1
            else:
                for k in range(cells.shape[3]):
                    statistics[n_emissions + state, k] += cells[image, top, left, k]
        n_pairs += sizes[node] * sizes[child] if child >= 0 else 0
        n_emissions += 0 if child >= 0 else sizes[node]


def _label_regions(
    tree: np.ndarray, points: np.ndarray, n_states: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each node's state in each image: the cluster of its parent's region."""
    is_leaf = tree[:, AXIS] < 0
    # In the leaves' order, every region is one range of features.
    ordered = points[:, tree[is_leaf, TOP], tree[is_leaf, LEFT]].reshape(len(points), -1)
    area = np.prod(tree[~is_leaf, 2:4] - tree[~is_leaf, :2], 1)
    end = np.cumsum(is_leaf)[~is_leaf]
    most = np.minimum(n_states, P["j0"] * area ** P["jp"]).astype(int)
    regions = np.stack([(end - area) * points.shape[3], end * points.shape[3], most], -1)
    states = np.zeros((len(tree), len(points)), np.int32)
    if len(regions):
        states[tree[~is_leaf, FIRST:].T] = cluster_regions(ordered, regions, rng)
    return states


def grow_parts(
    cells: np.ndarray,
    n_originals: int,
    grid: Grid,
    alphabet: Alphabet,
    overall: np.ndarray,
    n_states: int,
    rng: np.random.Generator,
) -> tuple[Fit, Counts]:
    """Cluster the regions of images, given as their cells' statistics, into a grammar.

    Also returns the counts of the images after the first ``n_originals``.
    """
    usual = alphabet.estimate(cells.sum(0) + 1e-3 * overall)  # stands in for what is unobserved
    emissions = alphabet.estimate(cells + 1e-9 * usual).reshape(-1, cells.shape[3])
    points = alphabet.embed(emissions).reshape(*cells.shape[:3], -1)
    tree = balanced_tree(cells.shape[1:3])
    states = _label_regions(tree, points, n_states, rng)
    sizes = states.max(1).astype(np.int64) + 1
    structure = tree_structure(tree, grid, fixed_extents(tree), sizes)
    root = np.repeat(structure.blocks["is_root"], sizes) * 1.0
    stop = np.repeat(tree[:, AXIS] < 0, sizes) * 1.0
    parents = structure.rule_parents

    def count(rows: slice) -> Counts:
        pairs, statistics = np.zeros(len(parents)), np.zeros((int(stop.sum()), cells.shape[3]))
        _count_labels(tree, states[:, rows].copy(), sizes, cells[rows], pairs, statistics)
        return Counts(0 * root, pairs, 0 * stop, statistics)

    from_copies = count(slice(n_originals, None))
    counts = count(slice(n_originals)) + from_copies
    pixels = alphabet.n_pixels(counts.terminals)[:, None]
    smoothing = (P["term"] + P["eps"] * pixels + 1e-3) * overall
    prior = Counts(0 * root, P["rule"] / np.bincount(parents)[parents], 0 * stop, smoothing)
    counts += prior
    rules = counts.rules / np.bincount(parents, counts.rules)[parents]
    grammar = Grammar(structure, alphabet, root, rules, stop, alphabet.estimate(counts.terminals))
    return Fit(grammar, prior), from_copies
