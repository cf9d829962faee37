"""One tree from a filled chart: the best from a max chart, or a random one from a sum chart."""

from typing import Any, NamedTuple

import numpy as np

from .._jit import kernel, subroutine
from ..lanes.matmul import helper
from ..structure.blocks import CHILD, PARENT, PATCH, PIXEL
from .center import Weights, children, cuts_of, rule_exponent
from .plan import Plan

# A node of a parse. Pairs are (rows, columns); `start` and `stop` are grid lines.
PARSE_NODE = np.dtype(
    [
        *((name, np.int64) for name in ("state", "parent", "block")),
        *((name, np.int64, 2) for name in ("start", "stop", "spans")),
    ]
)


class _Rule(NamedTuple):
    """A split, one of its cuts, and the two children's states within their blocks."""

    split: int | np.int64
    cut: int | np.int64
    first_state: int
    second_state: int


@helper
def _noise(dice: Any) -> float:
    """Return Gumbel noise, which turns taking the largest log weight into sampling.

    ``dice`` holds the state of a SplitMix64 generator. numba can take numpy's own, but crashes if
    Ctrl-C comes while it does so.
    """
    if dice is None:
        return 0.0
    dice[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (dice[0] ^ dice[0] >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    uniform = (((bits ^ bits >> np.uint64(31)) >> np.uint64(12)) + 0.5) * 2.0**-52
    return -np.log(-np.log(uniform))


@subroutine()
def _choose_rule(
    plan: Plan, weights: Weights, chart: np.ndarray, lane: int, node: Any, dice: Any
) -> _Rule:
    """Return the best way to cut a node, or a random one."""
    block = plan.blocks[node.block]
    best, choice = -np.inf, _Rule(0, 0, 0, 0)
    for index in range(block.splits[0], block.splits[1]):
        split = plan.splits[index]
        state, n_second = node.state - block.first_state, plan.blocks[split.second].n_states
        rules = split.offset + state * split.stride
        along, across = node.spans[split.axis], node.spans[1 - split.axis]
        cuts = cuts_of(plan, split, along, across)
        for cut in range(cuts.begin, cuts.end):
            a, b = children(plan, cuts, cut)
            exponent = chart[a, lane] + chart[b, lane] + rule_exponent(weights, rules)
            log_scale = exponent * np.log(2.0)
            for rule in range(rules, rules + (split.n_pairs if split.stride else split.n_listed)):
                if not split.n_listed:
                    k, m = divmod(rule - rules, n_second)
                elif plan.listed[rule, PARENT] == state:
                    k = m = np.int64(plan.listed[rule, CHILD])
                else:
                    continue
                weight = weights.rules[rule] * chart[a + 1 + k, lane] * chart[b + 1 + m, lane]
                if weight > 0:
                    score = np.log(weight) + log_scale + _noise(dice)
                    if score > best:
                        best, choice = score, _Rule(np.int64(index), np.int64(cut), k, m)
    return choice


@kernel()
def descend(
    plan: Plan,
    weights: Weights,
    chart: np.ndarray,
    lane: int,
    root_index: int,
    dice: Any,
    nodes: np.ndarray,
) -> int:
    """Write a tree into ``nodes``, parents first, and return how many it has."""
    root = plan.roots[root_index]
    block = plan.blocks[root.block]
    best = -np.inf
    for state in range(block.first_state, block.first_state + block.n_states):
        mantissa = chart[root.cell + 1 + state - block.first_state, lane]
        score = weights.log_root[state] + np.log(mantissa) + _noise(dice)
        if score > best:
            best, nodes[0].state = score, state
    nodes[0].parent, nodes[0].block = -1, root.block
    for axis in range(2):
        nodes[0].spans[axis], nodes[0].start[axis] = root.spans[axis], 0
        nodes[0].stop[axis] = plan.spans[block.spans[axis] + root.spans[axis]].stop
    n_nodes, parent = 1, -1
    while parent + 1 < n_nodes:
        parent += 1
        node = nodes[parent]
        terminal = plan.blocks[node.block].terminal
        area = (node.stop[0] - node.start[0]) * (node.stop[1] - node.start[1])
        if terminal == PATCH or (terminal == PIXEL and area == 1):
            continue
        rule = _choose_rule(plan, weights, chart, lane, node, dice)
        split = plan.splits[rule.split]
        axis, across = split.axis, node.spans[1 - split.axis]
        span = plan.spans[plan.blocks[split.first].spans[axis] + plan.cuts[rule.cut, 0]]
        line = node.start[axis] + span.stop - span.start
        for side in range(2):
            child = nodes[n_nodes]
            for k in range(2):
                child.start[k], child.stop[k] = node.start[k], node.stop[k]
            if side:
                child.start[axis], child.block, state = line, split.second, rule.second_state
            else:
                child.stop[axis], child.block, state = line, split.first, rule.first_state
            child.parent, child.state = parent, plan.blocks[child.block].first_state + state
            child.spans[axis] = plan.cuts[rule.cut, side]
            child.spans[1 - axis] = plan.matches[split.matches + across, side]
            n_nodes += 1
    return n_nodes
