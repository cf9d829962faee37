"""From the images that a user gives a classifier to the ones that its grammars describe.

Each image is treated alone. Its idle channels are dropped, its wild values become unobserved, its
specks are mended, and it is brought to one shape. A figure on a plain ground is also given the
training figures' polarity, and moved and scaled if it lies outside their range.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._images import Images, as_float, check_channels, group_by_size
from .._parallel import chunk_slices
from .._resampling import Boxes, border_of, resample, scaled_shape
from .._state import saved_as
from .._units import robust_range
from ..emissions.features.bands import mixed, principal_bands
from .figures import ink_of, ink_sides, known_median, moments_of
from .specks import greatest_oddness, usual_threshold, without_specks
from .wild import without_wild_values

_FURTHEST_PROPORTION = 2.5  # times the most extreme in training
_LARGEST_MIXED_SIDE = 96
_CANVAS_DEVIATIONS = 4.8  # the side of the canvas for mixed figures, in their longer deviation
_PLAIN_SHARE = 0.8  # of the training images, for their ground to count as plain
_SLACK = 0.03  # of a side: how far past the training figures' centres one is left where it is
_MOST_MISSING = 0.02  # of an image, for its figure's centre to be trusted
_SMALLEST_FIGURE = 6
_SAME_PROPORTION = 0.02
_FEWEST_TO_SHOW_A_GAP = 8  # with fewer images, a pixel can be missing in all by chance


class Taken(NamedTuple):
    """Images as the grammars read them, and the box of each user's image that they show."""

    pixels: np.ndarray
    boxes: Boxes


class Probe(NamedTuple):
    """A few training images as the user gave them, and their classes, counted from 0."""

    images: list[np.ndarray]
    labels: np.ndarray


@saved_as("plain ground")
@dataclass(frozen=True, eq=False)
class PlainGround:
    """The training figures, where they stand on a plain ground.

    Attributes
    ----------
    band : ndarray of shape (n_channels,)
        The channels' weights in the grey.
    side : {1, -1, 0}
        Whether figures are made lighter or darker than their ground, or left as they are.
    centre : ndarray of shape (2,)
        The middle of the range of the figures' centres on the canvas.
    leeway : ndarray of shape (2,)
        How far from there a centre may lie.
    smallest, typical, largest : float
        The figures' longer deviations on the canvas.
    flattest, tallest : float
        The extreme ratios of their deviation down to that across.
    """

    band: np.ndarray
    side: int
    centre: np.ndarray
    leeway: np.ndarray
    smallest: float
    typical: float
    largest: float
    flattest: float
    tallest: float

    def grey(self, images: np.ndarray) -> np.ndarray:
        """Return the images' grey."""
        return mixed(images, self.band)


@saved_as("intake")
@dataclass(frozen=True, eq=False)
class Intake:
    """What is done to every image before any class's grammar sees it.

    Attributes
    ----------
    n_channels : int
        The number of channels in the user's images.
    kept : (int, int)
        The range of channels that tell anything.
    shape : (int, int)
        The canvas that images are brought to.
    flattest, tallest : float
        The extreme ratios of height to width in training.
    is_mixed : bool
        Whether the training images had several sizes.
    low, high : float
        The range of the training values. If it is empty, no value is wild.
    ground : PlainGround, optional
        The training figures, if they stand on one.
    unseen : ndarray of shape (height, width), optional
        A region that no training image showed. It is left unobserved in every image.
    speck_threshold : float or None
        How odd a lone pixel within that range must be to be wild. With None, not even those far
        outside it are.
    """

    n_channels: int
    kept: tuple[int, int]
    shape: tuple[int, int]
    flattest: float
    tallest: float
    is_mixed: bool = False
    low: float = 0.0
    high: float = 0.0
    ground: PlainGround | None = None
    unseen: np.ndarray | None = None
    speck_threshold: float | None = np.inf

    @classmethod
    def plain(cls, images: Images) -> "Intake":
        """Return the intake that only drops idle channels and stretches images to one shape."""
        is_mixed = isinstance(images, list)
        shapes = np.array(
            [image.shape[:2] for image in images] if is_mixed else [images[0].shape[:2]]
        )
        ratios, (height, width) = shapes[:, 0] / shapes[:, 1], np.median(shapes, 0)
        shape = (
            scaled_shape((height, width), 1, _LARGEST_MIXED_SIDE)
            if is_mixed
            else images[0].shape[:2]
        )
        kept = _informative_channels(images)
        return cls(images[0].shape[2], kept, shape, ratios.min(), ratios.max(), is_mixed)

    @property
    def canvas(self) -> tuple[int, int, int]:
        """The height, width and channels of the images that come out."""
        return *self.shape, self.kept[1] - self.kept[0]

    def adapted_to(self, probe: Probe, speck_threshold: Any) -> "Intake":
        """Learn the values' range, any plain ground, and the threshold if it is "auto"."""
        low, high = robust_range([image[..., slice(*self.kept)] for image in probe.images])
        intake = replace(self, low=low, high=high)
        if speck_threshold == "auto":
            speck_threshold = intake.usual_speck_threshold(probe)
        intake = replace(intake, speck_threshold=speck_threshold)
        holes = np.isnan(intake.pixels(probe.images)).all(3)
        if (unseen := holes.all(0)).any() and len(holes) >= _FEWEST_TO_SHOW_A_GAP:
            intake = replace(intake, unseen=unseen)
        return intake._with_ground(*probe) if min(self.shape) >= _SMALLEST_FIGURE else intake

    def usual_speck_threshold(self, probe: Probe, n_ignored: int = 0) -> float:
        """Return an oddness that few images reach, once cleaned and without their oddest pixels."""
        if min(self.shape) < _SMALLEST_FIGURE:
            return np.inf
        greatest = np.empty(len(probe.images))
        for rows, batch in group_by_size(probe.images):
            greatest[rows] = greatest_oddness(self.cleaned(batch), n_ignored)
        return usual_threshold(greatest, probe.labels)

    def _with_ground(self, probe: list[np.ndarray], labels: np.ndarray) -> "Intake":
        band = principal_bands(self.pixels(probe), 1)[:, 0]
        sides, (centres, deviations) = np.empty(len(probe), int), np.empty((2, len(probe), 2))
        for rows, batch in group_by_size(probe):
            grey = self.cleaned(batch) @ band
            sides[rows], (centres[rows], deviations[rows]) = (
                ink_sides(grey),
                moments_of(ink_of(grey)),
            )
        if np.mean(sides != 0) < _PLAIN_SHARE:
            return self
        centres, deviations = centres[sides != 0], deviations[sides != 0]
        sizes, ratios, shape = deviations.max(1), deviations[:, 0] / deviations[:, 1], self.shape
        if self.is_mixed:  # neither a figure's place nor its size means anything
            side = int(np.clip(_CANVAS_DEVIATIONS * np.median(sizes), 8, _LARGEST_MIXED_SIDE))
            shape, centres, sizes = (
                (side, side),
                np.full((1, 2), side / 2),
                np.array([side / _CANVAS_DEVIATIONS]),
            )
        is_whole = np.mean([np.isnan(image).mean() for image in probe]) <= _MOST_MISSING
        slack = _SLACK if is_whole else 1  # holes move the centres, which then say nothing
        ground = PlainGround(
            band=band,
            side=_common_side(sides, labels),
            centre=(centres.min(0) + centres.max(0)) / 2,
            leeway=np.ptp(centres, 0) / 2 + (0 if self.is_mixed else slack * np.array(shape)),
            smallest=float(sizes.min()),
            typical=float(np.median(sizes)),
            largest=float(sizes.max()),
            flattest=float(ratios.min()),
            tallest=float(ratios.max()),
        )
        return replace(self, shape=shape, ground=ground)

    def take(self, images: Images) -> Taken:
        """Bring a chunk of images, of any sizes, to the canvas."""
        pixels = np.empty((len(images), *self.canvas))
        boxes = Boxes(*np.empty((2, len(images), 2)))
        for rows, batch in group_by_size(images):
            pixels[rows], (boxes.start[rows], boxes.stop[rows]) = self._take_alike(batch)
        if self.unseen is not None:
            pixels[:, self.unseen] = np.nan
        return Taken(pixels, boxes)

    def for_densities(self) -> "Intake":
        """Return the intake that moves and inverts nothing, so that a density still sums to 1."""
        return (
            self
            if self.is_mixed
            else replace(self, ground=None, speck_threshold=self.speck_threshold and np.inf)
        )

    def for_crops(self) -> "Intake":
        """Return the intake that gives every figure the typical size and the middle place."""
        if (ground := self.ground) is None:
            return self
        size = ground.typical
        ground = replace(ground, leeway=np.zeros(2), smallest=size, largest=size)
        return replace(self, is_mixed=True, flattest=0, tallest=np.inf, ground=ground)

    def kept_channels(self, images: Images) -> Images:
        """Return a view of the images without their idle channels."""
        kept = slice(*self.kept)
        return (
            [image[..., kept] for image in images]
            if isinstance(images, list)
            else images[..., kept]
        )

    def pixels(self, images: Images) -> np.ndarray:
        """Return just the pixels of :meth:`take`."""
        return self.take(images).pixels

    def cleaned(self, batch: np.ndarray) -> np.ndarray:
        """Return images as floats, without their idle channels and wild values."""
        if batch.shape[3] != self.canvas[2]:
            check_channels(batch.shape[1:], self.n_channels)
            batch = batch[..., slice(*self.kept)]
        pixels = as_float(batch)
        if batch.dtype == np.float32 and self.low < self.high:
            # Bytes over 255 get their last digits back, or rounding would tip near ties in growth.
            exact = np.rint(pixels * 255) / 255
            pixels = np.where(exact.astype(np.float32) == batch, exact, pixels)
        threshold = self.speck_threshold
        pixels = without_wild_values(pixels, self.low, self.high, keeps_specks=threshold is None)
        return without_specks(pixels, threshold) if threshold and threshold < np.inf else pixels

    def _take_alike(self, batch: np.ndarray) -> Taken:
        pixels, boxes = self.cleaned(batch), Boxes.whole(batch)
        is_in_proportion = np.full(len(batch), _is_near(batch.shape[1] / batch.shape[2], self))
        if (ground := self.ground) is not None:
            sides = ink_sides(grey := ground.grey(pixels))
            is_inverted = (sides * ground.side < 0)[:, None, None, None]
            pixels = np.where(is_inverted, self.low + self.high - pixels, pixels)
            is_figure = (sides != 0) & (np.isnan(grey).mean((1, 2)) <= _MOST_MISSING)
            centres, deviations = moments_of(ink_of(grey))
            is_in_proportion |= _is_near(deviations[:, 0] / deviations[:, 1], ground)
            around = self._boxes_around(ground, centres, deviations.max(1), batch.shape[1:3])
            if self._is_crop(batch.shape[1:3]):  # it has no other way onto the canvas
                is_figure[:] = True
            boxes.start[is_figure], boxes.stop[is_figure] = around.take(is_figure)
        if not is_in_proportion.all():
            raise ValueError(
                f"Images of shape {batch.shape[1:3]} are far from the proportions of the training "
                f"images, whose height over width was {self.flattest:.2g} to {self.tallest:.2g}."
            )
        is_moved = boxes.start.any(1) | (boxes.stop != self.shape).any(1)
        if batch.shape[1:3] != self.shape:
            return Taken(
                resample(pixels, boxes, self.shape, known_median(border_of(pixels))), boxes
            )
        if len(moved := pixels[is_moved]):
            beyond, pixels = known_median(border_of(moved)), pixels.copy()
            pixels[is_moved] = resample(moved, boxes.take(is_moved), self.shape, beyond)
        return Taken(pixels, boxes)

    def _is_crop(self, shape: tuple[int, ...]) -> bool:
        """Tell whether images of a shape show another view than the training images did."""
        proportion = shape[0] * self.shape[1] / (shape[1] * self.shape[0])
        return self.is_mixed or abs(np.log(proportion)) > _SAME_PROPORTION

    def _boxes_around(
        self, ground: PlainGround, centres: np.ndarray, sizes: np.ndarray, shape: tuple[int, ...]
    ) -> Boxes:
        """Return the boxes in which figures have a size and place that training has shown."""
        # An image is most simply a crop at the training scale, or the same view at another.
        simple = 1.0 if self._is_crop(shape) else np.sqrt(np.prod(shape) / np.prod(self.shape))
        is_usual = (ground.smallest <= sizes / simple) & (sizes / simple <= ground.largest)
        is_usual |= shape == self.shape and not self.is_mixed
        scales = np.where(is_usual, simple, sizes / ground.typical)[:, None]
        start = (np.array(shape) - scales * self.shape) / 2
        offsets = (centres - start) / scales - ground.centre
        # Within the same view a figure's place may mean something. Otherwise it is centred.
        leeway = 0 if self._is_crop(shape) else ground.leeway
        start += scales * (offsets - offsets.clip(-leeway, leeway))
        start = np.where(scales == 1, start.round(), start)  # whole pixels move without blur
        return Boxes(start, start + scales * self.shape)


def _is_near(ratios: Any, seen: Intake | PlainGround) -> Any:
    lowest, highest = seen.flattest / _FURTHEST_PROPORTION, seen.tallest * _FURTHEST_PROPORTION
    return (lowest <= ratios) & (ratios <= highest)


def _common_side(sides: np.ndarray, labels: np.ndarray) -> int:
    """Return the commoner polarity, or 0 if it goes with the class and so tells them apart."""
    light, dark = (np.bincount(labels, sides == side) for side in (1, -1))
    is_unrelated = 2 * np.minimum(light, dark).sum() >= min(light.sum(), dark.sum())
    return (1 if light.sum() >= dark.sum() else -1) * bool(is_unrelated)


def _informative_channels(images: Images) -> tuple[int, int]:
    """Return the range of channels that is left without an opaque alpha or repeated greys."""
    n_channels = images[0].shape[-1]
    is_constant, is_like_first = np.ones((2, n_channels), bool)
    first = np.fmax.reduce(images[0], (0, 1))
    for _, batch in group_by_size(images) if n_channels > 1 else ():
        for rows in chunk_slices(len(batch), 2**20 // batch[0].size):
            pixels = as_float(batch[rows])
            is_constant &= np.all((pixels == first) | np.isnan(pixels), (0, 1, 2))
            is_like_first &= np.all((pixels == pixels[..., :1]) | np.isnan(pixels), (0, 1, 2))
    if is_constant[:-1].all():  # ink can be held in alpha alone
        return n_channels - 1, n_channels
    end = n_channels - int(is_constant[-1])
    return 0, 1 if is_like_first[:end].all() else end
