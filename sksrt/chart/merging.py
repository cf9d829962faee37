"""Written states gathered into blocks, where matrix products are cheaper than rule by rule."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..structure.blocks import PATCH, SPLIT, Structure
from ..structure.runs import starts
from .confinement import children_first

# In multiplications of a matrix product: a lone rule at one cut, and a block's rule at one cell.
_LONE_RULE, _BLOCK_RULE = 8, 1 / 8


class Merger(NamedTuple):
    """The same states in larger blocks, and the place of each old rule among the new ones."""

    structure: Structure
    rule_places: np.ndarray


_MERGERS: WeakKeyDictionary[Structure, Merger | None] = WeakKeyDictionary()


def merged(structure: Structure) -> Merger | None:
    """Return a cheaper layout of a recursive grammar with a block for each state, if it has one."""
    if structure.grid is not None or structure.blocks["n_states"].max() > 1:
        return None
    if structure not in _MERGERS:
        _MERGERS[structure] = None if children_first(structure) else _merge(structure)
    return _MERGERS[structure]


def _merge(structure: Structure) -> Merger | None:
    states = structure.blocks
    extents, is_patch = structure.extents[states["extents"]], states["terminal"] == PATCH
    # Only neighbours are joined, so that the states keep their numbers.
    is_first = np.append(True, np.any(extents[1:] != extents[:-1], 1) | np.diff(is_patch))
    first, block_of = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    blocks = states[first]
    blocks["n_states"] = np.bincount(block_of)
    for name in "terminal", "is_root":
        blocks[name] = np.maximum.reduceat(states[name], first)

    parent, axis, left, right = structure.rule_table().T
    keys = np.stack([block_of[parent], axis, block_of[left], block_of[right]], -1)
    keys, split_of = np.unique(keys, axis=0, return_inverse=True)
    splits, sizes = np.zeros(len(keys), SPLIT), blocks["n_states"].astype(np.int64)
    splits["parent"], splits["axis"], splits["first"], splits["second"] = keys.T
    splits["stride"] = n_pairs = sizes[splits["first"]] * sizes[splits["second"]]
    n_rules = sizes[splits["parent"]] * n_pairs
    if np.sum(_LONE_RULE + n_pairs + _BLOCK_RULE * n_rules) >= _LONE_RULE * len(parent):
        return None
    splits["offset"] = starts(n_rules)[:-1]
    own, rank = splits[split_of.ravel()], np.arange(len(states)) - first[block_of]
    places = own["offset"] + rank[parent] * own["stride"]
    places += rank[left] * sizes[own["second"]] + rank[right]
    whole = Structure(
        structure.extents, blocks, splits, structure.emission_of, structure.preferences
    )
    return Merger(whole, places)
