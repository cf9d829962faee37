"""Which states a grammar has, where they may lie and how they split: all but its probabilities."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._state import saved_as
from .runs import ragged, starts

Grid = tuple[np.ndarray, np.ndarray]

ANYWHERE = 2**30
ROWS, COLUMNS = 0, 1  # the axis that a cut divides: first above second, or first left of second
NO_TERMINAL, PIXEL, PATCH = 0, 1, 2

# The intervals that a region may cover on one axis. Limits are inclusive. `preference` locates
# the weight of `min_size` in Structure.preferences, larger sizes following; -1 weighs all alike.
EXTENT = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("min_start", "max_start", "min_stop", "max_stop"),
            *("min_size", "max_size", "preference"),
        )
    ]
)
FREE_EXTENT = (0, ANYWHERE, 0, ANYWHERE, 1, ANYWHERE, -1)

# Consecutive states that share an extent on each axis. A patch block has no splits.
BLOCK = np.dtype(
    [("n_states", np.int32), ("extents", np.int32, 2), ("terminal", np.int8), ("is_root", bool)]
)

# The rules from one block to a pair of blocks. In a full split, rule (j, k, l) has its probability
# at `offset + j * stride + k * n_second + l`. A sparse split has only `n_listed` rules from
# `offset` on, each of the form (j, k, k), with j and k in Structure.listed. If it lists them
# all, row by row, it may have a `stride` too, and is then applied as a matrix.
SPLIT = np.dtype(
    [
        *((name, np.int32) for name in ("parent", "axis", "first", "second", "stride", "n_listed")),
        ("offset", np.int64),
    ]
)

PARENT, CHILD = 0, 1  # the columns of Structure.listed


@saved_as("structure")
@dataclass(frozen=True, eq=False)
class Structure:
    """Blocks of states with their windows and size preferences, and the splits between them.

    The paper's grammar is one block that splits into itself. A grown grammar is a tree of
    blocks. Unless the grammar is recursive, children are listed before parents.

    Attributes
    ----------
    extents, blocks, splits : ndarray
        Records of type ``EXTENT``, ``BLOCK`` and ``SPLIT``.
    emission_of : ndarray of shape (n_states,)
        Each state's row in the grammar's emissions, or -1. A block's rows are consecutive.
    preferences : ndarray
        The size weights of all extents, end to end.
    grid : pair of ndarray, optional
        The rows and columns of pixels at which cuts may fall, borders included. Extents count
        these lines. Without a grid, cuts fall anywhere on images of any shape.
    listed : ndarray of shape (n_rules, 2)
        For sparse splits, each rule's parent and child state, counted within their blocks.
    """

    extents: np.ndarray
    blocks: np.ndarray
    splits: np.ndarray
    emission_of: np.ndarray
    preferences: np.ndarray = field(default_factory=lambda: np.empty(0))
    grid: Grid | None = None
    listed: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.uint16))

    @classmethod
    def dense(cls, n_states: int) -> "Structure":
        """Return the paper's structure, whose rules have shape (J, 2, J, J)."""
        pairs = n_states**2
        return cls(
            np.array([FREE_EXTENT], EXTENT),
            np.array([(n_states, (0, 0), PIXEL, True)], BLOCK),
            np.array([(0, axis, 0, 0, 2 * pairs, 0, axis * pairs) for axis in (0, 1)], SPLIT),
            np.arange(n_states),
        )

    @cached_property
    def first_state(self) -> np.ndarray:
        """The number of each block's first state, and then the number of states."""
        return starts(self.blocks["n_states"])

    @cached_property
    def rule_parents(self) -> np.ndarray:
        """The state that each rule belongs to."""
        position, index, parent, _ = self._rules()
        parents = np.empty(len(position), np.intp)
        parents[position] = self.first_state[self.splits["parent"]][index] + parent
        return parents

    @property
    def n_pairs(self) -> np.ndarray:
        """For each split, how many pairs of child states a parent state chooses from."""
        sizes, splits = self.blocks["n_states"].astype(np.int64), self.splits
        return sizes[splits["first"]] * np.where(splits["n_listed"], 1, sizes[splits["second"]])

    @property
    def n_rules(self) -> np.ndarray:
        """How many rules each split has."""
        n_full = self.blocks["n_states"][self.splits["parent"]] * self.n_pairs
        return np.where(self.splits["n_listed"], self.splits["n_listed"], n_full)

    @cached_property
    def is_shift_invariant(self) -> bool:
        """Whether no state cares where it lies."""
        limits = self.extents[["min_start", "max_start", "min_stop", "max_stop"]]
        return self.grid is None and set(limits.tolist()) == {FREE_EXTENT[:4]}

    @cached_property
    def has_one_geometry(self) -> bool:
        """Whether the blocks form one tree, so that no probability affects ``Z(shape)``."""
        n_splits = np.bincount(self.splits["parent"], minlength=len(self.blocks))
        n_ways = n_splits + (self.blocks["terminal"] != NO_TERMINAL)
        return bool(np.all(n_ways == 1) and self.blocks["is_root"].sum() == 1)

    def lines(self, shape: tuple[int, ...]) -> Grid:
        """Return the grid for images of this shape."""
        if self.grid is None:
            return np.arange(shape[0] + 1), np.arange(shape[1] + 1)
        own = tuple(int(lines[-1]) for lines in self.grid)
        if own != tuple(shape[:2]):
            raise ValueError(f"This grammar is for images of shape {own}, not {tuple(shape[:2])}.")
        return self.grid

    def rule_table(self) -> np.ndarray:
        """Return the (parent, axis, first, second) states of each rule, in the rules' order."""
        position, index, parent, pair = self._rules()
        split, table = self.splits[index], np.empty((len(index), 4), np.int32)
        n_second = self.blocks["n_states"][split["second"]]
        first, second = np.where(split["n_listed"], pair, np.divmod(pair, n_second))
        table[position, 1] = split["axis"]
        for column, name, state in (
            (0, "parent", parent),
            (2, "first", first),
            (3, "second", second),
        ):
            table[position, column] = self.first_state[split[name]] + state
        return table

    def _rules(self) -> tuple[np.ndarray, ...]:
        """Return each rule's position, split, parent state in its block, and pair of children."""
        splits, n_pairs = self.splits, self.n_pairs
        index, rank = ragged(self.n_rules)
        if len(self.listed):  # a grammar's splits are all sparse or all full
            position = splits["offset"][index] + rank
            return position, index, *self.listed[position].T
        parent, pair = np.divmod(rank, n_pairs[index])
        return (
            splits["offset"][index] + parent * splits["stride"][index] + pair,
            index,
            parent,
            pair,
        )

    def one_state_per_block(self, used: np.ndarray) -> "Structure":
        """Return the same model with every state on its own, and only the ``used`` rules."""
        blocks = np.repeat(self.blocks, self.blocks["n_states"])
        blocks["n_states"] = 1
        splits = single_state_splits(self.rule_table())[used.ravel()]
        return Structure(
            self.extents, blocks, splits, self.emission_of, self.preferences, self.grid
        )


def distinct_extents(extents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the different extents, and the place of each given one among them."""
    # As plain bytes: comparing records is slow, and turns Ctrl-C into a TypeError.
    raw = np.ascontiguousarray(extents).view(f"V{EXTENT.itemsize}")
    distinct, places = np.unique(raw, return_inverse=True)
    return distinct.view(EXTENT), places


def single_state_splits(table: np.ndarray) -> np.ndarray:
    """Return one split for each (parent, axis, first, second) row, between blocks of one state."""
    splits = np.zeros(len(table), SPLIT)
    splits["parent"], splits["axis"], splits["first"], splits["second"] = table.T
    splits["offset"], splits["stride"] = np.arange(len(table)), 1
    return splits
