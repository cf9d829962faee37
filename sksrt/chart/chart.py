"""Runs the kernels for one grammar and one image shape."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from .._parallel import interruptibly
from ..lanes.simd import LANES, many_lanes
from ..structure import Counts, ParseTree, Structure
from .cells import Cells
from .center import SMALLEST_TRUSTED_RULE, Weights, Workspace, score_images
from .descent import PARSE_NODE, descend
from .linear import LinearForm, integral_slopes, linear_scores
from .merging import merged
from .plan import TILE, Plan, make_plan
from .surround import Tally, count_images

_PLANS: WeakKeyDictionary[Structure, dict[Any, Plan]] = WeakKeyDictionary()
_PLANS_KEPT = 4


def _plan_for(structure: Structure, shape: tuple[int, ...], sizes_only: bool) -> Plan:
    plans = _PLANS.get(structure, {})
    if (shape, sizes_only) not in plans:
        recent = dict(list(plans.items())[1 - _PLANS_KEPT :])
        plans = {**recent, (shape, sizes_only): make_plan(structure, shape, sizes_only)}
        _PLANS[structure] = plans  # replaced whole, since other threads may be reading it
    return plans[shape, sizes_only]


@dataclass(frozen=True, eq=False)
class Probabilities:
    """A grammar as the recursion sees it.

    A cell's log probability under an emission is that row of ``slopes`` times its statistics.
    """

    structure: Structure
    root: np.ndarray
    rules: np.ndarray
    stop: np.ndarray
    slopes: np.ndarray


class Chart:
    """A grammar made ready for images of one shape. Threads may share it.

    Parameters
    ----------
    blank : bool
        Whether the images will be wholly unobserved, which can make the chart much smaller.
    careful : bool
        Whether to give every state an exponent of its own. That is slow, and never in doubt.
    """

    def __init__(
        self,
        grammar: Probabilities,
        shape: tuple[int, ...],
        blank: bool = False,
        careful: bool = False,
    ) -> None:
        self.grammar, self.shape, self.blank = grammar, tuple(shape[:2]), blank
        structure, rules = grammar.structure, grammar.rules.ravel()
        exponents = np.empty(0)
        self._rule_places: np.ndarray | slice = slice(None)  # of the grammar's, in the weights
        if careful or np.any((rules > 0) & (rules < SMALLEST_TRUSTED_RULE)):
            structure = structure.one_state_per_block(rules > 0)
            rules, exponents = np.frexp(rules)
        elif merger := merged(structure):
            structure, self._rule_places = merger
            rules = np.bincount(merger.rule_places, rules, structure.n_rules.sum())
        self.plan = _plan_for(structure, self.shape, blank and structure.is_shift_invariant)
        self.lines = structure.lines(shape)
        slopes = grammar.slopes * (1 / np.log(2))
        forbidden = np.empty(0)
        if slopes.min(initial=0) == -np.inf:
            forbidden = 1.0 * np.isneginf(slopes)
            slopes[forbidden > 0] = 0
        only_picks = len(slopes) == slopes.shape[1] and np.all(
            grammar.slopes == np.eye(len(slopes))
        )
        with np.errstate(divide="ignore"):
            self.weights = Weights(
                log_root=np.log(grammar.root),
                rules=rules.copy(),  # a read-only array would have the kernels compiled again
                rule_exponents=exponents.astype(float),
                log2_stop=np.log2(grammar.stop),
                slopes=np.empty(0) if only_picks else slopes.ravel(),
                forbidden=forbidden.ravel(),
                n_statistics=slopes.shape[1],
            )

    def blank_cells(self) -> Cells:
        """Return the cells of one image with no observed pixel."""
        n_cells = (len(lines) - 1 for lines in self.lines)
        return Cells(np.zeros((1, *n_cells, self.weights.n_statistics)))

    def score(self, cells: Cells, work: Workspace | None = None) -> np.ndarray:
        """Return each image's ``log P(u)``, less what no state affects."""
        scores = self._fill(False, work or self._workspace(), cells)
        if (doubtful := np.isnan(scores)).any():
            scores[doubtful] = self._careful.score(cells[doubtful])
        return scores

    def count(self, cells: Cells, image_weights: np.ndarray) -> Counts:
        """Return the expected counts. An image with no parse adds only -inf to the likelihood."""
        tally = self._tally(self.grammar.slopes[:, :0])
        unit = image_weights.max() or 1.0  # keeps the surround in range
        scores = self._fill_both(self._workspace(), tally, cells, image_weights / unit)
        doubtful, counted = np.isnan(scores), ~np.isnan(scores) & (image_weights > 0)
        rules = np.where(self.weights.rules > 0, tally.rules, 0) * self.weights.rules
        counts = Counts(
            tally.root * unit,
            rules[self._rule_places].reshape(self.grammar.rules.shape) * unit,
            tally.stop * unit,
            tally.statistics.reshape(self.grammar.slopes.shape) * unit,
            np.sum(image_weights[counted] * scores[counted]),
        )
        if doubtful.any():
            counts += self._careful.count(cells[doubtful], image_weights[doubtful])
        return counts

    def mean_cells(self, cells: Cells, colours: np.ndarray) -> np.ndarray:
        """Return each cell's posterior mean of the emissions' colours; NaN if there is no parse."""
        n_channels, means = colours.shape[1], []
        work, tally = self._workspace(), self._tally(colours)
        for batch in cells.batches():
            tally.canvas[:] = 0
            scores = self._fill_both(work, tally, batch, np.ones(len(batch)))
            canvas = tally.canvas.reshape(*map(len, self.lines), n_channels, LANES)[:-1, :-1]
            for lines in canvas, canvas.swapaxes(0, 1):  # cumsum is slow but along the last axis
                for before, line in pairwise(lines):
                    line += before
            means.append(np.moveaxis(canvas, 3, 0)[: len(batch)].copy())
            means[-1][np.isneginf(scores)] = np.nan
            if (doubtful := np.isnan(scores)).any():
                means[-1][doubtful] = self._careful.mean_cells(batch[doubtful], colours)
        return np.concatenate(means)

    def best_trees(self, cells: Cells) -> list[ParseTree]:
        """Return each image's likeliest tree."""
        trees, work = [], self._workspace()
        for batch in cells.batches():
            for lane, score in enumerate(self._fill(True, work, batch)):
                if np.isnan(score):
                    trees += self._careful.best_trees(batch[[lane]])
                elif np.isneginf(score):
                    raise ValueError("The grammar cannot produce the image, so it has no parse.")
                else:
                    root = int(work.roots[:, lane].argmax())
                    trees.append(self._descend(work, lane, root, None, score))
        return trees

    def random_trees(self, n_trees: int, rng: np.random.Generator) -> Iterator[ParseTree]:
        """Draw trees that tile the image, in proportion to their probabilities."""
        work = self._workspace()
        (score,) = self._fill(False, work, self.blank_cells())
        if np.isnan(score):
            return self._careful.random_trees(n_trees, rng)
        roots = rng.choice(len(work.roots), n_trees, p=np.exp(work.roots[:, 0] - score))
        dice = rng.integers(2**64, size=1, dtype=np.uint64)
        return (self._descend(work, 0, root, dice, np.nan) for root in roots.tolist())

    @cached_property
    def linear_form(self) -> LinearForm | None:
        """What gives the scores without the recursion, for a grown grammar with a single parse."""
        structure, blocks = self.grammar.structure, self.plan.blocks
        is_rigid = structure.grid is not None and structure.has_one_geometry
        is_single = blocks["n_states"].max() == 1 and np.all(blocks["n_spans"] == 1)
        if not (is_rigid and is_single) or len(self.weights.forbidden):
            return None
        slopes = integral_slopes(self.plan, self.grammar.slopes, len(self.lines[0]))
        return LinearForm(slopes, self.score(self.blank_cells())[0])

    @cached_property
    def _careful(self) -> "Chart":
        return Chart(self.grammar, self.shape, self.blank, careful=True)

    @cached_property
    def workspace_rows(self) -> dict[str, int]:
        """The length that each array of a workspace must have."""
        n_states, n_statistics = int(self.plan.blocks["n_states"].max()), self.weights.n_statistics
        n_cuts = int(np.diff(self.plan.cut_begin).max(initial=1))
        n_pairs = int(self.plan.splits["n_pairs"].max(initial=n_states))
        return {
            "chart": self.plan.chart_size,
            "boxes": TILE * n_statistics,
            "first": n_cuts * n_states,
            "second": n_cuts * n_states,
            "pairs": TILE * (max(n_pairs, n_states) + 1),
            "states": TILE * n_states,
            "tops": TILE,
            "roots": len(self.plan.roots),
            "doubt": 1,
        }

    def _workspace(self) -> Workspace:
        return _workspace_for([self])

    def _tally(self, colours: np.ndarray) -> Tally:
        grammar, rows = self.grammar, self.workspace_rows
        return Tally(
            root=np.zeros(len(grammar.root)),
            rules=np.zeros(len(self.weights.rules)),
            stop=np.zeros(len(grammar.stop)),
            statistics=np.zeros(grammar.slopes.size),
            colours=np.array(colours, float, order="C"),
            **many_lanes(
                canvas=len(self.lines[0]) * len(self.lines[1]) * colours.shape[1],
                surround=rows["chart"],
                pairs=rows["pairs"],
                child=rows["first"] + rows["second"],
            ),
        )

    def _fill(self, maximize: bool, work: Workspace, cells: Cells) -> np.ndarray:
        scores = np.empty(len(cells))
        fill = partial(score_images, maximize, self.plan, self.weights, work, cells.integrals)
        self._run(partial(fill, 0, len(scores), scores), work, len(scores))
        return scores

    def _fill_both(
        self, work: Workspace, tally: Tally, cells: Cells, image_weights: np.ndarray
    ) -> np.ndarray:
        scores = np.empty(len(cells))
        fill = partial(count_images, self.plan, self.weights, work, tally, cells.integrals)
        self._run(partial(fill, image_weights, scores), work, len(scores))
        return scores

    def _run(self, kernel: Callable[[], None], work: Workspace, n_images: int) -> None:
        n_operations = self.plan.n_operations * -(-n_images // LANES)
        interruptibly(kernel, n_operations, abandon=partial(work.abandoned.fill, 1))

    def _descend(
        self, work: Workspace, lane: int, root: int, dice: Any, log_probability: float
    ) -> ParseTree:
        # An empty region comes with a cell, or with a block in a tree of blocks.
        most = 4 * len(self.lines[0]) * len(self.lines[1]) + len(self.plan.blocks)
        nodes = np.empty(most, PARSE_NODE)
        nodes = nodes[: descend(self.plan, self.weights, work.chart, lane, root, dice, nodes)]
        edges = np.hstack([nodes["start"], nodes["stop"]])
        boxes = np.stack([self.lines[k % 2][edges[:, k]] for k in range(4)], -1)
        tree = ParseTree(nodes["state"], nodes["parent"], boxes, log_probability)
        return tree.without_empty_regions()


def score_all(charts: Sequence[Chart], cells: Cells) -> np.ndarray:
    """Return :meth:`Chart.score`, one column a chart."""
    if all(forms := [chart.linear_form for chart in charts]):
        return linear_scores(cast(list[LinearForm], forms), cells)
    work = _workspace_for(charts)
    return np.column_stack([chart.score(cells, work) for chart in charts])


def _workspace_for(charts: Sequence[Chart]) -> Workspace:
    """Return a workspace that one thread can use for each of the charts in turn."""
    needs = [chart.workspace_rows for chart in charts]
    rows = {name: max(need[name] for need in needs) for name in needs[0]}
    return Workspace(**many_lanes(**rows), abandoned=np.zeros((1, LANES)))


class Charts:
    """A grammar's charts for the latest shape of image, and its partition for each shape."""

    def __init__(self, grammar: Probabilities) -> None:
        self._grammar = grammar
        self._latest: dict[bool, Chart] = {}
        self._log_partitions: dict[tuple[int, ...], float] = {}

    def for_shape(self, shape: tuple[int, ...], blank: bool = False) -> Chart:
        """Return the chart for images of this height and width."""
        blank = blank and self._grammar.structure.is_shift_invariant  # or it is no smaller
        chart = self._latest.get(blank)
        if chart is None or chart.shape != tuple(shape[:2]):
            chart = self._latest[blank] = Chart(self._grammar, shape, blank)
        return chart

    def log_partition(self, shape: tuple[int, ...]) -> float:
        """Return the score of an image with no observed pixel."""
        if (key := tuple(shape[:2])) not in self._log_partitions:
            chart = self.for_shape(shape, blank=True)
            self._log_partitions[key] = float(chart.score(chart.blank_cells())[0])
        return self._log_partitions[key]
