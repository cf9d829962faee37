"""The spatial random tree grammar."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from .. import _migration
from .._images import Images, as_batch, as_image, as_images, as_weights, check_draw, shape_of
from .._resampling import resize
from .._state import field_values, saved_as, stamped, unstamped
from ..emissions import normalize
from ..emissions.categorical import Categorical
from ..structure import Counts, ParseTree, Structure
from .inference import (
    chunks_for,
    finite_log_partition,
    impute_all,
    log_likelihoods,
    log_partition,
    parse_all,
    total_counts,
)
from .plane import Plane, own_shape
from .productions import (
    Sizes,
    Window,
    compile_productions,
    fixed_masks,
    names_of,
    write_productions,
)


@saved_as("Grammar")
class Grammar(Plane):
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
    intake : Intake or None
        For a classifier's grammar, how a user's images are cleaned and brought to one shape.
    frame : Frame or None
        Where in an image the tree lies, if it is not over the image's own pixels.
    others : tuple of Grammar
        The other planes of a blend. The attributes above, and parses, are those of the first.
    weight : float
        What this plane's log likelihood is multiplied by in a blend.
    handicap : float
        What is taken off the log likelihood of a class that had more images than its rivals.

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
    def n_parameters(self) -> int:
        """The number of free parameters: the probabilities above zero, less the sums to 1."""
        n_choices = sum(map(np.count_nonzero, (self.root, self.rules, self.stop)))
        emissions = self.emissions[np.unique(self.structure.emission_of[self.stop > 0])]
        n_free = n_choices - 1 - self.n_states + self.alphabet.n_free_parameters(emissions)
        in_others = sum(cast(Grammar, plane).n_parameters for plane in self.others)
        return max(int(n_free) - len(self.fixed), 0) + in_others

    def productions(self) -> dict[str, float]:
        """List the productions that have a probability, as :meth:`from_rules` takes them.

        Returns
        -------
        dict of str to float
            Terminal productions are included if the terminals are single symbols.
        """
        return write_productions(self)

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
        return log_likelihoods([self], self._read(images), normalize, n_jobs)[:, 0]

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
        return log_partition(self, shape)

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
        batch = as_batch(images, self._n_channels)
        weights = as_weights(sample_weight, len(batch))
        return total_counts(self, chunks_for(self, batch, weights), batch.shape[1:], n_jobs)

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
        return parse_all(self, as_image(image, self._n_channels)[None], normalize)[0]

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
        return impute_all(self, as_batch(images, self._n_channels), n_jobs).reshape(
            shape_of(images)
        )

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
        check_draw(n_samples, (*shape, self.alphabet.n_channels))
        finite_log_partition(self, shape)
        rng = np.random.default_rng(random_state)
        alphabet, size = self.alphabet, own_shape(self, self, shape)
        trees = self.charts.for_shape(size, blank=True).random_trees(n_samples, rng)
        for index, tree in enumerate(trees):
            rows = self.structure.emission_of[tree.labels]
            if mean:
                image = alphabet.draw(self.emissions, rows, self.structure.lines(size))
            else:
                image = alphabet.sample_image(self.emissions, rows, rng)
            (image,) = resize(image[None], shape)
            if index == 0:
                drawn = np.empty((n_samples, *image.shape), image.dtype)
            drawn[index] = image
        return drawn[..., 0] if alphabet.n_channels == 1 else drawn

    @property
    def _n_channels(self) -> int:
        return (self.intake or self.alphabet).n_channels

    def _read(self, images: Any) -> Images:
        return (as_images if self.intake else as_batch)(images, self._n_channels)

    def _checked(self, fixed: Collection[str]) -> "Grammar":
        _check_probabilities(self.root)
        _check_probabilities(self.rules)
        parents = self.structure.rule_parents
        totals = np.bincount(parents, self.rules.ravel(), self.n_states) + self.stop
        labels = [f"productions of state {name}" for name in names_of(self)] + [
            "root probabilities"
        ]
        for label, total in zip(labels, [*totals, self.root.sum()], strict=True):
            if abs(total - 1) > 1e-5:
                raise ValueError(f"The {label} sum to {total:g}, not to 1.")
        grammar = replace(self, fixed=tuple(fixed))
        fixed_masks(grammar)
        return grammar

    def __repr__(self) -> str:
        terminals = " and ".join(type(plane.alphabet).__name__ for plane in self.planes)
        return f"<Grammar: {self.n_states} states, {self.rules.size} rules, {terminals} terminals>"

    def __getstate__(self) -> dict[str, Any]:
        return stamped(field_values(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(unstamped(state, _migration.grammar))


def _check_probabilities(values: np.ndarray) -> None:
    if not np.all((values >= 0) & np.isfinite(values)):
        raise ValueError("Probabilities must be finite and not negative.")
