"""One tree from a filled chart: the best from a max chart, or a random one from a sum chart."""

from typing import Any

import numpy as np

from .._jit import kernel
from .center import Weights, children, cuts_of
from .matmul import helper
from .plan import Plan
from .structure import PATCH, PIXEL

# Columns of the result. Edges are grid lines, and the first two are those of a working node.
STATE, PARENT, TOP, LEFT, BOTTOM, RIGHT, _BLOCK, _ROW_SPAN, _COLUMN_SPAN = range(9)


@helper
def _noise(rng: Any) -> float:
    """Return Gumbel noise, which turns taking the largest log weight into sampling."""
    if rng is None:
        return 0.0
    return -np.log(-np.log(rng.random()))


@kernel()
def _choose_rule(
    plan: Plan, weights: Weights, chart: np.ndarray, lane: int, node: np.ndarray, rng: Any
) -> tuple[int, int, int, int]:
    """Return the split, the cut and the two children's states within their blocks."""
    block = plan.blocks[node[_BLOCK]]
    best, choice = -np.inf, (0, 0, 0, 0)
    for index in range(block.splits[0], block.splits[1]):
        split = plan.splits[index]
        state, n_second = node[STATE] - block.first_state, plan.blocks[split.second].n_states
        rules = split.offset + state * split.stride
        along, across = node[_ROW_SPAN + split.axis], node[_COLUMN_SPAN - split.axis]
        begin, end, layout = cuts_of(plan, split, along, across)
        for cut in range(begin, end):
            a, b = children(plan, layout, cut)
            log_scale = (chart[a, lane] + chart[b, lane]) * np.log(2.0)
            for rule in range(rules, rules + (split.n_listed or split.n_pairs)):
                if not split.n_listed:
                    k, m = divmod(rule - rules, n_second)
                elif plan.listed[rule, 0] == state:
                    k = m = np.int64(plan.listed[rule, 1])
                else:
                    continue
                weight = weights.rules[rule] * chart[a + 1 + k, lane] * chart[b + 1 + m, lane]
                if weight > 0:
                    score = np.log(weight) + log_scale + _noise(rng)
                    if score > best:
                        best, choice = score, (index, cut, k, m)
    return choice


@kernel()
def descend(
    plan: Plan,
    weights: Weights,
    chart: np.ndarray,
    lane: int,
    root_index: int,
    rng: Any,
    nodes: np.ndarray,
) -> int:
    """Write a tree into ``nodes``, parents first, and return how many it has."""
    root = plan.roots[root_index]
    block = plan.blocks[root.block]
    best = -np.inf
    for state in range(block.first_state, block.first_state + block.n_states):
        mantissa = chart[root.cell + 1 + state - block.first_state, lane]
        score = weights.log_root[state] + np.log(mantissa) + _noise(rng)
        if score > best:
            best, nodes[0, STATE] = score, state
    nodes[0, PARENT], nodes[0, _BLOCK] = -1, root.block
    for axis in range(2):
        nodes[0, _ROW_SPAN + axis], nodes[0, TOP + axis] = root.spans[axis], 0
        nodes[0, BOTTOM + axis] = plan.spans[block.spans[axis] + root.spans[axis]].stop
    n_nodes, parent = 1, -1
    while parent + 1 < n_nodes:
        parent += 1
        node = nodes[parent]
        terminal = plan.blocks[node[_BLOCK]].terminal
        area = (node[BOTTOM] - node[TOP]) * (node[RIGHT] - node[LEFT])
        if terminal == PATCH or (terminal == PIXEL and area == 1):
            continue
        index, cut, first_state, second_state = _choose_rule(plan, weights, chart, lane, node, rng)
        split = plan.splits[index]
        axis, across = split.axis, node[_COLUMN_SPAN - split.axis]
        span = plan.spans[plan.blocks[split.first].spans[axis] + plan.cuts[cut, 0]]
        line = node[TOP + axis] + span.stop - span.start
        for side in range(2):
            child = nodes[n_nodes]
            for column in range(TOP, RIGHT + 1):
                child[column] = node[column]
            child[(TOP if side else BOTTOM) + axis] = line
            child[PARENT], child[_BLOCK] = parent, split.second if side else split.first
            state = second_state if side else first_state
            child[STATE] = plan.blocks[child[_BLOCK]].first_state + state
            child[_ROW_SPAN + axis] = plan.cuts[cut, side]
            child[_COLUMN_SPAN - axis] = plan.matches[split.matches + across, side]
            n_nodes += 1
    return n_nodes
