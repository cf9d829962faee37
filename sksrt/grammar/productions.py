"""Named productions, as people write them, to and from a grammar's arrays."""

import re
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ..emissions import normalize
from ..emissions.categorical import Categorical
from ..structure.blocks import (
    ANYWHERE,
    BLOCK,
    EXTENT,
    NO_TERMINAL,
    PATCH,
    PIXEL,
    Structure,
    single_state_splits,
)
from .plane import Plane

_CUT_SIGNS = "/|"
Sizes = Mapping[int, float] | None
Window = tuple[tuple[int, int] | None, ...]

_PRODUCTION = re.compile(r"\s*(\w+)\s*->\s*(?:(\w+)\s*([/|])\s*(\w+)|(-?\d+))\s*")
_PREFERENCE_RANGE = 1e-30, 1e30
_LARGEST_SIZE = 10**6


def _read_production(text: str) -> tuple[Any, ...]:
    """Return (parent, axis, first, second) for a binary rule, or (parent, symbol)."""
    match = _PRODUCTION.fullmatch(text)
    if not match:
        raise ValueError(
            f"Cannot read the production {text!r}. Write 'A -> B / C' for B above C, "
            "'A -> B | C' for B left of C, or 'A -> 1' for a pixel with a whole-number value."
        )
    parent, first, sign, second, symbol = match.groups()
    return (parent, int(symbol)) if symbol else (parent, _CUT_SIGNS.index(sign), first, second)


def compile_productions(
    productions: Mapping[str, float],
    root: str | Mapping[str, float] | None,
    patches: Collection[str],
    sizes: Mapping[str, tuple[Sizes, Sizes]],
    windows: Mapping[str, Window],
) -> dict[str, Any]:
    """Return the arguments of ``Grammar``, with a block for each state."""
    parsed = {_read_production(text): float(value) for text, value in productions.items()}
    if len(parsed) < len(productions):
        raise ValueError("A production is listed twice.")
    binary = {rule: value for rule, value in parsed.items() if len(rule) == 4}
    terminal = {rule: value for rule, value in parsed.items() if len(rule) == 2}
    if not terminal:
        raise ValueError("The grammar needs a terminal production, such as 'A -> 1'.")
    names = tuple(dict.fromkeys(rule[0] for rule in parsed))
    roots = dict(root) if isinstance(root, Mapping) else {root or names[0]: 1.0}
    mentioned = {name for rule in binary for name in rule[2:]}.union(roots, patches, sizes, windows)
    if undefined := mentioned.difference(names):
        raise ValueError(f"These states have no production: {sorted(undefined)}.")
    if splitting := {rule[0] for rule in binary}.intersection(patches):
        raise ValueError(f"Patch states cannot have binary productions: {sorted(splitting)}.")

    state = {name: number for number, name in enumerate(names)}
    symbols = sorted({symbol for _, symbol in terminal})
    terminals = np.zeros((len(names), len(symbols)))
    for (name, symbol), value in terminal.items():
        terminals[state[name], symbols.index(symbol)] = value
    table = np.array([(state[j], axis, state[k], state[m]) for j, axis, k, m in binary], int)

    blocks, extents, preferences = np.zeros(len(names), BLOCK), [], list[float]()
    for number, name in enumerate(names):
        kind = PATCH if name in patches else PIXEL if terminals[number].any() else NO_TERMINAL
        blocks[number] = 1, (2 * number, 2 * number + 1), kind, name in roots
        edges = _read_window(name, windows.get(name, (None,) * 4))
        for axis, weights in enumerate(_read_sizes(name, sizes.get(name, (None, None)))):
            extents.append((*edges[axis], *edges[axis + 2], *_size_range(weights, preferences)))
    structure = Structure(
        np.array(extents, EXTENT),
        blocks,
        single_state_splits(table.reshape(-1, 4)),
        np.arange(len(names)),
        np.array(preferences),
    )
    return {
        "structure": structure,
        "alphabet": Categorical.of_symbols(np.array(symbols)),
        "root": np.array([roots.get(name, 0.0) for name in names]),
        "rules": np.array(list(binary.values()), float),
        "stop": terminals.sum(1),
        "emissions": normalize(terminals),
        "state_names": names,
    }


def _is_tuple(value: Any, length: int) -> bool:
    return isinstance(value, Sequence | np.ndarray) and np.iterable(value) and len(value) == length


def _is_whole(value: Any, lowest: int, highest: float) -> bool:
    return isinstance(value, Real) and lowest <= float(value) <= highest and float(value) % 1 == 0


def _read_window(name: str, window: Any) -> list[tuple[int, int]]:
    """Return the lowest and highest position of the top, left, bottom and right edge."""

    def is_edge(edge: Any) -> bool:
        is_pair = _is_tuple(edge, 2) and _is_whole(edge[0], 0, ANYWHERE)
        return edge is None or (is_pair and _is_whole(edge[1], edge[0], 2**63))

    if not (_is_tuple(window, 4) and all(map(is_edge, window))):
        raise ValueError(
            f"The window of {name} needs a (lowest, highest) pair of whole positions from 0 up, or "
            f"None, for each of top, left, bottom and right; got {window}."
        )
    pairs = ((0, ANYWHERE) if edge is None else edge for edge in window)
    edges = [(int(lowest), int(min(highest, ANYWHERE))) for lowest, highest in pairs]
    if any(edges[axis][0] >= edges[axis + 2][1] for axis in (0, 1)):
        raise ValueError(
            f"The window of {name} holds no pixel: its bottom and right must be able to lie past "
            f"its top and left; got {window}."
        )
    return edges


def _read_sizes(name: str, sizes: Any) -> list[Sizes]:
    """Return the weights of the heights and of the widths."""
    lowest, highest = _PREFERENCE_RANGE

    def are_weights(weights: Any) -> bool:
        if not (isinstance(weights, Mapping) and weights):
            return weights is None
        return all(
            _is_whole(size, 1, _LARGEST_SIZE)
            and isinstance(w, Real)
            and lowest <= float(w) <= highest
            for size, w in weights.items()
        )

    if not (_is_tuple(sizes, 2) and all(map(are_weights, sizes))):
        raise ValueError(
            f"The sizes of {name} need a (heights, widths) pair. Each is None, or maps whole sizes "
            f"of at least 1 and at most {_LARGEST_SIZE:,} to weights from {lowest} to {highest}; "
            f"got {sizes}."
        )
    return [weights and {int(size): float(w) for size, w in weights.items()} for weights in sizes]


def _size_range(weights: Sizes, preferences: list[float]) -> tuple[int, int, int]:
    """Append one axis's size weights to ``preferences``; return the last fields of its extent."""
    if weights is None:
        return 1, ANYWHERE, -1
    offset = len(preferences)
    preferences += [weights.get(size, 0.0) for size in range(min(weights), max(weights) + 1)]
    return min(weights), max(weights), offset


def names_of(grammar: Plane) -> Sequence[str]:
    """Return the states' names, or their numbers."""
    return grammar.state_names or [str(state) for state in range(grammar.n_states)]


def write_productions(grammar: Plane) -> dict[str, float]:
    """Return the productions that have a probability."""
    names, table = names_of(grammar), grammar.structure.rule_table()
    listed = {
        f"{names[j]} -> {names[k]} {_CUT_SIGNS[axis]} {names[m]}": float(probability)
        for (j, axis, k, m), probability in zip(table, grammar.rules.ravel(), strict=True)
        if probability > 0
    }
    if len(symbols := grammar.alphabet.symbols) == grammar.emissions.shape[1]:
        terminals = grammar.terminals
        for j, u in np.argwhere(terminals > 0):
            listed[f"{names[j]} -> {symbols[u]:.15g}"] = float(terminals[j, u])
    return listed


def fixed_masks(grammar: Plane) -> tuple[np.ndarray, np.ndarray]:
    """Mark the fixed entries of the flat ``rules`` and of ``emissions``."""
    rules, emissions = np.zeros(grammar.rules.size, bool), np.zeros(grammar.emissions.shape, bool)
    if not grammar.fixed:
        return rules, emissions
    names, table = np.array(names_of(grammar)), grammar.structure.rule_table()
    for text in grammar.fixed:
        parent, *rest = _read_production(text)
        if len(rest) == 1:
            marks = np.outer(names == parent, grammar.alphabet.symbols == rest[0])
            emissions |= marks
        else:
            states = (names[table[:, [0, 2, 3]]] == [parent, *rest[1:]]).all(1)
            marks = states & (table[:, 1] == rest[0])
            rules |= marks
        if not marks.any():
            raise ValueError(f"The fixed production {text!r} is not in the grammar.")
    return rules, emissions
