"""The center (inside) recursion, on one image in each lane.

It sums over parses, or with ``maximize`` keeps the best one.

Range: a cell's exponent is a float, so no image overflows it, and its largest mantissa is near 1.
A mantissa or a term more than 2**300 below the largest is rounded *up* to that floor. The error
is invisible in any result above 2**-240. A smaller nonzero result marks its image as doubtful,
and the caller repeats that image with an exponent for every state.
"""

from typing import Any, NamedTuple

import numpy as np

from ..lanes.matmul import Matrix, Product, chart_kernel, helper, matmul, step, sum_or_max_product
from ..lanes.simd import (
    LANES,
    Lanes,
    add_product,
    binary_exponent,
    exp2,
    floor,
    if_above,
    larger,
    load,
    power_of_two,
    splat,
    store,
)
from ..structure.blocks import PARENT
from .plan import CLEAR, EMIT, JOIN, TILE, Plan

SUM, MAX = np.False_, np.True_  # numba would compile a function again for each plain constant
FLOOR = -300.0
_TRUSTED = 2.0**-240
# Smaller rule probabilities could round a product of floors to zero.
SMALLEST_TRUSTED_RULE = 2.0**-160


class Weights(NamedTuple):
    """A grammar's probabilities as the kernels read them.

    An emission's log2 probability is its ``slopes`` times the pixels' statistics. Statistics of
    probability zero have slope 0 and are marked in ``forbidden``, which may be empty. Both arrays
    are flat. A rule's probability is its entry in ``rules`` times 2 to its ``rule_exponents``,
    which are empty unless every block has one state. If emission k just picks statistic k, there
    are no ``slopes``, and the statistics are not counted.
    """

    log_root: np.ndarray
    rules: np.ndarray
    rule_exponents: np.ndarray
    log2_stop: np.ndarray
    slopes: np.ndarray
    forbidden: np.ndarray
    n_statistics: int


class Workspace(NamedTuple):
    """Arrays of lanes for one thread.

    ``doubt`` is one row, and ``roots`` one row a root. Another thread fills ``abandoned`` to make
    the kernels return early.
    """

    chart: np.ndarray
    boxes: np.ndarray
    first: np.ndarray
    second: np.ndarray
    pairs: np.ndarray
    states: np.ndarray
    tops: np.ndarray
    roots: np.ndarray
    doubt: np.ndarray
    abandoned: np.ndarray


class Cuts(NamedTuple):
    """A cell's range in ``plan.cuts``, and where its children's cells lie along the cut axis."""

    begin: int
    end: int
    first_cell: int
    first_step: int
    second_cell: int
    second_step: int


@helper
def scale_down(difference: Lanes) -> Lanes:
    """Return 2 to a non-positive whole power, or the floor."""
    return power_of_two(larger(difference, FLOOR))


@helper
def locate(plan: Plan, block: Any, axis: int, along: int, across: int) -> tuple[int, float]:
    """Return a cell's place and size preference, from its spans along and across a cut."""
    cell = block.cell + along * block.steps[axis] + across * block.steps[1 - axis]
    weight = plan.spans[block.spans[axis] + along].weight
    return cell, weight * plan.spans[block.spans[1 - axis] + across].weight


@helper
def rule_exponent(weights: Weights, rule: int) -> float:
    """Return the power of two that is held apart from a rule's probability."""
    return weights.rule_exponents[rule] if len(weights.rule_exponents) else 0.0


@helper
def count_cells(task: Any) -> int:
    """Return how many cells a task fills."""
    return (task.end[0] - task.begin[0]) * (task.end[1] - task.begin[1])


@helper
def nth_cell(task: Any, axis: int, n: int) -> tuple[int, int]:
    """Return the spans along and across the cut of a task's n-th cell."""
    # Most tasks of a grown grammar have one cell, and would feel a division.
    along, across = divmod(n, task.end[1 - axis] - task.begin[1 - axis]) if n else (0, 0)
    return task.begin[axis] + along, task.begin[1 - axis] + across


@helper
def cuts_of(plan: Plan, split: Any, along: int, across: int) -> Cuts:
    """Return the ways to cut one cell."""
    first, second, axis = plan.blocks[split.first], plan.blocks[split.second], split.axis
    match = split.matches + across
    begin = plan.cut_begin[split.cuts + along]
    end = plan.cut_begin[split.cuts + along + 1] if plan.matches[match, 0] >= 0 else begin
    first_cell = first.cell + plan.matches[match, 0] * first.steps[1 - axis]
    second_cell = second.cell + plan.matches[match, 1] * second.steps[1 - axis]
    return Cuts(begin, end, first_cell, first.steps[axis], second_cell, second.steps[axis])


@helper
def children(plan: Plan, cuts: Cuts, cut: int) -> tuple[int, int]:
    """Return the two cells on either side of a cut."""
    row = np.uint64(cut)
    first = cuts.first_cell + plan.cuts[row, 0] * cuts.first_step
    return first, cuts.second_cell + plan.cuts[row, 1] * cuts.second_step


@helper
def top_exponent(plan: Plan, chart: np.ndarray, cuts: Cuts) -> Lanes:
    """Return the largest exponent of a product of children."""
    top = splat(-np.inf)
    for cut in range(cuts.begin, cuts.end):
        a, b = children(plan, cuts, cut)
        top = larger(load(chart, a) + load(chart, b), top)
    return top


@helper
def multiply_children(
    maximize: bool,
    plan: Plan,
    work: Workspace,
    split: Any,
    cuts: Cuts,
    top: Lanes,
    factor: Lanes,
    slot: int,
) -> None:
    """Sum each pair of child states over a cell's cuts, into row ``slot`` of ``work.pairs``.

    The result is times ``factor / 2**top``. For a full split the children stay in ``work.first``,
    which carries that scale, and ``work.second``.
    """
    chart, n_cuts = work.chart, cuts.end - cuts.begin
    n_first, n_second = plan.blocks[split.first].n_states, plan.blocks[split.second].n_states
    row = slot * (split.n_pairs + 1)  # one spare, or rows would compete for the same cache sets
    for cut in range(n_cuts):
        a, b = children(plan, cuts, cuts.begin + cut)
        scale = scale_down(load(chart, a) + load(chart, b) - top) * factor
        if split.n_listed:
            for k in range(n_first):
                total = load(work.pairs, row + k) if cut else splat(0.0)
                first, second = load(chart, a + 1 + k) * scale, load(chart, b + 1 + k)
                store(work.pairs, row + k, add_product(maximize, total, first, second))
        else:
            for k in range(n_first):
                store(work.first, cut * n_first + k, load(chart, a + 1 + k) * scale)
            for k in range(n_second):
                store(work.second, cut * n_second + k, load(chart, b + 1 + k))
    if not split.n_listed:
        firsts, seconds = Matrix(work.first, 0, 1, n_first), Matrix(work.second, 0, n_second, 1)
        out = Matrix(work.pairs, row, n_second, 1)
        sum_or_max_product(maximize, out, firsts, seconds, Product(n_first, n_second, n_cuts))
    elif not n_cuts:
        for k in range(n_first):
            store(work.pairs, row + k, splat(0.0))


@helper
def apply_listed(
    maximize: bool,
    plan: Plan,
    weights: Weights,
    split: Any,
    to: int,
    out: Matrix,
    source: Matrix,
    count: int,
) -> None:
    """Multiply ``count`` columns by sparse rules: ``to`` the ``PARENT`` or the ``CHILD`` states."""
    for at in range(count * out.right):
        store(out.array, at, splat(0.0))
    for slot in range(count):
        for rule in range(np.uint64(split.offset), np.uint64(split.offset + split.n_listed)):
            at = slot * out.right + plan.listed[rule, to]
            value = load(source.array, slot * source.right + plan.listed[rule, 1 - to])
            store(
                out.array,
                at,
                add_product(maximize, load(out.array, at), value, weights.rules[rule]),
            )


@helper
def _rescale(peak: Lanes, top: Lanes) -> tuple[Lanes, Lanes]:
    """Return the exponent for ``peak * 2**top`` and the factor that takes ``peak`` to [1, 2)."""
    shift = binary_exponent(peak)
    return if_above(peak, 0.0, top + shift, -np.inf), power_of_two(0.0 - shift)


@helper
def _join(maximize: bool, plan: Plan, weights: Weights, work: Workspace, task: Any) -> None:
    chart, block, split = work.chart, plan.blocks[task.block], plan.splits[task.split]
    n_states, axis, tile = block.n_states, split.axis, split.tile
    n_cells, is_sole = count_cells(task), task.sole
    for start in range(0, n_cells, tile):
        count = min(tile, n_cells - start)
        for slot in range(count):
            along, across = nth_cell(task, axis, start + slot)
            cuts = cuts_of(plan, split, along, across)
            top = top_exponent(plan, chart, cuts)
            store(work.tops, slot, top)
            multiply_children(maximize, plan, work, split, cuts, top, splat(1.0), slot)
        pairs, out = (
            Matrix(work.pairs, 0, 1, split.n_pairs + 1),
            Matrix(work.states, 0, 1, n_states),
        )
        if split.stride:
            rules = Matrix(weights.rules, split.offset, split.stride, 1)
            sum_or_max_product(maximize, out, rules, pairs, Product(n_states, count, split.n_pairs))
        elif maximize:  # a constant keeps this test out of the hottest loop
            apply_listed(MAX, plan, weights, split, PARENT, out, pairs, count)
        else:
            apply_listed(SUM, plan, weights, split, PARENT, out, pairs, count)
        for slot in range(count):
            along, across = nth_cell(task, axis, start + slot)
            cell, preference = locate(plan, block, axis, along, across)
            peak, smallest = splat(0.0), splat(0.0)
            for j in range(n_states):
                value = load(work.states, slot * n_states + j)
                peak = larger(value, peak)
                smallest += if_above(value, _TRUSTED, 0.0, value)
            store(work.doubt, 0, load(work.doubt, 0) + smallest)
            exponent, factor = _rescale(peak * preference, load(work.tops, slot))
            before = splat(-np.inf) if is_sole else load(chart, cell)
            top = larger(before, exponent)
            kept, factor = scale_down(before - top), factor * preference
            added = scale_down(exponent - top)
            store(chart, cell, top)
            for j in range(n_states):
                value = load(work.states, slot * n_states + j) * factor
                if not is_sole:
                    value = add_product(maximize, load(chart, cell + 1 + j) * kept, value, added)
                store(chart, cell + 1 + j, if_above(value, 0.0, larger(value, 2.0**FLOOR), 0.0))


@step
def _join_singles(maximize: bool, plan: Plan, weights: Weights, work: Workspace, task: Any) -> None:
    """Do what ``_join`` does, for blocks of one state: these need no matrix and raise no doubt."""
    chart, block, split = work.chart, plan.blocks[task.block], plan.splits[task.split]
    axis, rule = split.axis, weights.rules[split.offset]
    for along in range(task.begin[axis], task.end[axis]):
        for across in range(task.begin[1 - axis], task.end[1 - axis]):
            cuts = cuts_of(plan, split, along, across)
            cell, preference = locate(plan, block, axis, along, across)
            top, total = top_exponent(plan, chart, cuts), splat(0.0)
            for cut in range(cuts.begin, cuts.end):
                a, b = children(plan, cuts, cut)
                scale = scale_down(load(chart, a) + load(chart, b) - top)
                total = add_product(maximize, total, load(chart, a + 1) * load(chart, b + 1), scale)
            total = total * (rule * preference)
            exponent, factor = _rescale(total, top + rule_exponent(weights, split.offset))
            total = total * factor
            if not task.sole:
                before = load(chart, cell)
                top = larger(before, exponent)
                old = load(chart, cell + 1) * scale_down(before - top)
                total, exponent = add_product(maximize, old, total, scale_down(exponent - top)), top
            store(chart, cell, exponent)
            store(chart, cell + 1, total)


@helper
def corners_of(plan: Plan, block: Any, row: int, column: int) -> tuple[int, int, int, int]:
    """Return the grid points at a cell's top left, top right, bottom left and bottom right."""
    rows, columns = plan.spans[block.spans[0] + row], plan.spans[block.spans[1] + column]
    top, bottom = rows.start * plan.n_column_lines, rows.stop * plan.n_column_lines
    return top + columns.start, top + columns.stop, bottom + columns.start, bottom + columns.stop


@helper
def sum_boxes(
    plan: Plan, work: Workspace, integral: np.ndarray, task: Any, start: int, count: int, size: int
) -> None:
    """Put the ``size`` statistics of a tile of cells in ``work.boxes``, one cell a row."""
    for slot in range(count):
        row, column = nth_cell(task, 0, start + slot)
        a, b, c, d = corners_of(plan, plan.blocks[task.block], row, column)
        for k in range(size):
            right = load(integral, d * size + k) - load(integral, b * size + k)
            left = load(integral, c * size + k) - load(integral, a * size + k)
            store(work.boxes, slot * size + k, right - left)


@helper
def _emit(plan: Plan, weights: Weights, work: Workspace, integral: np.ndarray, task: Any) -> None:
    chart, block, size = work.chart, plan.blocks[task.block], weights.n_statistics
    n_states, first_state = block.n_states, block.first_state
    emission = plan.emission_of[first_state]
    for start in range(0, count_cells(task), TILE):
        count = min(TILE, count_cells(task) - start)
        sum_boxes(plan, work, integral, task, start, count, size)
        boxes, shape = Matrix(work.boxes, 0, 1, size), Product(n_states, count, size)
        slopes = Matrix(weights.slopes, emission * size, size, 1)
        if len(weights.slopes):
            matmul(Matrix(work.states, 0, 1, n_states), slopes, boxes, shape)
        else:
            for slot in range(count):
                for j in range(n_states):
                    picked = load(work.boxes, slot * size + emission + j)
                    store(work.states, slot * n_states + j, picked * (1 / np.log(2.0)))
        if len(weights.forbidden):
            forbidden = Matrix(weights.forbidden, emission * size, size, 1)
            matmul(Matrix(work.pairs, 0, 1, n_states), forbidden, boxes, shape)
            for at in range(count * n_states):
                allowed = if_above(load(work.pairs, at), 0.5, -np.inf, load(work.states, at))
                store(work.states, at, allowed)
        for slot in range(count):
            row, column = nth_cell(task, 0, start + slot)
            cell, preference = locate(plan, block, 0, row, column)
            top, log2_preference = splat(-np.inf), 0.0 if preference == 1 else np.log2(preference)
            for j in range(n_states):
                log2_weight = weights.log2_stop[np.uint64(first_state + j)] + log2_preference
                value = load(work.states, slot * n_states + j) + log2_weight
                store(chart, cell + 1 + j, value)
                top = larger(value, top)
            top = floor(top)
            store(chart, cell, top)
            for at in range(cell + 1, cell + 1 + n_states):
                value = load(chart, at)
                store(chart, at, if_above(value, -np.inf, exp2(larger(value - top, FLOOR)), 0.0))


@step
def _score_root(maximize: bool, plan: Plan, weights: Weights, work: Workspace, index: int) -> None:
    root = plan.roots[index]
    block = plan.blocks[root.block]
    likeliest = -np.inf
    for j in range(block.n_states):
        likeliest = max(likeliest, weights.log_root[block.first_state + j])
    total = splat(0.0)
    for j in range(block.n_states):
        log_root = weights.log_root[block.first_state + j]
        share = max(np.exp(log_root - likeliest), 2.0**FLOOR) if log_root > -np.inf else 0.0
        total = add_product(maximize, total, load(work.chart, root.cell + 1 + j), share)
    if block.n_states > 1:
        store(work.doubt, 0, load(work.doubt, 0) + if_above(total, _TRUSTED, 0.0, total))
    store(work.roots, index, total)
    for lane in range(LANES):
        exponent = work.chart[root.cell, lane] * np.log(2.0)
        work.roots[index, lane] = np.log(work.roots[index, lane]) + exponent + likeliest


@chart_kernel
def score_images(
    maximize: bool,
    plan: Plan,
    weights: Weights,
    work: Workspace,
    integrals: np.ndarray,
    begin: int,
    end: int,
    scores: np.ndarray,
) -> None:
    """Write images' log probabilities, or NaN if in doubt. The last lanes stay in the chart."""
    for first in range(begin, end, LANES):
        store(work.doubt, 0, splat(0.0))
        for index in range(len(plan.tasks)):
            if work.abandoned[0, 0]:
                return
            task = plan.tasks[index]
            if task.kind == CLEAR:
                block = plan.blocks[task.block]
                for n in range(count_cells(task)):
                    cell = block.cell + n * block.steps[1]
                    store(work.chart, cell, splat(-np.inf))
                    for j in range(block.n_states):
                        store(work.chart, cell + 1 + j, splat(0.0))
            elif task.kind == EMIT:
                _emit(plan, weights, work, integrals[first // LANES], task)
            elif task.kind == JOIN:
                _join(maximize, plan, weights, work, task)
            else:
                _join_singles(maximize, plan, weights, work, task)
        for index in range(len(plan.roots)):
            _score_root(maximize, plan, weights, work, index)
        for lane in range(min(LANES, end - first)):
            best, total = -np.inf, 0.0
            for index in range(len(plan.roots)):
                best = max(best, work.roots[index, lane])
            for index in range(len(plan.roots)):
                total += np.exp(work.roots[index, lane] - best)
            score = best + np.log(total) if not maximize and best > -np.inf else best
            scores[first + lane] = np.nan if work.doubt[0, lane] > 0 else score
