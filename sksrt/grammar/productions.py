"""Named productions, as people write them, to and from a grammar's arrays."""

import re
from collections.abc import Collection, Mapping, Sequence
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
        edges = [edge or (0, ANYWHERE) for edge in windows.get(name, (None,) * 4)]
        if len(edges) != 4 or not all(len(edge) == 2 and 0 <= edge[0] <= edge[1] for edge in edges):
            raise ValueError(
                f"The window of {name} needs a (lowest, highest) pair of positions from 0 up, or "
                f"None, for each of top, left, bottom and right; got {windows[name]}."
            )
        for axis, weights in enumerate(sizes.get(name, (None, None))):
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


def _size_range(weights: Sizes, preferences: list[float]) -> tuple[int, int, int]:
    """Append one axis's size weights to ``preferences``; return the last fields of its extent."""
    if weights is None:
        return 1, ANYWHERE, -1
    lowest, highest = _PREFERENCE_RANGE
    if min(weights, default=0) < 1 or not all(lowest <= w <= highest for w in weights.values()):
        raise ValueError(
            f"Sizes must be at least 1, with weights from {lowest} to {highest}; got {weights}."
        )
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
    symbols, terminals = grammar.alphabet.symbols, grammar.terminals
    if len(symbols) == terminals.shape[1]:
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
