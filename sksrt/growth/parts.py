"""A grammar whose prototypes are parts, which combine into images that were never seen."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, cast

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_scalar

from .._images import as_float
from .._parallel import chunk_slices, parallel_map
from .._parameters import check_option
from .._state import saved_as
from ..emissions import KINDS, Alphabet, Survey, normalize
from ..emissions.features.covariance import ByPlace
from ..emissions.features.shared import SharedGaussian
from ..grammar.frames import Frame
from ..grammar.turning_frame import STEP, TurningFrame
from ..learning.em import Fit
from ..learning.sample import Rows, Sample
from ..learning.training_set import TrainingSet
from ..structure import Grid
from .base import Candidate, Size, Strategy, even_grid, pixel_terminals
from .copies import Warped
from .distortion import Warp
from .grower import Grower
from .poses import figure_frame, nominate
from .prototypes import cluster_into_grammar
from .rehearsal import ClosedFormRehearsal, GrownRehearsal, Rehearsal

_GROWTH_VALUES = 2**25  # bounds the memory of the images and statistics that growth holds
_PIECE = 64  # images that are distorted and described at a time
_REHEARSAL_EFFORT, _MOST_REHEARSAL_EXAMPLES = 0.3, 300
_MILD, _STRONG = 0.35, 0.8
_STRONGEST = 4
_SCRAPS = 1  # on a copy of a figure that lies among clutter
# With many classes the shared covariance is well known, and each class needs less of its own.
_FEW_CLASSES, _THRIFT, _LEAST_EFFORT = 14, 1.1, 0.2
_LARGEST_BOX = 32  # the side, in pixels, that a figure's box is resampled to


@saved_as("Parts")
class Parts(Strategy):
    """Prototypes for every region of a fixed tree of cuts, found in the images and their copies.

    ``n_states`` is the most prototypes of any one region.

    Parameters
    ----------
    distortion : float or "auto", default="auto"
        How strongly copies are shifted, scaled, turned, slanted and bent, from 0 to 4. 1 suits a
        few examples of handwriting, and 0 makes no copies.
    position : {"auto", "fixed", "anywhere"}, default="auto"
        Whether the tree covers the whole image, or a hidden box around a figure that may have any
        place and size on a plain ground.
    rotation : float or "auto", default="auto"
        The largest turn of the figures, from 0 to 180 degrees.

    Notes
    -----
    A classifier resolves each "auto" by held-out images. A density takes a fixed, upright figure.

    Examples
    --------
    >>> from sksrt import SRTClassifier
    >>> from sksrt.growth import Parts
    >>> SRTClassifier(init=Parts()).set_params(init__distortion=0)
    SRTClassifier(init=Parts(distortion=0))
    """

    def __init__(
        self,
        distortion: float | str = "auto",
        position: str = "auto",
        rotation: float | str = "auto",
    ) -> None:
        self.distortion = distortion
        self.position = position
        self.rotation = rotation

    @property
    def finds_figures(self) -> bool:
        """Whether the grammar sums over a figure's box or angle."""
        return self.position == "anywhere" or self.rotation not in ("auto", 0)

    @property
    def pose_price(self) -> float:
        """The share of the loss to save. A turn taken by chance does more harm than a box."""
        return 0.3 if self.rotation else 0.05

    def poses(self, training: TrainingSet) -> list["Strategy"]:
        """Return this strategy upright and in place, and then in any poses worth a rehearsal."""
        self._check_parameters()
        boxings = [False, True] if self.position == "auto" else [self.position == "anywhere"]
        turn = None if self.rotation == "auto" else float(self.rotation)
        return [
            Parts(self.distortion, "anywhere" if pose.is_boxed else "fixed", pose.turn)
            for pose in nominate(training, boxings, turn)
        ]

    def candidates(self, survey: Survey) -> list[Candidate]:
        """Return each kind of terminal with the distortions that suit it."""

        def candidate(kind: type[Alphabet], distortion: float | str, belief: float) -> Candidate:
            given = self.distortion if self.distortion != "auto" else distortion
            return Candidate(clone(self).set_params(distortion=given), kind, belief)

        if not survey.has_room_for_shapes:
            return [candidate(pixel_terminals(survey), 0.0, 1), candidate(KINDS["tones"], 0.0, 0)]
        return [
            candidate(KINDS["learned"], _STRONG, belief=1),
            candidate(KINDS["learned"], _MILD, belief=1),
            candidate(KINDS["reflectance"], _MILD, belief=0.2 if survey.has_plain_ground else 1),
            candidate(KINDS["contrast"], "auto", belief=1),
            candidate(KINDS["tones"], 0.0, belief=0 if survey.has_plain_ground else 0.3),
        ]

    def prepare(self, training: TrainingSet, kind: type[Alphabet], size: Size) -> Grower:
        """Fit the terminals, and settle the cells, the copies and the number of prototypes."""
        return self.rehearse(training, kind, size).grower(n_jobs=1)

    def rehearse(self, training: TrainingSet, kind: type[Alphabet], size: Size) -> Rehearsal:
        """Return the means to score held-out images, and then to grow."""
        resolved, shape = self._resolved(training), training.survey.shape
        pose = resolved.position, resolved.rotation
        frame = training.once(
            (pose, kind.working_shape(shape)), partial(resolved._frame, training, kind)
        )
        survey = training.survey_through(frame)
        grid = even_grid(survey.shape, kind.cell_size(survey.shape))
        alphabet = training.once((kind, frame), partial(kind.fitted_to, survey, grid))
        warp = Warp(
            float(resolved.distortion),
            survey.background,
            survey.is_noisy,
            min(float(resolved.rotation), STEP) / 2.2,
            kind.part_style.shading * bool(resolved.distortion),
            _SCRAPS * bool(resolved.distortion and frame and frame.has_clutter),
        )
        finish = partial(_grower, resolved, training, survey, size, frame, grid, warp)
        if not kind.shares_covariance:
            return GrownRehearsal(finish(alphabet), training)
        return ClosedFormRehearsal(
            training,
            alphabet=cast(SharedGaussian, alphabet),
            frame=frame or Frame(shape),
            grid=grid,
            copies=Warped(warp),
            covariance_of=ByPlace,
            finish=finish,
        )

    def _frame(self, training: TrainingSet, kind: type[Alphabet]) -> Frame | None:
        shape = training.survey.shape
        frame = None if kind.working_shape(shape) == shape else Frame(kind.working_shape(shape))
        if self.position == "anywhere":
            box = kind.working_shape((min(max(shape), _LARGEST_BOX),) * 2)
            frame = figure_frame(training, box, turns=bool(self.rotation))
        if self.rotation:
            upright = frame or Frame(shape)
            frame = TurningFrame(upright.shape, upright, float(self.rotation), training.survey.band)
        return frame

    def _check_parameters(self) -> None:
        check_option("position", self.position, ["auto", "fixed", "anywhere"])
        for name, most in ("distortion", _STRONGEST), ("rotation", 180):
            if isinstance(value := getattr(self, name), str):
                check_option(name, value, ["auto"], "a number")
            else:
                check_scalar(value, name, Real, min_val=0, max_val=most)

    def _resolved(self, training: TrainingSet) -> "Parts":
        """Give each "auto" that no choice has resolved its usual value."""
        self._check_parameters()
        usual = {
            # The more images there are, the less they need copies.
            "distortion": round(
                training.survey.is_picture * min(10 / training.typical_size, 1) ** 0.13, 2
            ),
            "position": "fixed",
            "rotation": 0.0,
        }
        given = {name: value for name, value in self.get_params().items() if value != "auto"}
        return Parts(**usual | given)


def _grower(
    init: Parts,
    training: TrainingSet,
    survey: Survey,
    size: Size,
    frame: Frame | None,
    grid: Grid,
    warp: Warp,
    alphabet: Alphabet,
) -> "PartsGrower":
    overall, style = alphabet.overall(survey.probe, grid), alphabet.part_style
    thrift = np.clip((_FEW_CLASSES / len(training.samples)) ** _THRIFT, _LEAST_EFFORT, 1)
    effort = style.effort * thrift
    n_cells = (len(grid[0]) - 1) * (len(grid[1]) - 1)
    budget = size.budget(training.typical_size, n_cells)
    n_examples, n_states = effort * budget.n_examples, effort * budget.n_states
    if not warp.makes_copies:  # the images alone have to support the states
        n_states = min(n_states, 2 * np.sqrt(training.typical_size))
    if style.images_a_state:
        n_states = min(n_states, training.typical_size / style.images_a_state)
    affordable = _GROWTH_VALUES / max(survey.probe[0].size, n_cells * len(overall))
    return PartsGrower(
        init=init,
        alphabet=alphabet,
        grid=grid,
        overall=overall,
        n_examples=max(round(min(n_examples, affordable)), 8),
        n_states=size.n_states or round(np.clip(n_states, 1, 256)),
        warp=warp,
        frame=replace(frame, ground=overall) if frame and init.finds_figures else frame,
    )


@saved_as("parts grower")
@dataclass(frozen=True)
class PartsGrower(Grower):
    """Grows parts from ``n_examples`` images and copies.

    ``overall`` is the emission of all training pixels together, which others are smoothed towards.
    """

    is_calibrated = False

    init: Parts
    alphabet: Alphabet
    grid: Grid
    overall: np.ndarray
    n_examples: int
    n_states: int
    warp: Warp
    frame: Frame | None = None

    @property
    def promise(self) -> float:
        """It grows once the rehearsal no longer gets its usual share of the examples."""
        return float(
            np.clip(self.n_examples * _REHEARSAL_EFFORT / _MOST_REHEARSAL_EXAMPLES, 1, 2.5) ** 1.5
        )

    def for_rehearsal(self) -> Grower:
        """Make fewer copies."""
        n_examples = min(round(self.n_examples * _REHEARSAL_EFFORT), _MOST_REHEARSAL_EXAMPLES)
        return replace(
            self, n_examples=n_examples, n_states=min(self.n_states, max(n_examples // 8, 2))
        )

    def grow(self, sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> Fit:
        """Grow from the images and distorted copies. The copies' counts become the prior."""
        some = sample.some(self.n_examples * 2 // 3, rng)
        images, shares = as_float(some.images), np.cumsum(normalize(some.weights))
        images = self.frame.aligned(images) if self.frame else images
        n_copies = self.n_examples - len(images) if self.warp.makes_copies else 0
        sources = np.searchsorted(shares, (np.arange(n_copies) + 0.5) / max(n_copies, 1))
        tasks: list[tuple[Any, ...]] = [
            (images[rows], None) for rows in chunk_slices(len(images), _PIECE, _PIECE)
        ]
        tasks += [
            (Rows(images, sources[rows]), *rng.spawn(1))
            for rows in chunk_slices(n_copies, _PIECE, _PIECE)
        ]
        return cluster_into_grammar(
            np.concatenate(list(parallel_map(self._describe, tasks, n_jobs))),
            n_originals=len(images),
            # A class of little weight has light copies too.
            copy_weight=min(sample.weights.mean(), 1),
            alphabet=self.alphabet,
            grid=self.grid,
            frame=self.frame,
            overall=self.overall,
            n_states=self.n_states,
            rng=rng,
            n_jobs=n_jobs,
        )

    def _describe(self, images: Any, rng: np.random.Generator | None) -> np.ndarray:
        """Return the statistics of the images' cells, after distorting them if given ``rng``."""
        pixels = as_float(images)
        if rng is not None:
            pixels = self.alphabet.nearest(self.warp.distort(pixels, rng))
        return self.alphabet.cell_statistics(pixels, self.grid).astype(np.float32)
