"""A grammar whose states have no place: each cell of the image takes any of them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import cast

import numpy as np

from .._images import as_float
from .._parameters import check_option
from .._resampling import scaled_shape
from .._state import saved_as
from ..emissions import KINDS, Alphabet, Survey, normalize
from ..emissions.features.covariance import Placeless
from ..emissions.features.shared import SharedGaussian
from ..emissions.survey import observed_mean
from ..grammar import Grammar
from ..grammar.frames import Frame
from ..grammar.plane import no_counts
from ..learning.em import Fit
from ..learning.sample import Sample
from ..learning.training_set import TrainingSet
from ..structure import Grid, Structure
from ..structure.blocks import BLOCK, COLUMNS, EXTENT, NO_TERMINAL, PATCH, ROWS, SPLIT
from ..structure.runs import starts
from .base import Candidate, Size, Strategy, even_grid
from .clustering import REGION, cluster_regions
from .copies import Retakes
from .grower import Grower
from .rehearsal import ClosedFormRehearsal, GrownRehearsal, Rehearsal

# Learned terminals see the images at a side within these, and a small image at twice its own.
_LEAST_SIDE, _AMPLE_SIDE, _MOST_SIDE = 28, 56, 96
_CELLS = 4  # along a side, for terminals that describe a whole cell
_BELIEFS = {"learned": 0.7, "surface": 0.9, "grain": 0.9, "tones": 0.2}
_BELIEFS_ON_PLAIN_GROUND = {"learned": 0.1, "tones": 0.0}
_DEFAULT_STATES = 6
_MOST_CELLS = 2000  # that states are found in
_VALUES_AT_ONCE = 2**25
_PRIOR_CELLS = 0.1
_MOST_RETAKES = 180  # of all classes together


@saved_as("Texture")
class Texture(Strategy):
    """States with no place, for surfaces, tissues and terrain. Only how often each occurs matters.

    Learned terminals see the images at two or three scales. ``n_states`` is the number of states,
    6 by default.

    Parameters
    ----------
    retakes : bool or "auto", default="auto"
        Whether to learn from mirrored copies too, a little softer and noisier. A classifier does,
        unless the images have a plain ground or held-out ones do clearly better without, as where
        a slant or the sharpness tells the classes apart. A density does not.
    """

    def __init__(self, retakes: bool | str = "auto") -> None:
        self.retakes = retakes

    @property
    def pose_price(self) -> float:
        """The share of the loss to save by doing without retakes."""
        return 0.3

    def poses(self, training: TrainingSet) -> list["Strategy"]:
        """Return this strategy with retakes and then without, as far as both are worth a trial."""
        if self.retakes != "auto":
            return [self]
        if training.survey.has_plain_ground or not training.survey.has_room_for_shapes:
            return [Texture(False)]
        return [Texture(True)] if training.typical_size == 1 else [Texture(True), Texture(False)]

    def candidates(self, survey: Survey) -> list[Candidate]:
        """Return terminals without and with the images' colour and brightness."""
        if not survey.has_room_for_shapes:
            return [Candidate(self, KINDS["tones"])]
        beliefs = _BELIEFS_ON_PLAIN_GROUND if survey.has_plain_ground else _BELIEFS
        if survey.has_plain_ground and survey.n_channels > 1:
            beliefs = beliefs | {"surface": 0.0}
        return [Candidate(self, KINDS[name], belief) for name, belief in beliefs.items()]

    def prepare(self, training: TrainingSet, kind: type[Alphabet], size: Size) -> Grower:
        """Fit the terminals."""
        return self.rehearse(training, kind, size).grower(n_jobs=1)

    def rehearse(self, training: TrainingSet, kind: type[Alphabet], size: Size) -> Rehearsal:
        """Return the means to score held-out images, and then to grow."""
        shape, frame = training.survey.shape, None
        cell_size = kind.cell_size(shape)
        if kind.shares_covariance:
            least = np.clip(2 * np.sqrt(np.prod(shape)), _LEAST_SIDE, _AMPLE_SIDE)
            frame = training.once(Texture, lambda: Frame(scaled_shape(shape, least, _MOST_SIDE)))
            cell_size = np.sqrt(np.prod(frame.shape)) / _CELLS
        survey = training.survey_through(frame)
        grid = even_grid(survey.shape, cell_size)
        alphabet = training.once((Texture, kind), partial(kind.fitted_to, survey, grid))
        retakes = self._retakes(training, survey)
        finish = partial(_grower, retakes, survey, frame, grid, size.n_states or _DEFAULT_STATES)
        if frame is None:
            return GrownRehearsal(finish(alphabet), training)
        return ClosedFormRehearsal(
            training,
            alphabet=cast(SharedGaussian, alphabet),
            frame=frame,
            grid=grid,
            copies=retakes,
            covariance_of=Placeless,
            finish=finish,
        )

    def _retakes(self, training: TrainingSet, survey: Survey) -> Retakes:
        """Return the retakes for images that look as surveyed in their frame."""
        if not isinstance(self.retakes, bool | np.bool_):
            check_option("retakes", self.retakes, ["auto"], "a bool")
        if self.retakes in ("auto", False):
            return Retakes()
        zoom = max(float(np.sqrt(np.prod(survey.shape) / np.prod(training.survey.shape))), 1)
        roughness = zoom * observed_mean(np.abs(np.diff(survey.probe, axis=1)))
        return Retakes(max(_MOST_RETAKES // len(training.samples), 3), roughness, zoom)


def _grower(
    retakes: Retakes,
    survey: Survey,
    frame: Frame | None,
    grid: Grid,
    n_states: int,
    alphabet: Alphabet,
) -> "TextureGrower":
    overall = alphabet.overall(survey.probe, grid)
    return TextureGrower(
        Texture(retakes.most > 0), alphabet, frame, grid, overall, n_states, retakes
    )


@saved_as("texture grower")
@dataclass(frozen=True)
class TextureGrower(Grower):
    """Grows textures. ``overall`` is the emission of all training pixels together."""

    is_calibrated = False

    init: Texture
    alphabet: Alphabet
    frame: Frame | None
    grid: Grid
    overall: np.ndarray
    n_states: int
    retakes: Retakes

    @cached_property
    def _n_cells(self) -> int:
        return (len(self.grid[0]) - 1) * (len(self.grid[1]) - 1)

    def grow(self, sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> Fit:
        """Take the clusters of the cells as states. The retakes' counts become the prior."""
        alphabet = self.alphabet
        images = as_float(sample.some(-(-_MOST_CELLS // self._n_cells), rng).images)
        images = self.frame.likeliest(images) if self.frame else images
        n_own = len(images) * self._n_cells
        copied, at_once = (
            self.retakes.sources(len(images)),
            max(_VALUES_AT_ONCE // images[0].size, 1),
        )
        copies = (
            alphabet.nearest(self.retakes.make(images[copied[k : k + at_once]], rng))
            for k in range(0, len(copied), at_once)
        )
        own = (images[k : k + at_once] for k in range(0, len(images), at_once))
        cells = np.concatenate(
            [alphabet.cell_statistics(each, self.grid) for each in chain(own, copies)]
        )
        cells = cells.reshape(-1, len(self.overall))
        points = alphabet.embed(alphabet.estimate(cells + 1e-9 * self.overall))
        whole = np.array([(0, points.shape[1], self.n_states, 0)], REGION)
        (states,) = cluster_regions(points, whole, rng, n_jobs=1)
        members = 1.0 * (states == np.arange(states.max() + 1)[:, None])
        structure = _placeless_structure(self.grid, len(members))
        # The empty block's emission, which is never used, follows the states'.
        smoothing = np.tile(_PRIOR_CELLS * self.overall, (len(members) + 1, 1))
        emissions = alphabet.estimate(np.vstack([members @ cells, 0 * self.overall]) + smoothing)
        rules = np.concatenate([normalize(members.sum(1)), np.ones(len(structure.splits) - 1)])
        n_states = structure.blocks["n_states"]
        root, stop = np.repeat(structure.blocks["is_root"], n_states), structure.emission_of >= 0
        grammar = Grammar(
            structure, alphabet, 1.0 * root, rules, 1.0 * stop, emissions, frame=self.frame
        )
        # A class of little weight has light copies too.
        of_copies, uses = members[:, n_own:] * min(sample.weights.mean(), 1), np.ones_like(rules)
        uses[: len(members)] += of_copies.sum(1)
        smoothing[:-1] += of_copies @ cells[n_own:]
        return Fit(grammar, replace(no_counts(grammar), rules=uses, terminals=smoothing))


def _placeless_structure(grid: Grid, n_states: int) -> Structure:
    """Return blocks that may lie anywhere, by which a cell takes a state and cells fill the grid.

    A cell splits into one of the states and nothing, so the same rules serve every cell. Larger
    blocks are halves of the image, halves of those, and so on.
    """
    lengths, blocks, splits = (len(grid[0]) - 1, len(grid[1]) - 1), [], []
    extents: list[tuple[int, ...]] = []

    def add_block(size: tuple[int, int], n: int = 1, terminal: int = NO_TERMINAL) -> int:
        extents.extend(
            (0, length, 0, length, side, side, -1)
            for side, length in zip(size, lengths, strict=True)
        )
        blocks.append(
            (n, (len(extents) - 2, len(extents) - 1), terminal, size == lengths and not terminal)
        )
        return len(blocks) - 1

    def add_split(size: tuple[int, int], axis: int, first: int, second: int) -> int:
        splits.append((add_block(size), axis, first, second, 1, 0, 0))
        return len(blocks) - 1

    states, nothing = add_block((1, 1), n_states, PATCH), add_block((1, 0), 1, PATCH)
    by_size = {(1, 1): add_split((1, 1), COLUMNS, states, nothing)}

    def block_of(height: int, width: int) -> int:
        if (height, width) not in by_size:
            if height > 1:
                axis, halves = ROWS, [block_of(h, width) for h in (height // 2, -(-height // 2))]
            else:
                axis, halves = COLUMNS, [block_of(1, w) for w in (width // 2, -(-width // 2))]
            by_size[height, width] = add_split((height, width), axis, *halves)
        return by_size[height, width]

    block_of(*lengths)
    table = np.array(splits, SPLIT)
    table["offset"] = starts(np.array([n_states] + [1] * (len(splits) - 1)))[:-1]
    emission_of = np.concatenate([np.arange(n_states + 1), np.full(len(splits), -1)])
    return Structure(
        np.array(extents, EXTENT), np.array(blocks, BLOCK), table, emission_of, grid=grid
    )
