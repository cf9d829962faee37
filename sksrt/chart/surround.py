"""The surround (outside) recursion: the center's tasks in reverse, gathering expected counts.

The surround of a mantissa is the derivative of the weighted log probability by it. Their product
is a posterior probability, so the surround needs no exponent of its own.
"""

from typing import Any, NamedTuple

import numpy as np

from ..lanes.matmul import Matrix, Product, chart_kernel, helper, matmul, step
from ..lanes.simd import (
    LANES,
    Lanes,
    add_product,
    if_above,
    lane_sum,
    larger,
    load,
    power_of_two,
    splat,
    store,
)
from ..structure.blocks import CHILD, PARENT
from .center import (
    SUM,
    Weights,
    Workspace,
    apply_listed,
    children,
    corners_of,
    count_cells,
    cuts_of,
    locate,
    multiply_children,
    nth_cell,
    rule_exponent,
    scale_down,
    score_images,
    sum_boxes,
    top_exponent,
)
from .plan import EMIT, JOIN, JOIN_SINGLES, TILE, Plan

# Smaller surrounds are dropped before they turn into slow denormal numbers.
_NEGLIGIBLE_SURROUND = 2.0**-200


class Tally(NamedTuple):
    """What the surround pass adds up, and its own arrays of lanes.

    ``rules`` holds derivatives, to be multiplied by the rules' probabilities. ``canvas`` gains,
    at each grid point, the mixed difference of the posterior mean of the emissions' ``colours``.
    """

    root: np.ndarray
    rules: np.ndarray
    stop: np.ndarray
    statistics: np.ndarray
    colours: np.ndarray
    canvas: np.ndarray
    surround: np.ndarray
    pairs: np.ndarray
    child: np.ndarray


@helper
def _add(array: np.ndarray, index: int, value: Lanes) -> None:
    store(array, index, load(array, index) + value)


@helper
def _surround_at(work: Workspace, tally: Tally, index: int) -> Lanes:
    # An impossible state's derivative can be any size, and counts for nothing.
    value = if_above(load(work.chart, index), 0.0, load(tally.surround, index), 0.0)
    return if_above(value, _NEGLIGIBLE_SURROUND, value, 0.0)


@helper
def _to_cell_scale(top: Lanes, exponent: Lanes) -> Lanes:
    """Return ``2 ** (top - exponent)``, kept finite where a split contributed nothing."""
    difference = larger(top - exponent, -600.0)
    return power_of_two(if_above(difference, 1000.0, 1000.0, difference))


@step
def _unjoin(plan: Plan, weights: Weights, work: Workspace, tally: Tally, task: Any) -> None:
    chart, block, split = work.chart, plan.blocks[task.block], plan.splits[task.split]
    n_states, n_pairs, axis, tile = block.n_states, split.n_pairs, split.axis, split.tile
    n_first, n_second = plan.blocks[split.first].n_states, plan.blocks[split.second].n_states
    n_cells = count_cells(task)
    for start in range(0, n_cells, tile):
        count = min(tile, n_cells - start)
        for slot in range(count):
            along, across = nth_cell(task, axis, start + slot)
            cell, _ = locate(plan, block, axis, along, across)
            for j in range(n_states):
                store(work.states, slot * n_states + j, _surround_at(work, tally, cell + 1 + j))
        states, to_pairs = (
            Matrix(work.states, 0, 1, n_states),
            Matrix(tally.pairs, 0, 1, n_pairs + 1),
        )
        if not split.stride:
            apply_listed(SUM, plan, weights, split, CHILD, to_pairs, states, count)
        else:
            rules = Matrix(weights.rules, split.offset, 1, split.stride)
            matmul(to_pairs, rules, states, Product(n_pairs, count, n_states))
        for slot in range(count):
            along, across = nth_cell(task, axis, start + slot)
            cell, preference = locate(plan, block, axis, along, across)
            cuts = cuts_of(plan, split, along, across)
            top = top_exponent(plan, chart, cuts)
            factor = _to_cell_scale(top, load(chart, cell)) * preference
            multiply_children(SUM, plan, work, split, cuts, top, factor, slot)
            row, n_cuts = slot * (n_pairs + 1), cuts.end - cuts.begin
            to_second = n_cuts * n_first
            if not split.n_listed:
                pairs = Matrix(tally.pairs, row, n_second, 1)
                seconds, out = (
                    Matrix(work.second, 0, 1, n_second),
                    Matrix(tally.child, 0, 1, n_first),
                )
                matmul(out, pairs, seconds, Product(n_first, n_cuts, n_second))
                swapped = Matrix(tally.pairs, row, 1, n_second)
                firsts = Matrix(work.first, 0, 1, n_first)
                out = Matrix(tally.child, to_second, 1, n_second)
                matmul(out, swapped, firsts, Product(n_second, n_cuts, n_first))
            for cut in range(n_cuts):
                a, b = children(plan, cuts, cuts.begin + cut)
                scale = scale_down(load(chart, a) + load(chart, b) - top) * factor
                if split.n_listed:
                    for k in range(n_first):
                        pair = load(tally.pairs, row + k)
                        _add(tally.surround, a + 1 + k, pair * load(chart, b + 1 + k) * scale)
                        _add(tally.surround, b + 1 + k, pair * (load(chart, a + 1 + k) * scale))
                    continue
                for k in range(n_first):
                    _add(tally.surround, a + 1 + k, load(tally.child, cut * n_first + k) * scale)
                for k in range(n_second):
                    at = to_second + cut * n_second + k
                    _add(tally.surround, b + 1 + k, load(tally.child, at))
            n_sparse = 0 if split.stride else split.n_listed
            for rule in range(np.uint64(split.offset), np.uint64(split.offset + n_sparse)):
                above = load(work.states, slot * n_states + plan.listed[rule, PARENT])
                tally.rules[rule] += lane_sum(
                    above * load(work.pairs, row + plan.listed[rule, CHILD])
                )
        if split.stride:
            counts, pairs = (
                Matrix(tally.rules, split.offset, split.stride, 1),
                Matrix(work.pairs, 0, n_pairs + 1, 1),
            )
            matmul(counts, states, pairs, Product(n_states, n_pairs, count))


@step
def _unjoin_singles(plan: Plan, weights: Weights, work: Workspace, tally: Tally, task: Any) -> None:
    chart, block, split = work.chart, plan.blocks[task.block], plan.splits[task.split]
    axis, rule, count = split.axis, weights.rules[split.offset], splat(0.0)
    if rule == 0:
        return
    for along in range(task.begin[axis], task.end[axis]):
        for across in range(task.begin[1 - axis], task.end[1 - axis]):
            cuts = cuts_of(plan, split, along, across)
            cell, preference = locate(plan, block, axis, along, across)
            above = _surround_at(work, tally, cell + 1) * (rule * preference)
            exponent = load(chart, cell) - rule_exponent(weights, split.offset)
            for cut in range(cuts.begin, cuts.end):
                a, b = children(plan, cuts, cut)
                share = above * _to_cell_scale(load(chart, a) + load(chart, b), exponent)
                to_first = share * load(chart, b + 1)
                _add(tally.surround, a + 1, to_first)
                _add(tally.surround, b + 1, share * load(chart, a + 1))
                count = add_product(False, count, to_first, load(chart, a + 1))
    tally.rules[split.offset] += lane_sum(count) / rule


@step
def _count_terminals(
    plan: Plan, work: Workspace, tally: Tally, integral: np.ndarray, task: Any, size: int
) -> None:
    block, n_colours = plan.blocks[task.block], tally.colours.shape[1]
    n_states, emission = block.n_states, plan.emission_of[block.first_state]
    for start in range(0, count_cells(task), TILE):
        count = min(TILE, count_cells(task) - start)
        for slot in range(count):
            row, column = nth_cell(task, 0, start + slot)
            cell, _ = locate(plan, block, 0, row, column)
            for j in range(n_states):
                posterior = _surround_at(work, tally, cell + 1 + j) * load(work.chart, cell + 1 + j)
                store(work.states, slot * n_states + j, posterior)
                tally.stop[block.first_state + j] += lane_sum(posterior)
            for k in range(n_colours):
                colour = splat(0.0)
                for j in range(n_states):
                    colour += (
                        load(work.states, slot * n_states + j) * tally.colours[emission + j, k]
                    )
                a, b, c, d = corners_of(plan, block, row, column)
                for point, sign in (a, 1.0), (b, -1.0), (c, -1.0), (d, 1.0):
                    _add(tally.canvas, point * n_colours + k, colour * sign)
        sum_boxes(plan, work, integral, task, start, count, size)
        out, posteriors = (
            Matrix(tally.statistics, emission * size, size, 1),
            Matrix(work.states, 0, 1, n_states),
        )
        matmul(out, posteriors, Matrix(work.boxes, 0, size, 1), Product(n_states, size, count))


@step
def _seed_roots(
    plan: Plan, weights: Weights, work: Workspace, tally: Tally, lane: int, log_factor: float
) -> None:
    for index in range(len(plan.roots)):
        root = plan.roots[index]
        block, log_scale = plan.blocks[root.block], work.chart[root.cell, lane] * np.log(2.0)
        for j in range(block.n_states):
            state, at = block.first_state + j, root.cell + 1 + j
            if work.chart[at, lane] > 0:
                tally.surround[at, lane] = np.exp(log_scale + weights.log_root[state] + log_factor)
                tally.root[state] += tally.surround[at, lane] * work.chart[at, lane]


@chart_kernel
def count_images(
    plan: Plan,
    weights: Weights,
    work: Workspace,
    tally: Tally,
    integrals: np.ndarray,
    image_weights: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Score the images, and add the counts of those whose score is finite."""
    for first in range(0, len(scores), LANES):
        end = min(first + LANES, len(scores))
        score_images(SUM, plan, weights, work, integrals, first, end, scores)
        for at in range(len(tally.surround)):
            store(tally.surround, at, splat(0.0))
        for image in range(first, end):
            if scores[image] > -np.inf:
                log_factor = np.log(image_weights[image]) - scores[image]
                _seed_roots(plan, weights, work, tally, image - first, log_factor)
        for index in range(len(plan.tasks) - 1, -1, -1):
            if work.abandoned[0, 0]:
                return
            task = plan.tasks[index]
            if task.kind == EMIT:
                n_counted = weights.n_statistics if len(weights.slopes) else 0
                _count_terminals(plan, work, tally, integrals[first // LANES], task, n_counted)
            elif task.kind == JOIN:
                _unjoin(plan, weights, work, tally, task)
            elif task.kind == JOIN_SINGLES:
                _unjoin_singles(plan, weights, work, tally, task)
