"""Where each state of a grammar that is not recursive can lie, worked out from its rules.

Sizes are bounded from the leaves up, and then positions from the root down. A state that is used
against different borders of the image is placed once for each, since one window around all its
uses would be nearly the whole chart.
"""

from dataclasses import replace
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from ..structure.blocks import ANYWHERE, EXTENT, PATCH, PIXEL, Structure


class _Limits(NamedTuple):
    """The fields of ``EXTENT`` that bound a region on one axis."""

    min_start: int
    max_start: int
    min_stop: int
    max_stop: int
    min_size: int
    max_size: int

    def within(self, other: "_Limits") -> "_Limits":
        """Return what both allow, with each limit tightened by the others."""
        start, stop, size = map(max, self[::2], other[::2])
        last_start, last_stop, last_size = map(min, self[1::2], other[1::2])
        return _Limits(
            max(start, stop - last_size),
            min(last_start, last_stop - size),
            max(stop, start + size),
            min(last_stop, last_start + last_size),
            max(size, stop - last_start),
            min(last_size, last_stop - start),
        )

    def around(self, other: "_Limits") -> "_Limits":
        """Return limits that allow whatever either does."""
        pairs = zip(map(min, self[::2], other[::2]), map(max, self[1::2], other[1::2]), strict=True)
        return _Limits(*(limit for pair in pairs for limit in pair))

    @property
    def is_empty(self) -> bool:
        return any(low > high for low, high in zip(self[::2], self[1::2], strict=True))


_Window = tuple[_Limits, ...]  # rows, then columns


class _Use(NamedTuple):
    """A block, and whether each of its four edges has only one position."""

    block: int
    pinned: tuple[bool, ...]


class Confined(NamedTuple):
    """A structure whose blocks may repeat, and the number of each block's first state."""

    structure: Structure
    first_state: np.ndarray


def children_first(structure: Structure) -> list[int]:
    """Return the blocks with children before parents, or none if the grammar is recursive."""
    graph: dict[int, set[int]] = {block: set() for block in range(len(structure.blocks))}
    for parent, *children in set(structure.splits[["parent", "first", "second"]].tolist()):
        graph[parent].update(children)
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError:
        return []


def confine(structure: Structure, lengths: np.ndarray, sizes_only: bool) -> Confined:
    """Narrow the windows for images of these lengths. With ``sizes_only``, narrow only sizes."""
    unchanged = Confined(structure, structure.first_state[:-1])
    if structure.grid is not None or not (order := children_first(structure)):
        return unchanged
    own_splits = [
        np.flatnonzero(structure.splits["parent"] == block) for block in range(len(order))
    ]
    allowed = _bound_sizes(structure, order, own_splits)
    windows: list[dict[_Use, _Window]] = [{} for _ in order]

    def place(block: int, window: _Window) -> _Use:
        pinned = [
            (axis.min_start == axis.max_start, axis.min_stop == axis.max_stop) for axis in window
        ]
        use = _Use(block, sum(pinned, ()))
        windows[block][use] = tuple(map(_Limits.around, windows[block].get(use, window), window))
        return use

    whole, roots = [_Limits(0, 0, n, n, n, n) for n in lengths.tolist()], set()
    for block in np.flatnonzero(structure.blocks["is_root"]).tolist():
        if not _is_empty(window := _within(allowed[block], tuple(whole))):
            roots.add(place(block, window))
    indices: list[int] = []
    families: list[tuple[_Use, ...]] = []
    for block in reversed(order):
        for use, window in windows[block].items():
            for index in own_splits[block].tolist():
                split = structure.splits[index]
                children = int(split["first"]), int(split["second"])
                halves = _halves(window, split["axis"], *(allowed[child] for child in children))
                if not any(map(_is_empty, halves)):
                    indices.append(index)
                    families.append((use, *map(place, children, halves)))
    if not roots:  # no image has this shape, which the smallest of charts can say
        block = order[0]
        place(block, (_Limits(0, 0, 1, 1, 1, 1),) * 2)

    placed = {use: window for block in order for use, window in windows[block].items()}
    number, origin = {use: k for k, use in enumerate(placed)}, [use.block for use in placed]
    blocks, splits = structure.blocks[origin], structure.splits[indices]
    for column, name in enumerate(("parent", "first", "second")):
        splits[name] = [number[family[column]] for family in families]
    before = structure.extents[blocks["extents"].ravel()]
    limits = [
        _sized(axis.min_size, axis.max_size) if sizes_only else axis
        for window in placed.values()
        for axis in window
    ]
    extents = np.array([(*axis, -1) for axis in limits], EXTENT)
    shifted = before["preference"] + extents["min_size"] - before["min_size"]
    extents["preference"] = np.where((before["preference"] >= 0) & bool(roots), shifted, -1)
    blocks["extents"] = np.arange(len(extents)).reshape(-1, 2)
    blocks["is_root"] = [use in roots for use in placed]
    narrowed = replace(structure, extents=extents, blocks=blocks, splits=splits)
    return Confined(narrowed, structure.first_state[origin])


def _sized(least: int, most: int) -> _Limits:
    return _Limits(0, ANYWHERE, 0, ANYWHERE, least, most)


def _within(one: _Window, other: _Window) -> _Window:
    return tuple(map(_Limits.within, one, other))


def _is_empty(window: _Window) -> bool:
    return any(axis.is_empty for axis in window)


def _bound_sizes(
    structure: Structure, order: list[int], own_splits: list[np.ndarray]
) -> dict[int, _Window]:
    """Return each block's own window, narrowed to the sizes that its productions can make."""
    allowed: dict[int, _Window] = {}
    for block in order:
        terminal = structure.blocks["terminal"][block]
        ways: list[_Window] = []
        if terminal in (PIXEL, PATCH):
            ways.append((_sized(1, ANYWHERE if terminal == PATCH else 1),) * 2)
        for split in structure.splits[own_splits[block]]:
            pairs = zip(allowed[int(split["first"])], allowed[int(split["second"])], strict=True)
            ways.append(
                tuple(
                    _sized(a.min_size + b.min_size, a.max_size + b.max_size)
                    if axis == split["axis"]
                    else _sized(max(a.min_size, b.min_size), min(a.max_size, b.max_size))
                    for axis, (a, b) in enumerate(pairs)
                )
            )
        made = [reduce(_Limits.around, axis) for axis in zip(*ways, strict=True)]
        extents = structure.extents[structure.blocks["extents"][block]]
        own = tuple(_Limits(*axis) for axis in extents[list(_Limits._fields)].tolist())
        allowed[block] = _within(own, tuple(made or [_sized(1, 0)] * 2))
    return allowed


def _halves(parent: _Window, axis: int, first: _Window, second: _Window) -> list[_Window]:
    """Return where the two children of a cut can lie."""
    start, stop = parent[axis][:2], parent[axis][2:4]
    before = _Limits(*start, 0, stop[1], 0, ANYWHERE).within(first[axis])
    after = _Limits(before.min_stop, before.max_stop, *stop, 0, ANYWHERE).within(second[axis])
    before = before.within(_Limits(*start, after.min_start, after.max_start, 0, ANYWHERE))
    kept = parent[1 - axis].within(first[1 - axis]).within(second[1 - axis])
    return [(kept, half) if axis else (half, kept) for half in (before, after)]
