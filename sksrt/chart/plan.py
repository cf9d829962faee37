"""A grammar's structure laid out for one image shape, as the tasks that the kernels run.

A chart holds one cell for each block and rectangle: a binary exponent, then a mantissa for each
state.
"""

from typing import NamedTuple

import numpy as np

from ..lanes.simd import LANES
from ..structure.blocks import NO_TERMINAL, PATCH, PIXEL, Structure, distinct_extents
from ..structure.runs import starts
from .confinement import confine
from .spans import Spans

MEMORY_LIMIT = 4 * 2**30
_BYTES_PER_CUT = 100  # the peak while the table of cuts is being built
_BYTES_PER_RULE = 200  # EM's copies and counts

TILE = 32  # the most cells whose rules are applied in one matrix product
_PAIRS_IN_CACHE = 2**16 // LANES  # products of children, which bound a split's own `tile`

CLEAR, EMIT, JOIN, JOIN_SINGLES = range(4)

# Pairs are (rows, columns). The cell of spans (i, j) is at `cell + i * steps[0] + j * steps[1]`.
PLACED_BLOCK = np.dtype(
    [
        *((name, np.int64) for name in ("first_state", "n_states", "cell", "terminal")),
        *((name, np.int64, 2) for name in ("steps", "spans", "n_spans", "splits")),
    ]
)
PLACED_SPLIT = np.dtype(
    [
        *((name, np.int64) for name in ("stride", "axis", "first", "second", "n_pairs")),
        *((name, np.int64) for name in ("offset", "n_listed", "cuts", "matches", "tile")),
    ]
)
# One step of the recursion, on the spans from `begin` to `end` of each axis. The only task of
# its block is `sole`: it overwrites the cells, where others add to cleared ones.
TASK = np.dtype(
    [
        *((name, np.int32) for name in ("kind", "block", "split", "sole")),
        *((name, np.int64, 2) for name in ("begin", "end")),
    ]
)
ROOT = np.dtype([("block", np.int64), ("cell", np.int64), ("spans", np.int64, 2)])


class Plan(NamedTuple):
    """The tables that the kernels read, and about how many multiplications an image takes."""

    blocks: np.ndarray
    splits: np.ndarray
    tasks: np.ndarray
    roots: np.ndarray
    spans: np.ndarray
    cut_begin: np.ndarray
    cuts: np.ndarray
    matches: np.ndarray
    emission_of: np.ndarray
    listed: np.ndarray
    n_column_lines: int
    chart_size: int
    n_operations: float


def make_plan(structure: Structure, shape: tuple[int, ...], sizes_only: bool = False) -> Plan:
    """Lay out the chart, or refuse one that is too large."""
    lengths = np.array([len(lines) - 1 for lines in structure.lines(shape)])
    structure, first_state = confine(structure, lengths, sizes_only)
    # Equal extents share their tables, however often they are listed.
    distinct, kind = distinct_extents(structure.extents)
    used, extents = np.unique(kind[structure.blocks["extents"]] * 2 + [0, 1], return_inverse=True)
    extents = extents.reshape(-1, 2)
    spans = Spans(distinct[used // 2], lengths[used % 2], sizes_only)

    splits = structure.splits[np.argsort(structure.splits["parent"], kind="stable")]
    family = np.stack([splits["parent"], splits["first"], splits["second"]], -1)
    cut_triples, cut_table = _distinct(extents[family, splits["axis"][:, None]])
    kept_triples, kept_table = _distinct(extents[family, 1 - splits["axis"][:, None]])

    n_states, n_spans = structure.blocks["n_states"], spans.count[extents]
    cells = n_spans.prod(-1, dtype=float) * (n_states + 1)
    n_rules = structure.n_rules
    _check_memory(
        2 * 8 * LANES * cells.sum()
        + _BYTES_PER_CUT * spans.most_cuts(cut_triples)
        + _BYTES_PER_RULE * n_rules.sum()
    )

    spans.build(structure.preferences)
    blocks = np.zeros(len(n_states), PLACED_BLOCK)
    blocks["cell"] = starts(cells)[:-1]
    blocks["first_state"], blocks["n_states"] = first_state, n_states
    blocks["terminal"] = structure.blocks["terminal"]
    blocks["steps"] = np.stack([n_spans[:, 1] * (n_states + 1), n_states + 1], -1)
    blocks["spans"], blocks["n_spans"] = spans.first[extents], n_spans
    split_begin = starts(np.bincount(splits["parent"], minlength=len(blocks)))
    blocks["splits"] = np.stack([split_begin[:-1], split_begin[1:]], -1)

    placed = np.zeros(len(splits), PLACED_SPLIT)
    for name in "offset", "stride", "axis", "first", "second", "n_listed":
        placed[name] = splits[name]
    placed["n_pairs"] = structure.n_pairs[np.argsort(structure.splits["parent"], kind="stable")]
    placed["tile"] = np.clip(_PAIRS_IN_CACHE // placed["n_pairs"] // 4 * 4, 8, TILE)
    cut_tables, cut_begin, cuts = spans.cuts(cut_triples)
    kept_tables, matches = spans.matches(kept_triples)
    placed["cuts"], placed["matches"] = cut_tables[cut_table], kept_tables[kept_table]

    mean_cuts = len(cuts) / max(len(cut_begin) - 1, 1)
    n_cut_products = mean_cuts * placed["n_pairs"] @ n_spans.prod(-1)[family[:, 0]]
    tasks = _schedule(blocks, family, spans, extents, lengths)
    roots = _roots(blocks, np.flatnonzero(structure.blocks["is_root"]), spans, extents, lengths)
    return Plan(
        blocks=blocks,
        splits=placed,
        tasks=tasks,
        roots=roots,
        spans=spans.records,
        cut_begin=cut_begin,
        cuts=cuts,
        matches=matches,
        emission_of=structure.emission_of.astype(np.int64),
        listed=structure.listed.copy(),
        n_column_lines=int(lengths[1]) + 1,
        chart_size=int(cells.sum()),
        n_operations=float(n_rules @ n_spans.prod(-1)[structure.splits["parent"]] + n_cut_products),
    )


def _check_memory(n_bytes: float) -> None:
    if n_bytes > MEMORY_LIMIT:
        raise ValueError(
            f"The chart for these images would take {n_bytes / 2**30:,.1f} GiB, and the limit is "
            f"{MEMORY_LIMIT // 2**30} GiB. Use smaller images, fewer states, or a grammar with "
            'windows, such as the one that init="prototypes" grows.'
        )


def _distinct(triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    radix = int(triples.max(initial=0)) + 1
    keys = np.ravel_multi_index(tuple(triples.T), (radix,) * 3)
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return triples[first], inverse


def _schedule(
    blocks: np.ndarray,
    family: np.ndarray,
    spans: Spans,
    extents: np.ndarray,
    lengths: np.ndarray,
) -> np.ndarray:
    """Order the tasks so that every cell is complete before it is read."""
    recursive = bool(np.any(family[:, 1:] >= family[:, :1]))
    n_splits = np.diff(blocks["splits"])[:, 0]
    emits = blocks["terminal"] != NO_TERMINAL
    sole = (blocks["terminal"] == PATCH) | ((n_splits == 1) & ~emits & (not recursive))

    def tasks_for(kind: int, block: np.ndarray) -> np.ndarray:
        tasks = np.zeros(len(block), TASK)
        tasks["kind"], tasks["block"], tasks["sole"] = kind, block, sole[block]
        tasks["end"] = blocks["n_spans"][block]
        return tasks

    def restrict(tasks: np.ndarray, which: np.ndarray | slice, size: np.ndarray | int) -> None:
        ranges = spans.of_size(extents[tasks["block"][which]], size)
        tasks["begin"][which], tasks["end"][which] = ranges[..., 0], ranges[..., 1]

    terminals = tasks_for(EMIT, np.flatnonzero(emits))
    restrict(terminals, blocks["terminal"][emits] == PIXEL, 1)
    joins = tasks_for(JOIN, family[:, 0])
    joins["split"] = np.arange(len(family))
    joins["kind"][(blocks["n_states"][family] == 1).all(-1)] = JOIN_SINGLES
    if recursive:  # smaller rectangles first
        _check_memory(3.0 * TASK.itemsize * len(joins) * lengths.prod())
        size = np.repeat(np.argwhere(np.ones(lengths, bool)) + 1, len(joins), axis=0)
        joins = np.tile(joins, lengths.prod())
        restrict(joins, slice(None), size)
    tasks = np.concatenate([tasks_for(CLEAR, np.flatnonzero(~sole)), terminals, joins])
    if not recursive:  # a block's cells are still in the cache when its parent reads them
        tasks = tasks[np.argsort(tasks["block"], kind="stable")]
    return tasks[np.all(tasks["begin"] < tasks["end"], -1)]


def _roots(
    blocks: np.ndarray, block: np.ndarray, spans: Spans, extents: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Locate the whole image in each root block that can cover it."""
    roots = np.zeros(len(block), ROOT)
    roots["block"], roots["spans"] = block, spans.find(extents[block], 0, lengths)
    roots["cell"] = blocks["cell"][block] + (roots["spans"] * blocks["steps"][block]).sum(-1)
    return roots[roots["spans"].min(-1) >= 0]
