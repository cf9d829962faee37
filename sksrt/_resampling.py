"""Float images resampled: boxes to one shape, turns and warps, and maps carried back."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ._jit import kernel, subroutine
from ._parallel import interruptibly

_SMOOTHING_STEPS = 6
_STIFFNESS = 17  # a little under a pixel's own weight of 20, which speeds the relaxation
_LEAST_KNOWN = 0.02
_VALUES_AT_ONCE = 2**24


class Boxes(NamedTuple):
    """One box an image, from ``start`` to ``stop``, each (row, column). It may overhang."""

    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def whole(cls, images: np.ndarray) -> "Boxes":
        """Return the boxes that are just the images."""
        return cls(np.zeros((len(images), 2)), np.full((len(images), 2), images.shape[1:3], float))

    def take(self, rows: Any) -> "Boxes":
        """Return some of the boxes."""
        return Boxes(self.start[rows], self.stop[rows])

    def within(self, outer: "Boxes", shape: tuple[int, ...]) -> "Boxes":
        """Carry boxes back from a ``shape`` to the images that ``outer`` boxes were taken from."""
        step = (outer.stop - outer.start) / shape[:2]
        return Boxes(outer.start + self.start * step, outer.start + self.stop * step)

    def inverse(self, old: tuple[int, ...], new: tuple[int, ...]) -> "Boxes":
        """Return where whole images of the ``old`` shape lie in these boxes' ``new`` pixels."""
        step = (self.stop - self.start) / new[:2]
        return Boxes(-self.start / step, (old[:2] - self.start) / step)


@kernel()
def _write_taps(start: np.ndarray, stop: np.ndarray, taps: np.ndarray) -> None:
    _, n_to, n_from = taps.shape
    for box in range(len(taps)):
        step = (stop[box] - start[box]) / n_to
        reach = max(step, 1.0)
        for new in range(n_to):
            centre, total = start[box] + (new + 0.5) * step, 1e-300
            first, end = max(int(centre - reach), 0), min(int(centre + reach) + 1, n_from)
            for old in range(first, end):
                taps[box, new, old] = max(1 - abs(old + 0.5 - centre) / reach, 0.0)
                total += taps[box, new, old]
            inside = min(max(min(centre, n_from - centre) / step + 0.5, 0.0), 1.0)
            for old in range(first, end):
                taps[box, new, old] *= inside / total


def _taps(start: np.ndarray, stop: np.ndarray, n_from: int, n_to: int) -> np.ndarray:
    """Return (box, new pixel, old pixel) weights: a triangle as wide as the larger pixel.

    A row sums to the share of the new pixel that lies within the image.
    """
    taps = np.zeros((len(start), n_to, n_from))
    _write_taps(np.array(start, float), np.array(stop, float), taps)
    return taps


@lru_cache(64)
def _stretching(n_from: int, n_to: int) -> np.ndarray:
    """Return the weights of one box that is the whole axis."""
    return _taps(np.zeros(1), np.full(1, n_from), n_from, n_to)


def _both_taps(boxes: Boxes, old: tuple[int, ...], new: tuple[int, ...]) -> list[np.ndarray]:
    return [_taps(boxes.start[:, k], boxes.stop[:, k], old[k], new[k]) for k in (0, 1)]


def resample(
    images: np.ndarray, boxes: Boxes, shape: tuple[int, ...], beyond: np.ndarray | float = 0.0
) -> np.ndarray:
    """Resample a box of each image, or the same one of all. ``beyond`` is each one's outside.

    A new pixel is NaN where most of its source is.
    """
    outside = np.broadcast_to(beyond, (len(images), images.shape[3]))[:, None, None]
    rows, columns = _both_taps(boxes, images.shape[1:3], shape)
    return _resampled(images, rows, columns, outside)


def _resampled(
    images: np.ndarray, rows: np.ndarray, columns: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    down, across = rows[:, None], columns.mT.copy()[:, None]  # BLAS is slower with a transpose

    def resampled(values: np.ndarray) -> np.ndarray:
        planes = np.ascontiguousarray(values.transpose(0, 3, 1, 2), float)
        return np.ascontiguousarray((down @ planes @ across).transpose(0, 2, 3, 1))

    has_holes = (holes := np.isnan(images)).any()
    images = fill_holes(images) if has_holes else images
    result = resampled(images - outside) + outside if outside.any() else resampled(images)
    if has_holes:
        result[resampled(holes) > 0.5] = np.nan
        result[holes.all((1, 2, 3))] = np.nan  # nothing shows what lies beyond it, either
    return result


def resize(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Stretch whole images to one height and width."""
    if images.shape[1:3] == tuple(shape):
        return images
    if images.size > _VALUES_AT_ONCE and len(images) > 1:  # Ctrl-C is heard between pieces
        return np.concatenate([resize(half, shape) for half in np.array_split(images, 2)])
    rows, columns = map(_stretching, images.shape[1:3], shape)
    return _resampled(images, rows, columns, outside=np.zeros(1))


def carry_back(maps: np.ndarray, boxes: Boxes, shape: tuple[int, ...]) -> np.ndarray:
    """Share out each value of resampled boxes among the pixels that it came from."""
    rows, columns = _both_taps(boxes, shape, maps.shape[1:])
    return rows.mT @ maps @ columns


def fill_holes(images: np.ndarray) -> np.ndarray:
    """Fill NaN pixels smoothly from those around them, or with 0 if an image has no others."""
    if not len(holed := np.flatnonzero(np.isnan(images).any((1, 2, 3)))):
        return images
    shape, some, filled = images.shape[1:3], images[holed], images.copy()
    if max(shape) == 1:
        return np.nan_to_num(images)
    holes, half = np.isnan(some), tuple(-(-side // 2) for side in shape)
    sums, known = resize(np.where(holes, 0, some), half), resize(1.0 - holes, half)
    coarse = fill_holes(sums / np.where(known > _LEAST_KNOWN, known, np.nan))
    some, holes = np.ascontiguousarray(np.where(holes, resize(coarse, shape), some)), holes.copy()
    lowest, highest = some.min((1, 2), keepdims=True), some.max((1, 2), keepdims=True)
    _flatten_curvature(some, holes)
    filled[holed] = some.clip(lowest, highest)
    return filled


@subroutine()
def _laplacian(plane: np.ndarray, y: int, x: int) -> float:
    height, width = plane.shape
    y, x = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
    down = plane[max(y - 1, 0), x] + plane[min(y + 1, height - 1), x]
    return down + plane[y, max(x - 1, 0)] + plane[y, min(x + 1, width - 1)] - 4 * plane[y, x]


@kernel()
def _flatten_curvature(images: np.ndarray, holes: np.ndarray) -> None:
    """Relax the holes towards a thin plate, which carries strokes and edges across small ones."""
    n_images, height, width, n_channels = images.shape
    for n in range(n_images):
        for c in range(n_channels):
            plane = images[n, :, :, c]
            for _ in range(_SMOOTHING_STEPS):
                for y in range(height):
                    for x in range(width):
                        if holes[n, y, x, c]:
                            around = _laplacian(plane, y - 1, x) + _laplacian(plane, y + 1, x)
                            around += _laplacian(plane, y, x - 1) + _laplacian(plane, y, x + 1)
                            plane[y, x] -= (around - 4 * _laplacian(plane, y, x)) / _STIFFNESS


def border_of(images: np.ndarray) -> np.ndarray:
    """Return each image's outermost pixels, along axis 1."""
    is_border = np.ones(images.shape[1:3], bool)
    is_border[1:-1, 1:-1] = False
    pixels = images.reshape(len(images), is_border.size, *images.shape[3:])
    return pixels.take(np.flatnonzero(is_border), 1)


def scaled_shape(shape: tuple[int, ...], least_side: int, most_side: int) -> tuple[int, int]:
    """Return the nearest shape of the same proportions whose mean side is within two limits."""
    side = np.sqrt(shape[0] * shape[1])
    scale = np.clip(side, least_side, most_side) / side
    return max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1)


@kernel(fastmath={"contract", "nnan", "nsz"})
def _interpolate(images: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """Read images that have a margin of one pixel, and a spare row and column, bilinearly."""
    n_images, height, width, n_channels = images.shape
    n_places, down, right = places.shape[2], np.uint64(width * n_channels), np.uint64(n_channels)
    corners, lows, lates = np.empty(n_places, np.uint32), np.empty(n_places), np.empty(n_places)
    for n in range(n_images):
        pixels, rows, columns, new = images[n].ravel(), places[n, 0], places[n, 1], out[n].ravel()
        for k in range(n_places):
            row = min(max(rows[k] + 1, 0.0), height - 2.0)
            column = min(max(columns[k] + 1, 0.0), width - 2.0)
            lows[k], lates[k] = row - np.floor(row), column - np.floor(column)
            corners[k] = (np.floor(row) * width + np.floor(column)) * n_channels
        for c in range(right):
            for k in range(np.uint64(n_places)):
                at = np.uint64(corners[k]) + c
                upper, lower = pixels[at], pixels[at + down]
                upper += lates[k] * (pixels[at + right] - upper)
                lower += lates[k] * (pixels[at + down + right] - lower)
                new[k * right + c] = upper + lows[k] * (lower - upper)


def read_at(images: np.ndarray, places: np.ndarray, background: float, smooth: bool) -> np.ndarray:
    """Read each image at (row, column) places. A pixel is NaN where most of its source is.

    A NaN ``background`` repeats the border.
    """
    places = np.ascontiguousarray(places if smooth else np.rint(places), float)
    margins = (0, 0), (1, 2), (1, 2), (0, 0)
    beyond: Any = {"mode": "edge"} if np.isnan(background) else {"constant_values": background}
    wide = np.ascontiguousarray(np.pad(np.asarray(images, float), margins, **beyond))

    def read(values: np.ndarray) -> np.ndarray:
        out = np.empty(images.shape)
        work = partial(_interpolate, values, places.reshape(len(images), 2, -1), out)
        interruptibly(work, 10 * out.size)
        return out

    if not (holes := np.isnan(wide)).any():
        return read(wide)
    known = read(1.0 - holes)
    return read(np.where(holes, 0, wide)) / np.where(known > 0.5, known, np.nan)


def turned_places(places: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Turn each image's (2, height, width) places about its middle."""
    shape, angles = places.shape[-2:], np.radians(degrees)
    middle, cosines, sines = (np.array(shape)[:, None] - 1) / 2, np.cos(angles), np.sin(angles)
    rotations = np.stack([cosines, -sines, sines, cosines], -1).reshape(-1, 2, 2)
    turned = rotations @ (places.reshape(*places.shape[:-2], -1) - middle)
    turned += middle
    return turned.reshape(-1, 2, *shape)


def turn(images: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Turn each image clockwise about its middle."""
    if not degrees.any():
        return images
    return read_at(images, turned_places(np.indices(images.shape[1:3]), degrees), np.nan, True)
