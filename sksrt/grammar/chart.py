"""Runs the kernels for one grammar and one image shape, a batch of lanes at a time."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .._jit import kernel
from .center import SMALLEST_TRUSTED_RULE, TILE, Weights, Workspace, fill_chart, score_batch
from .counts import Counts
from .descent import PARENT, RIGHT, STATE, TOP, descend
from .plan import Plan, make_plan
from .simd import LANES, empty_lanes
from .structure import Structure
from .surround import Tally, count_batch

if TYPE_CHECKING:
    from .model import Grammar

_PLANS: WeakKeyDictionary[Structure, dict[Any, Plan]] = WeakKeyDictionary()
_PLANS_KEPT = 4


class Derivation(NamedTuple):
    """A tree as arrays, with boxes in pixels. It has no nodes if the image has no parse."""

    states: np.ndarray
    parents: np.ndarray
    boxes: np.ndarray
    log_probability: float


def _plan_for(structure: Structure, shape: tuple[int, ...], sizes_only: bool) -> Plan:
    plans = _PLANS.get(structure, {})
    if (shape, sizes_only) not in plans:
        recent = dict(list(plans.items())[1 - _PLANS_KEPT :])
        plans = {**recent, (shape, sizes_only): make_plan(structure, shape, sizes_only)}
        _PLANS[structure] = plans  # replaced whole, since other threads may be reading it
    return plans[shape, sizes_only]


@kernel()
def _integrate(statistics: np.ndarray, out: np.ndarray) -> None:
    """Write the integral image of up to eight images' cells, one image a lane."""
    n_images, height, width, n_statistics = statistics.shape
    out[:] = 0
    for y in range(height):
        for x in range(width):
            for k in range(n_statistics):
                at = ((y + 1) * (width + 1) + x + 1) * n_statistics + k
                above = at - (width + 1) * n_statistics
                for lane in range(n_images):
                    row_so_far = out[at - n_statistics, lane] - out[above - n_statistics, lane]
                    out[at, lane] = out[above, lane] + (row_so_far + statistics[lane, y, x, k])


class Chart:
    """A grammar made ready for images of one shape. Threads may share it.

    Methods take the images' statistics summed over the cells of the grammar's grid.

    Parameters
    ----------
    blank : bool
        Whether the images will be wholly unobserved, which can make the chart much smaller.
    careful : bool
        Whether to give every state an exponent of its own. That is slow, and never in doubt.
    """

    def __init__(
        self, grammar: "Grammar", shape: tuple[int, ...], blank: bool = False, careful: bool = False
    ) -> None:
        self.grammar, self.shape, self.blank = grammar, tuple(shape[:2]), blank
        structure, rules = grammar.structure, grammar.rules.ravel()
        self.careful = structure.blocks["n_states"].max() == 1
        if not self.careful and (careful or np.any((rules > 0) & (rules < SMALLEST_TRUSTED_RULE))):
            structure, self.careful = structure.one_state_per_block(rules > 0), True
        self.plan = _plan_for(structure, self.shape, blank and structure.is_shift_invariant)
        self.lines = structure.lines(shape)
        slopes = grammar.alphabet.slopes(grammar.emissions) / np.log(2)
        forbidden = np.isneginf(slopes)
        with np.errstate(divide="ignore"):
            self.weights = Weights(
                np.log(grammar.root),
                rules.copy(),  # a read-only array would have the kernels compiled again
                np.log2(grammar.stop),
                np.where(forbidden, 0, slopes).ravel(),
                forbidden[: len(slopes) * forbidden.any()].astype(float).ravel(),
                slopes.shape[1],
            )

    def blank_statistics(self) -> np.ndarray:
        """Return the statistics of one image with no observed pixel."""
        n_cells = (len(lines) - 1 for lines in self.lines)
        return np.zeros((1, *n_cells, self.weights.n_statistics))

    def score(self, statistics: np.ndarray) -> np.ndarray:
        """Return each image's ``log P(u)``, less the alphabet's base."""
        result = np.empty(len(statistics))
        for rows, _, _, scores, doubtful in self._batches(statistics, None):
            result[rows] = scores[: len(rows)]
            if len(doubtful):
                result[doubtful] = self._careful.score(statistics[doubtful])
        return result

    def count(self, statistics: np.ndarray, image_weights: np.ndarray) -> Counts:
        """Return the expected counts. An image with no parse adds only -inf to the likelihood."""
        tally, log_likelihood, repeated = self._tally(0), 0.0, []
        for rows, work, integral, scores, doubtful in self._batches(statistics, None):
            trusted = image_weights[rows] * ~np.isin(rows, doubtful)
            log_likelihood += trusted[trusted > 0] @ scores[: len(rows)][trusted > 0]
            self._count_batch(work, tally, integral, scores, trusted)
            if len(doubtful):
                repeated.append(self._careful.count(statistics[doubtful], image_weights[doubtful]))
        rules = np.where(self.weights.rules > 0, tally.rules, 0) * self.weights.rules
        rules = rules.reshape(self.grammar.rules.shape)
        terminals = tally.statistics.reshape(self.grammar.emissions.shape)
        counts = Counts(tally.root, rules, tally.stop, terminals, log_likelihood)
        return sum(repeated, counts)

    def mean_cells(self, statistics: np.ndarray) -> np.ndarray:
        """Return the posterior mean of the emitted pixel in each cell; NaN if there is no parse."""
        n_channels = self.grammar.alphabet.n_channels
        result, tally = np.empty((*statistics.shape[:3], n_channels)), self._tally(n_channels)
        for rows, work, integral, scores, doubtful in self._batches(statistics, None):
            tally.canvas[:] = 0
            self._count_batch(work, tally, integral, scores, 1.0 * ~np.isin(rows, doubtful))
            canvas = tally.canvas.T.reshape(LANES, *map(len, self.lines), n_channels)
            canvas[np.isneginf(scores)] = np.nan
            result[rows] = canvas.cumsum(1).cumsum(2)[: len(rows), :-1, :-1]
            if len(doubtful):
                result[doubtful] = self._careful.mean_cells(statistics[doubtful])
        return result

    def best_trees(self, statistics: np.ndarray) -> list[Derivation]:
        """Return each image's likeliest tree."""
        trees = []
        for rows, work, integral, scores, doubtful in self._batches(statistics, True):
            for lane, row in enumerate(rows):
                if row in doubtful:
                    trees += self._careful.best_trees(statistics[[row]])
                elif np.isneginf(scores[lane]):
                    trees.append(Derivation(np.empty(0), np.empty(0), np.empty((0, 4)), -np.inf))
                else:
                    root = int(work.roots[:, lane].argmax())
                    if len(self.plan.parts) > 2:
                        fill_chart(True, self.plan, self.weights, work, integral, self._part(root))
                    trees.append(self._descend(work, lane, root, None, scores[lane]))
        return trees

    def random_trees(self, n_trees: int, rng: np.random.Generator) -> list[Derivation]:
        """Draw trees that tile the image, in proportion to their probabilities."""
        _, work, integral, scores, doubtful = next(self._batches(self.blank_statistics(), None))
        if len(doubtful):
            return self._careful.random_trees(n_trees, rng)
        roots = rng.choice(len(work.roots), n_trees, p=np.exp(work.roots[:, 0] - scores[0]))
        trees = {}
        for root in np.unique(roots):
            fill_chart(None, self.plan, self.weights, work, integral, self._part(root))
            for index in np.flatnonzero(roots == root).tolist():
                trees[index] = self._descend(work, 0, int(root), rng, np.nan)
        return [trees[index] for index in range(n_trees)]

    @cached_property
    def _careful(self) -> "Chart":
        return Chart(self.grammar, self.shape, self.blank, careful=True)

    @cached_property
    def _sizes(self) -> tuple[int, int, int]:
        """The most states in a block, children's states over a cell's cuts, and pairs in a tile."""
        n_states = int(self.plan.blocks["n_states"].max())
        n_cuts = int(np.diff(self.plan.cut_begin).max(initial=1))
        n_pairs = int(self.plan.splits["n_pairs"].max(initial=n_states))
        return n_states, n_cuts * n_states, TILE * (n_pairs + 1)

    def _batches(
        self, statistics: np.ndarray, maximize: bool | None
    ) -> Iterator[tuple[np.ndarray, Workspace, np.ndarray, np.ndarray, np.ndarray]]:
        """Score each batch; yield its rows, the kernels' arrays and the rows that are in doubt."""
        n_states, n_children, n_pairs = self._sizes
        n_points = len(self.lines[0]) * len(self.lines[1])
        n_boxes = TILE * self.weights.n_statistics
        sizes = self.plan.chart_size, n_boxes, n_children, n_children, n_pairs, TILE * n_states
        work = Workspace(*map(empty_lanes, (*sizes, TILE, len(self.plan.roots), 1)))
        integral, scores = empty_lanes(n_points * statistics.shape[-1]), np.empty(LANES)
        for start in range(0, len(statistics), LANES):
            batch = np.ascontiguousarray(statistics[start : start + LANES])
            _integrate(batch, integral)
            score_batch(maximize, self.plan, self.weights, work, integral, scores)
            rows = np.arange(start, start + len(batch))
            doubtful = rows[:0] if self.careful else rows[work.doubt[0, : len(rows)] > 0]
            yield rows, work, integral, scores, doubtful

    def _tally(self, n_colours: int) -> Tally:
        grammar, (_, n_children, n_pairs) = self.grammar, self._sizes
        emissions = grammar.emissions
        colours = grammar.alphabet.mean(emissions) if n_colours else np.empty((len(emissions), 0))
        shapes = grammar.n_states, grammar.rules.size, grammar.n_states, emissions.size
        n_points = len(self.lines[0]) * len(self.lines[1])
        sizes = n_points * n_colours, self.plan.chart_size, n_pairs, 2 * n_children
        return Tally._make([*map(np.zeros, shapes), colours, *map(empty_lanes, sizes)])

    def _count_batch(
        self,
        work: Workspace,
        tally: Tally,
        integral: np.ndarray,
        scores: np.ndarray,
        image_weights: np.ndarray,
    ) -> None:
        lanes = np.zeros(LANES)
        lanes[: len(image_weights)] = image_weights
        lanes[np.isneginf(scores)] = 0
        count_batch(self.plan, self.weights, work, tally, integral, scores, lanes)

    def _part(self, root: int) -> int:
        return int(np.searchsorted(self.plan.parts[:, 1], root, "right")) - 1

    def _descend(
        self, work: Workspace, lane: int, root: int, rng: Any, log_probability: float
    ) -> Derivation:
        # Only a tree of blocks has empty regions, and it has a node for each block at most.
        most = 2 * len(self.lines[0]) * len(self.lines[1]) + len(self.plan.blocks)
        nodes = np.empty((most, 9), np.int64)
        nodes = nodes[: descend(self.plan, self.weights, work.chart, lane, root, rng, nodes)]
        edges = nodes[:, TOP : RIGHT + 1]
        boxes = np.stack([self.lines[k % 2][edges[:, k]] for k in range(4)], -1)
        kept = np.all(boxes[:, 2:] > boxes[:, :2], -1)
        renumbered = np.append(np.cumsum(kept) - 1, -1)
        parents = renumbered[nodes[kept, PARENT]]
        return Derivation(nodes[kept, STATE], parents, boxes[kept], log_probability)
