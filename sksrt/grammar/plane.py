"""One structure over one kind of terminal, with its probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._images import Images, as_float
from .._resampling import Boxes
from ..chart import Cells, Chart, Charts, Probabilities, score_all
from ..emissions import Alphabet
from ..structure import Counts, Grid, Structure
from .frames import Frame, Views
from .intake import Intake, Taken


@dataclass(frozen=True, eq=False, repr=False)
class Plane:
    """The parameters that inference works on. :class:`sksrt.Grammar` documents them."""

    structure: Structure
    alphabet: Alphabet
    root: np.ndarray
    rules: np.ndarray
    stop: np.ndarray
    emissions: np.ndarray
    state_names: tuple[str, ...] | None = None
    fixed: tuple[str, ...] = ()
    frame: Frame | None = None
    intake: Intake | None = None
    weight: float = 1.0
    others: tuple["Plane", ...] = ()
    handicap: float = 0.0

    @property
    def planes(self) -> tuple["Plane", ...]:
        """The grammar's own plane, and then the ``others`` that are blended with it."""
        return self, *self.others

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.root)

    @property
    def terminals(self) -> np.ndarray:
        """``P(state -> symbol)``, as :meth:`from_probabilities` takes it."""
        return self.stop[:, None] * self.emissions[self.structure.emission_of]

    @cached_property
    def charts(self) -> Charts:
        """The recursion, made ready for this grammar."""
        slopes = self.alphabet.slopes(self.emissions)
        return Charts(Probabilities(self.structure, self.root, self.rules, self.stop, slopes))


def no_counts(plane: Plane) -> Counts:
    """Return the counts of no images."""
    return Counts(
        root=np.zeros_like(plane.root),
        rules=np.zeros_like(plane.rules),
        stop=np.zeros_like(plane.stop),
        terminals=np.zeros_like(plane.emissions),
    )


def own_shape(grammar: Plane, plane: Plane, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the height and width that one of a grammar's planes sees images of a shape at."""
    resampler = plane.frame or grammar.intake
    return tuple(resampler.shape if resampler else shape[:2])


def take_in(grammar: Plane, images: Images | Any) -> Taken:
    """Return a chunk of the user's images as floats, ready for all the grammar's planes."""
    if grammar.intake is not None:
        return grammar.intake.take(images if isinstance(images, list) else np.asarray(images))
    pixels = as_float(images)
    return Taken(pixels, Boxes.whole(pixels))


class Reading(NamedTuple):
    """A chunk as one plane sees it, which is the same for every class.

    ``cells`` are those of the views, on the ``grid``. ``base`` is the part of each
    view's score that no state affects. ``boxes`` are the views in the user's own pixels.
    ``notes`` are what the terminals keep of each view, to explain it.
    """

    views: Views
    grid: Grid
    cells: Cells
    base: np.ndarray
    boxes: Boxes
    notes: Any

    def chart(self, plane: Plane) -> Chart:
        """Return a plane's chart for these views."""
        return plane.charts.for_shape(self.views.pixels.shape[1:])

    def scores(self, planes: Sequence[Plane]) -> np.ndarray:
        """Return each view's ``log P(u)``, one column a plane."""
        return score_all(list(map(self.chart, planes)), self.cells) + self.base[:, None]


def read(plane: Plane, taken: Taken) -> Reading:
    """Describe a chunk in a plane's terminals."""
    pixels, alphabet = taken.pixels, plane.alphabet
    if pixels.shape[-1] != alphabet.n_channels:
        raise ValueError(
            f"The images have {pixels.shape[-1]} channels, but the grammar's terminals have "
            f"{alphabet.n_channels}."
        )
    frame = plane.frame or Frame(pixels.shape[1:3])
    views, grid = frame.views(pixels), plane.structure.lines(frame.shape)
    boxes = views.boxes.within(taken.boxes.take(views.image), pixels.shape[1:])
    if np.any(boxes.stop - boxes.start != frame.shape) or views.degrees.any():
        views = views._replace(pixels=alphabet.nearest(views.pixels))
    statistics, notes = alphabet.read(views.pixels, grid)
    base = alphabet.log_base(views.pixels) - np.log(views.n_each)
    if frame.ground is not None:
        base -= alphabet.ground_scores(statistics, frame.ground)
    return Reading(views, grid, Cells(statistics), base, boxes, notes)
