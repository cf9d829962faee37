"""The spatial random tree grammar."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._images import as_batch, as_float, as_image, as_weights
from .._parallel import chunk_slices, parallel_map
from .._state import stamped, unstamped
from .alphabets import Alphabet, Categorical, normalize
from .chart import Chart
from .counts import Counts
from .parse_tree import ParseTree
from .productions import CUT_SIGNS, Sizes, Window, compile_productions, read_production
from .simd import LANES
from .storage import field_values, from_plain, to_plain
from .structure import Structure

_CHUNK_BYTES = 2**24
_CHUNK_IMAGES = 256


@dataclass(frozen=True, eq=False, repr=False)
class Grammar:
    """A probability model of images that cuts a rectangle in two, again and again.

    Build one with :meth:`from_probabilities` or :meth:`from_rules`, or take one from a fitted
    estimator. A grammar never changes; fitting returns a new one.

    Images are arrays of shape (n_images, height, width), with channels last if there are
    several. A NaN pixel is unobserved, and is summed out.

    Attributes
    ----------
    structure : Structure
        The states' windows and size preferences, and which rules exist.
    alphabet : Alphabet
        The family of the terminal distributions.
    root : ndarray of shape (n_states,)
        The probability of starting in each state.
    rules : ndarray
        The binary rules' probabilities: (n_states, 2, n_states, n_states) for the paper's dense
        grammar, and otherwise flat, in the order of ``structure.rule_table()``.
    stop : ndarray of shape (n_states,)
        The probability that a state emits rather than splits.
    emissions : ndarray of shape (n_emissions, n_statistics)
        The terminal distributions. For symbols, each row holds their probabilities.
    state_names : tuple of str or None
        The names of a hand-written grammar's states.
    fixed : tuple of str
        The productions that EM leaves as they are.

    Examples
    --------
    >>> import numpy as np
    >>> from sksrt import Grammar
    >>> flag = Grammar.from_rules(
    ...     {"Flag -> Light / Dark": 1, "Light -> 1": 0.9, "Light -> 0": 0.1, "Dark -> 0": 1},
    ...     patches=["Light", "Dark"],
    ... )
    >>> print(flag.parse([[1, 1], [1, 0], [0, 0]]))
    Flag [0:3, 0:2]
      Light [0:2, 0:2]
      Dark [2:3, 0:2]
    >>> np.exp(flag.log_likelihood([[[1, 1], [0, 0]]])).round(2)
    array([0.81])
    """

    structure: Structure
    alphabet: Alphabet
    root: np.ndarray
    rules: np.ndarray
    stop: np.ndarray
    emissions: np.ndarray
    state_names: tuple[str, ...] | None = None
    fixed: tuple[str, ...] = ()
    _cache: dict[Any, Any] = field(default_factory=dict, init=False)

    @classmethod
    def from_probabilities(
        cls,
        root: ArrayLike,
        rules: ArrayLike,
        terminals: ArrayLike,
        *,
        fixed: Collection[str] = (),
    ) -> "Grammar":
        """Build the paper's dense grammar.

        Parameters
        ----------
        root : array-like of shape (n_states,)
            The probability of starting in each state.
        rules : array-like of shape (n_states, 2, n_states, n_states)
            ``rules[j, 0, k, l]`` puts k above l, and ``rules[j, 1, k, l]`` puts k left of l.
        terminals : array-like of shape (n_states, n_symbols)
            The probability that a state becomes one pixel of each value, from 0 up. A state's
            rules and terminals together sum to 1.
        fixed : collection of str, default=()
            Productions that EM must not change, with states named by number: ``"0 -> 1 / 2"``.

        Returns
        -------
        Grammar
        """
        root, rules, terminals = (np.array(a, float, order="C") for a in (root, rules, terminals))
        n = root.size
        if (root.ndim, terminals.ndim) != (1, 2) or (len(terminals), *rules.shape) != (
            n,
            n,
            2,
            n,
            n,
        ):
            raise ValueError(
                "For J states and V symbols, root, rules and terminals need the shapes (J,), "
                f"(J, 2, J, J) and (J, V); got {root.shape}, {rules.shape} and {terminals.shape}."
            )
        _check_probabilities(terminals)
        alphabet = Categorical.of_symbols(np.arange(terminals.shape[1]))
        arrays = root, rules, terminals.sum(1), normalize(terminals)
        return cls(Structure.dense(n), alphabet, *arrays)._checked(fixed)

    @classmethod
    def from_rules(
        cls,
        productions: Mapping[str, float],
        *,
        root: str | Mapping[str, float] | None = None,
        patches: Collection[str] = (),
        sizes: Mapping[str, tuple[Sizes, Sizes]] | None = None,
        windows: Mapping[str, Window] | None = None,
        fixed: Collection[str] = (),
    ) -> "Grammar":
        """Build a grammar from named productions.

        Parameters
        ----------
        productions : dict of str to float
            The probability of each production; a state's sum to 1. ``"A -> B / C"`` puts B above
            C, ``"A -> B | C"`` puts B left of C, and ``"A -> 1"`` makes a pixel of value 1.
        root : str or dict of str to float, optional
            The starting state, or the probabilities of several. By default, the first state.
        patches : collection of str, default=()
            States that fill a rectangle of any size with independent pixels, each drawn from the
            state's terminal productions.
        sizes : dict of str to (heights, widths), optional
            Size preferences. Each of the pair maps the allowed sizes to weights that multiply a
            tree's probability, or is None to allow all.
        windows : dict of str to (top, left, bottom, right), optional
            Where a state's edges may lie. Each is an inclusive (lowest, highest) pair of
            positions as in a slice, or None for anywhere.
        fixed : collection of str, default=()
            Productions that EM must not change.

        Returns
        -------
        Grammar
        """
        _check_probabilities(np.array(list(productions.values()), float))
        parts = compile_productions(productions, root, patches, sizes or {}, windows or {})
        return cls(**parts)._checked(fixed)

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.root)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters: the probabilities above zero, less the sums to 1."""
        n_choices = sum(map(np.count_nonzero, (self.root, self.rules, self.stop)))
        emissions = self.emissions[self.structure.emission_of[self.stop > 0]]
        n_free = n_choices - 1 - self.n_states + self.alphabet.n_free_parameters(emissions)
        return max(int(n_free) - len(self.fixed), 0)

    @property
    def terminals(self) -> np.ndarray:
        """``P(state -> symbol)``, as :meth:`from_probabilities` takes it."""
        return self.stop[:, None] * self.emissions[self.structure.emission_of]

    def productions(self) -> dict[str, float]:
        """List the productions that have a probability, as :meth:`from_rules` takes them.

        Returns
        -------
        dict of str to float
            Terminal productions are included if the terminals are single symbols.
        """
        names, rules = self._names(), self.rules.ravel()
        listed = {
            f"{names[j]} -> {names[k]} {CUT_SIGNS[axis]} {names[m]}": float(probability)
            for (j, axis, k, m), probability in zip(self.structure.rule_table(), rules, strict=True)
            if probability > 0
        }
        symbols, terminals = getattr(self.alphabet, "values", ()), self.terminals
        if len(symbols) == terminals.shape[1]:
            for j, u in np.argwhere(terminals > 0):
                listed[f"{names[j]} -> {symbols[u]:g}"] = float(terminals[j, u])
        return listed

    def log_likelihood(
        self, images: ArrayLike, normalize: bool = True, *, n_jobs: int | None = None
    ) -> np.ndarray:
        """Return the log probability of each image, summed over its parses.

        Parameters
        ----------
        images : array-like of shape (n_images, height, width[, channels])
            The images.
        normalize : bool, default=True
            Whether to divide by the probability of all images of this shape, which gives a
            distribution over them. False gives the paper's ``log P(u)``.
        n_jobs : int, optional
            The number of joblib workers.

        Returns
        -------
        ndarray of shape (n_images,)
            -inf for an image that the grammar cannot produce.
        """
        return log_likelihoods([self], as_batch(images), normalize, n_jobs)[:, 0]

    def log_partition(self, shape: tuple[int, ...]) -> float:
        """Return the log of the summed ``P(u)`` of all images of one shape.

        Parameters
        ----------
        shape : tuple of int
            Height and width.

        Returns
        -------
        float
        """
        key = "partition", *shape[:2]
        if key not in self._cache:
            chart = self.chart(shape, blank=True)
            self._cache[key] = float(chart.score(chart.blank_statistics())[0])
        return self._cache[key]

    def expected_counts(
        self,
        images: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        n_jobs: int | None = None,
    ) -> Counts:
        """Return how often each parameter is expected to be used, given the images.

        Parameters
        ----------
        images : array-like of shape (n_images, height, width[, channels])
            The images, all of which the grammar must be able to produce.
        sample_weight : array-like of shape (n_images,), optional
            How many times each image counts.
        n_jobs : int, optional
            The number of joblib workers.

        Returns
        -------
        Counts
            Sums over the images.
        """
        batch = as_batch(images)
        weights = as_weights(sample_weight, len(batch))
        return total_counts(self, self.chunks(batch, weights), batch.shape[1:], n_jobs)

    def parse(self, image: ArrayLike, normalize: bool = True) -> ParseTree:
        """Return the likeliest tree of one image.

        Parameters
        ----------
        image : array-like of shape (height, width[, channels])
            An image that the grammar can produce.
        normalize : bool, default=True
            How the tree's log probability is given; see :meth:`log_likelihood`.

        Returns
        -------
        ParseTree
        """
        return parse_all(self, as_image(image)[None], normalize)[0]

    def impute(self, images: ArrayLike, *, n_jobs: int | None = None) -> np.ndarray:
        """Replace each NaN pixel with its posterior mean.

        Parameters
        ----------
        images : array-like of shape (n_images, height, width[, channels])
            The images.
        n_jobs : int, optional
            The number of joblib workers.

        Returns
        -------
        ndarray
            Floats, shaped like ``images``.
        """
        filled = self._map(_impute_chunk, as_batch(images), n_jobs)
        return np.concatenate(list(filled)).reshape(np.shape(images))

    def sample(
        self,
        shape: tuple[int, int],
        n_samples: int = 1,
        random_state: Any = None,
        *,
        mean: bool = False,
    ) -> np.ndarray:
        """Draw images exactly from the normalised distribution over one shape.

        Parameters
        ----------
        shape : (int, int)
            Height and width.
        n_samples : int, default=1
            The number of images.
        random_state : int or numpy.random.Generator, optional
            The seed.
        mean : bool, default=False
            Whether to draw only the trees, and give each pixel its mean under its state.

        Returns
        -------
        ndarray of shape (n_samples, height, width[, channels])
        """
        if len(shape) != 2 or min(*shape, n_samples) < 1:
            raise ValueError(f"Cannot draw {n_samples} images of height and width {shape}.")
        self.require_shape(shape)
        rng = np.random.default_rng(random_state)
        images = []
        for tree in self.chart(shape, blank=True).random_trees(n_samples, rng):
            emissions = self.emissions[self.structure.emission_of[ParseTree(*tree).labels.ravel()]]
            pixels = self.alphabet.mean(emissions) if mean else self.alphabet.sample(emissions, rng)
            images.append(pixels.reshape(*shape, -1))
        return np.stack(images)[..., 0] if self.alphabet.n_channels == 1 else np.stack(images)

    # What follows serves the rest of the package.

    def chart(self, shape: tuple[int, ...], blank: bool = False) -> Chart:
        """Return the kernels' view of the grammar. :meta private:."""
        chart = self._cache.get(("chart", blank))
        if chart is None or chart.shape != tuple(shape[:2]):
            # The chart holds a twin, as a cycle would keep each EM step's arrays alive.
            chart = self._cache["chart", blank] = Chart(replace(self), shape, blank)
        return chart

    def cell_statistics(self, pixels: np.ndarray) -> np.ndarray:
        """Return float images' statistics, summed over the grid's cells. :meta private:."""
        if pixels.shape[-1] != self.alphabet.n_channels:
            raise ValueError(
                f"The images have {pixels.shape[-1]} channels, but the grammar's terminals have "
                f"{self.alphabet.n_channels}."
            )
        return self.alphabet.cell_statistics(pixels, self.structure.lines(pixels.shape[1:]))

    def chunks(self, images: np.ndarray, *aligned: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        """Cut a batch, and arrays aligned with it, into pieces of work. :meta private:."""
        image_bytes = 8 * images.shape[1] * images.shape[2] * self.emissions.shape[1]
        slices = chunk_slices(len(images), min(_CHUNK_IMAGES, _CHUNK_BYTES // image_bytes), LANES)
        return [tuple(array[rows] for array in (images, *aligned)) for rows in slices]

    def require_shape(self, shape: tuple[int, ...]) -> float:
        """Return the log partition, or raise if no image has this shape. :meta private:."""
        if np.isneginf(log_partition := self.log_partition(shape)):
            raise ValueError(f"The grammar cannot produce any image of shape {tuple(shape[:2])}.")
        return log_partition

    def fixed_masks(self) -> tuple[np.ndarray, np.ndarray]:
        """Mark the fixed entries of the flat ``rules`` and of ``emissions``. :meta private:."""
        rules, emissions = np.zeros(self.rules.size, bool), np.zeros(self.emissions.shape, bool)
        if not self.fixed:
            return rules, emissions
        names, table = np.array(self._names()), self.structure.rule_table()
        for text in self.fixed:
            parent, *rest = read_production(text)
            if len(rest) == 1:
                marks = np.outer(names == parent, getattr(self.alphabet, "values", ()) == rest[0])
                emissions |= marks
            else:
                states = (names[table[:, [0, 2, 3]]] == [parent, *rest[1:]]).all(1)
                marks = states & (table[:, 1] == rest[0])
                rules |= marks
            if not marks.any():
                raise ValueError(f"The fixed production {text!r} is not in the grammar.")
        return rules, emissions

    def _map(
        self, work: Callable[..., Any], images: np.ndarray, n_jobs: int | None
    ) -> Iterator[Any]:
        self.chart(images.shape[1:])  # built, or refused, once rather than in every thread
        return parallel_map(work, [(self, *chunk) for chunk in self.chunks(images)], n_jobs)

    def _names(self) -> Sequence[str]:
        return self.state_names or [str(state) for state in range(self.n_states)]

    def _checked(self, fixed: Collection[str]) -> "Grammar":
        _check_probabilities(self.root)
        _check_probabilities(self.rules)
        parents = self.structure.rule_parents
        totals = np.bincount(parents, self.rules.ravel(), self.n_states) + self.stop
        labels = [f"productions of state {name}" for name in self._names()] + ["root probabilities"]
        for label, total in zip(labels, [*totals, self.root.sum()], strict=True):
            if abs(total - 1) > 1e-5:
                raise ValueError(f"The {label} sum to {total:g}, not to 1.")
        grammar = replace(self, fixed=tuple(fixed))
        grammar.fixed_masks()
        return grammar

    def __repr__(self) -> str:
        terminals = type(self.alphabet).__name__
        return f"<Grammar: {self.n_states} states, {self.rules.size} rules, {terminals} terminals>"

    def __getstate__(self) -> dict[str, Any]:
        return stamped(to_plain(field_values(self)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(from_plain(unstamped(state)), _cache={})


def _check_probabilities(values: np.ndarray) -> None:
    if not np.all((values >= 0) & np.isfinite(values)):
        raise ValueError("Probabilities must be finite and not negative.")


def log_likelihoods(
    grammars: Sequence[Grammar],
    images: np.ndarray,
    normalize: bool,
    n_jobs: int | None,
    progress: str | None = None,
) -> np.ndarray:
    """Score images, one column a grammar. The grammars share their alphabet and grid."""
    shape = images.shape[1:]
    for grammar in grammars:
        grammar.chart(shape)
    offsets = np.array([grammar.require_shape(shape) if normalize else 0 for grammar in grammars])
    tasks = [(grammars, *chunk) for chunk in grammars[0].chunks(images)]
    return np.concatenate(list(parallel_map(_score_chunk, tasks, n_jobs, progress))) - offsets


def _score_chunk(grammars: Sequence[Grammar], images: np.ndarray) -> np.ndarray:
    pixels = as_float(images)
    statistics = grammars[0].cell_statistics(pixels)
    scores = [grammar.chart(pixels.shape[1:]).score(statistics) for grammar in grammars]
    return np.stack(scores, -1) + grammars[0].alphabet.log_base(pixels)[:, None]


def total_counts(
    grammar: Grammar, chunks: Sequence[tuple[Any, ...]], shape: tuple[int, ...], n_jobs: int | None
) -> Counts:
    """Sum the expected counts of (images, weights) chunks, in order."""
    grammar.chart(shape)
    counts = reduce(add, parallel_map(_count_chunk, [(grammar, *c) for c in chunks], n_jobs))
    if np.isneginf(counts.log_likelihood):
        raise ValueError(
            "The grammar cannot produce some of the images. Its log_likelihood is -inf for those."
        )
    return counts


def _count_chunk(grammar: Grammar, images: np.ndarray, weights: np.ndarray) -> Counts:
    pixels = as_float(images)
    counts = grammar.chart(pixels.shape[1:]).count(grammar.cell_statistics(pixels), weights)
    base = weights @ grammar.alphabet.log_base(pixels)
    return replace(counts, log_likelihood=float(counts.log_likelihood + base))


def parse_all(
    grammar: Grammar, images: np.ndarray, normalize: bool = True, n_jobs: int | None = None
) -> list[ParseTree]:
    """Return the likeliest tree of each image."""
    trees = [tree for chunk in grammar._map(_parse_chunk, images, n_jobs) for tree in chunk]
    offset = grammar.log_partition(images.shape[1:]) if normalize else 0
    return [replace(tree, log_probability=tree.log_probability - offset) for tree in trees]


def _parse_chunk(grammar: Grammar, images: np.ndarray) -> list[ParseTree]:
    pixels = as_float(images)
    trees = grammar.chart(pixels.shape[1:]).best_trees(grammar.cell_statistics(pixels))
    if any(np.isneginf(tree.log_probability) for tree in trees):
        raise ValueError("The grammar cannot produce the image, so it has no parse.")
    return [
        ParseTree(*tree[:3], float(tree.log_probability + base), grammar.state_names)
        for tree, base in zip(trees, grammar.alphabet.log_base(pixels), strict=True)
    ]


def _impute_chunk(grammar: Grammar, images: np.ndarray) -> np.ndarray:
    pixels = as_float(images)
    chart = grammar.chart(pixels.shape[1:])
    means = chart.mean_cells(grammar.cell_statistics(pixels))
    if np.isnan(means).any():
        raise ValueError("The grammar cannot produce the observed pixels of some of the images.")
    for axis, lines in enumerate(chart.lines, 1):
        means = np.repeat(means, np.diff(lines), axis)
    return np.where(np.isnan(pixels), means, pixels)
