"""The causal neighbours that predict a pixel, and what stands in for those outside the image.

Channels are modelled one after another, each in raster order. A *tap* is a (channel, dy, dx) to
read. A pixel's *design* is the values of its taps: its neighbours, the constant 1, then itself.
"""

from functools import cache
from itertools import combinations

import numpy as np
from numba import uint64

from .._jit import kernel

MOST_NEIGHBORS = 24
REACH = 4  # no neighbour is further than this along either axis
CONSTANT = -1  # the channel of the tap that reads 1
_NEIGHBORS_IN_EARLIER_CHANNELS = 4
_EARLIER_CHANNELS = 3

OFFSETS = sorted(
    ((dy, dx) for dy in range(-REACH, 1) for dx in range(-REACH, REACH + 1) if (dy, dx) < (0, 0)),
    key=lambda offset: (offset[0] ** 2 + offset[1] ** 2, -offset[0], offset[1]),
)


@cache
def taps_of(n_neighbors: int, channel: int) -> np.ndarray:
    """List a channel's taps: its own neighbours, nearest first, then those of earlier channels."""
    own = OFFSETS[:n_neighbors]
    shared = [(0, 0), *own[:_NEIGHBORS_IN_EARLIER_CHANNELS]]
    taps = [(channel, *offset) for offset in own]
    for earlier in range(max(channel - _EARLIER_CHANNELS, 0), channel):
        # Among many bands, only the last one's neighbours are worth their cost.
        is_near = channel <= _EARLIER_CHANNELS or earlier == channel - 1
        taps += [(earlier, *offset) for offset in (shared if is_near else shared[:1])]
    return np.array([*taps, (CONSTANT, 0, 0), (channel, 0, 0)], np.int64)


@cache
def pairs_of(n_neighbors: int, channel: int) -> np.ndarray:
    """List the pairs of neighbours that share a side. Their differences measure local contrast."""
    taps = taps_of(n_neighbors, channel)[:-2]
    pairs = [
        (i, j)
        for i, j in combinations(range(len(taps)), 2)
        if taps[i, 0] == taps[j, 0] and np.abs(taps[i] - taps[j]).sum() == 1
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


def stand_ins(images: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """List the taps to read in place of each neighbour that is NaN, nearest first, then -1.

    The list is empty if the images have no NaN.
    """
    if not np.isnan(images.min()):
        return np.empty((0, 0), np.int64)
    apart = taps[:-2, None] - taps[:-2]
    distances = np.where(apart[..., 0] == 0, np.sum(apart**2, axis=2), np.inf)
    order = np.argsort(distances, axis=1, kind="stable")
    nearest = np.where(np.isfinite(np.take_along_axis(distances, order, 1)), order, -1)
    return np.column_stack([nearest, np.full(len(nearest), -1)])


@kernel()
def mend_holes(design: np.ndarray, others: np.ndarray, count: int) -> None:
    """Zero the design of each NaN pixel, and give each NaN neighbour its stand-in's value, or 0."""
    n_taps = len(design)
    read = np.empty(n_taps)
    for place in range(design.shape[1] if others.shape[1] else 0):
        for cell in range(count):
            for tap in range(n_taps):
                read[tap] = design[tap, place, cell]
            for tap in range(n_taps):
                if np.isnan(read[-1]):
                    design[tap, place, cell] = 0.0
                elif np.isnan(read[tap]):
                    rank = 0
                    while others[tap, rank] >= 0 and np.isnan(read[others[tap, rank]]):
                        rank += 1
                    other = others[tap, rank]
                    design[tap, place, cell] = read[other] if other >= 0 else 0.0


@kernel()
def read_tap(images: np.ndarray, item: int, y: int, x: int, taps: np.ndarray, tap: int) -> float:
    """Read a tap. Outside the image it reads the nearest pixel that comes before (y, x)."""
    channel, dy, dx = taps[tap, 0], taps[tap, 1], taps[tap, 2]
    if channel == CONSTANT:
        return 1.0
    row, column = max(y + dy, 0), min(max(x + dx, 0), images.shape[2] - 1)
    if row == y and column >= x and (dy != 0 or dx != 0):
        if x == 0 and y == 0:
            return 0.0
        row, column = (y, x - 1) if x > 0 else (y - 1, 0)
    return images[item, row, column, channel]


@kernel()
def gather(
    images: np.ndarray,
    taps: np.ndarray,
    window: tuple[int, int, int, int, int],
    first: int,
    count: int,
    design: np.ndarray,
) -> None:
    """Fill ``design[tap, pixel in cell, cell]`` for ``count`` cells, from cell ``first`` on.

    ``window`` is (top, left, rows, columns, cell size): the same grid of square cells in each
    image, numbered in raster order. A pixel beyond the image has a design of zeros.
    """
    top, left, rows, columns, size = window
    _, height, width, n_channels = images.shape
    pixels, stride, done = images.reshape(-1), uint64(size * n_channels), 0
    while done < count:
        line, column = divmod(first + done, columns)
        item, row = divmod(line, rows)
        run = min(columns - column, count - done)
        for tap in range(len(taps)):
            channel, dy, dx = taps[tap, 0], taps[tap, 1], taps[tap, 2]
            for across in range(size):
                x = left + column * size + across
                # Cells from start to stop have both the pixel and its tap inside the image.
                start = min(max(-((x + dx) // size), 0), run)
                stop = max(min(-((x + max(dx, 0) - width) // size), run), start)
                for down in range(size):
                    y, place = top + row * size + down, down * size + across
                    end = stop if y + dy >= 0 and y < height else start
                    source = ((item * height + y + dy) * width + x + dx) * n_channels + channel
                    if channel == CONSTANT:
                        for cell in range(uint64(start), uint64(end)):
                            design[tap, place, uint64(done) + cell] = 1.0
                    else:
                        for cell in range(uint64(start), uint64(end)):
                            value = pixels[uint64(source) + cell * stride]
                            design[tap, place, uint64(done) + cell] = value
                    for other in range(run - (end - start)):
                        edge = other if other < start else other + end - start
                        value = 0.0
                        if y < height and x + edge * size < width:
                            value = read_tap(images, item, y, x + edge * size, taps, tap)
                        design[tap, place, done + edge] = value
        done += run


def design_of(images: np.ndarray, taps: np.ndarray, window: tuple[int, ...]) -> np.ndarray:
    """Return the design of every cell in a window; see :func:`gather`."""
    *_, rows, columns, size = window
    design = np.empty((len(taps), size * size, len(images) * rows * columns))
    gather(images, taps, window, 0, design.shape[2], design)
    mend_holes(design, stand_ins(images, taps), design.shape[2])
    return design
