"""Each pixel's share of the log odds between two grammars.

A log likelihood is the posterior mean of what the cells' terminals score, less what the posterior
over trees costs in rules. The first part belongs to pixels. The second belongs to none, and is
spread evenly over those that are observed, so that the map sums to the log odds exactly.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter

from .._images import Images, group_by_size
from .._parallel import parallel_map
from .._resampling import carry_back, fill_holes, turn
from ..emissions.base import Alphabet, per_pixel
from ..structure import Grid
from .inference import chunk_scores, chunks_for, log_partitions
from .plane import Plane, Reading, read, take_in

_REACH = 1.5  # in a plane's pixels: about how far a feature looks around it
_SURROUNDINGS = 2.5  # in reaches: what a detail stands out from
_LEAST_APPEAL = 0.3  # of an image's mean
_MUCH_SHRUNK = 2
_MOST_CHANNELS = 3  # that details are looked for in


def explain_all(
    grammars: Sequence[Plane], images: Images, chosen: np.ndarray | None, n_jobs: int | None
) -> list[np.ndarray]:
    """Return a map for each image of its chosen grammar, or the likeliest, against the rest."""
    offsets, chosen = (
        log_partitions(grammars, images),
        np.full(len(images), -1) if chosen is None else chosen,
    )
    tasks = [(grammars, offsets, *chunk) for chunk in chunks_for(grammars[0], images, chosen)]
    return [shares for maps in parallel_map(_explain_chunk, tasks, n_jobs) for shares in maps]


def _explain_chunk(
    grammars: Sequence[Plane], offsets: np.ndarray, images: Images, chosen: np.ndarray
) -> list[np.ndarray]:
    taken = take_in(grammars[0], images)
    readings = [read(plane, taken) for plane in grammars[0].planes]
    found, rows = chunk_scores(grammars, taken, readings), np.arange(len(images))
    scores = found.totals - offsets
    chosen = np.where(chosen < 0, scores.argmax(1), chosen)
    rivals = np.where(np.arange(len(grammars)) == chosen[:, None], -np.inf, scores).argmax(1)
    odds = scores[rows, chosen] - scores[rows, rivals]
    if not np.isfinite(odds).all():
        raise ValueError(
            "One of the two grammars cannot produce the image, so the odds are infinite."
        )
    maps, groups = [np.zeros(image.shape[:2]) for image in images], list(group_by_size(images))
    for index, (reading, by_view) in enumerate(zip(readings, found.by_view, strict=True)):
        planes = [grammar.planes[index] for grammar in grammars]
        views, shares = _view_shares(planes, reading, by_view, chosen, rivals)
        owners = reading.views.image[views]
        for alike, batch in groups:
            is_here = np.isin(owners, alike)
            carried = carry_back(
                shares[is_here], reading.boxes.take(views[is_here]), batch.shape[1:3]
            )
            for row, share in zip(owners[is_here], carried, strict=True):
                maps[row] += planes[0].weight * share

    for alike, batch in groups:
        shrinkage = np.sqrt(batch[0, ..., 0].size / readings[0].views.pixels[0, ..., 0].size)
        if (intake := grammars[0].intake) and shrinkage > _MUCH_SHRUNK:  # the plane saw no detail
            coarse, pixels = np.array([maps[row] for row in alike]), intake.cleaned(batch)
            pixels = fill_holes(pixels[..., :: -(-pixels.shape[3] // _MOST_CHANNELS)])
            for row, sharp in zip(alike, _towards_details(coarse, pixels, shrinkage), strict=True):
                maps[row] = sharp
        is_known = ~np.isnan(batch).all(3)
        for row, known in zip(alike, is_known, strict=True):
            maps[row] *= known
            known |= not known.any()
            maps[row] += known * (odds[row] - maps[row].sum()) / known.sum()
    return maps


def _view_shares(
    planes: Sequence[Plane],
    reading: Reading,
    by_view: np.ndarray,
    chosen: np.ndarray,
    rivals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the views that either class lies on, and their pixels' shares, turned upright."""
    alphabet, statistics = planes[0].alphabet, reading.cells.statistics
    slopes, is_used = np.zeros_like(statistics), np.zeros(len(statistics), bool)
    between = np.zeros_like(statistics[: len(chosen)])
    # A feature sees an edge, and cannot tell on which side of it the classes differ. Their pictures
    # can, unless their states have no place.
    has_layout = len(planes[0].emissions) >= statistics[0, ..., 0].size
    draws, size = has_layout and not alphabet.is_density, statistics.shape[3]
    for sign, classes in (1, chosen), (-1, rivals):
        own = classes[reading.views.image]
        views = reading.views.best(by_view[np.arange(len(own)), own])
        expected = sign * _expected_cells(planes, reading, views, classes, draws)
        slopes[views] += expected[..., :size]
        is_used[views] = True
        if draws:
            between += expected[..., size:]
    pixels = reading.views.pixels[is_used]
    notes = reading.notes and reading.notes._make(rows[is_used] for rows in reading.notes)
    shares = alphabet.pixel_shares(pixels, reading.grid, slopes[is_used], notes)
    if draws:
        differences = _drawn(alphabet, between, reading.grid)[reading.views.image[is_used]]
        shares = _towards_details(shares, differences, _REACH)
    return np.flatnonzero(is_used), turn(shares[..., None], -reading.views.degrees[is_used])[..., 0]


def _expected_cells(
    planes: Sequence[Plane], reading: Reading, views: np.ndarray, classes: np.ndarray, draws: bool
) -> np.ndarray:
    """Return each cell's posterior mean slopes, then its emission if it ``draws``, by class."""
    alphabet, (_, *shape, size) = planes[0].alphabet, reading.cells.statistics.shape
    expected = np.empty((len(views), *shape, (1 + draws) * size))
    for k in np.unique(classes).tolist():
        plane, own = planes[k], classes == k
        # A statistic of probability zero is never seen with its state, so its slope is moot.
        slopes = np.nan_to_num(alphabet.slopes(plane.emissions), neginf=0)
        values = np.hstack([slopes, plane.emissions]) if draws else slopes
        expected[own] = reading.chart(plane).mean_cells(reading.cells[views[own]], values)
    expected[np.isnan(expected)] = 0
    return expected


def _drawn(alphabet: Alphabet, emissions: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the pictures that are expected, given an emission for each image's cells."""
    _, n_rows, n_columns, size = emissions.shape
    cell_of = per_pixel(np.arange(n_rows * n_columns).reshape(1, n_rows, n_columns), grid)[0]
    return np.array([alphabet.draw(cells.reshape(-1, size), cell_of, grid) for cells in emissions])


def _towards_details(shares: np.ndarray, pictures: np.ndarray, reach: float) -> np.ndarray:
    """Move each share to the pixels within reach that stand out most in a picture."""

    def blurred(maps: np.ndarray, reach: float = reach, mode: str = "constant") -> np.ndarray:
        size = 1, *(2 * round(1.2 * reach) + 1,) * 2  # two boxes cost the same at any reach
        return uniform_filter(uniform_filter(maps, size, mode=mode), size, mode=mode)

    channels = np.moveaxis(pictures, 3, 0)
    squares = np.sum([(c - blurred(c, _SURROUNDINGS * reach, "reflect")) ** 2 for c in channels], 0)
    usual = squares.mean((1, 2), keepdims=True)
    appeal = squares / np.where(usual > 0, usual, 1) + _LEAST_APPEAL
    return appeal * blurred(shares / blurred(appeal))
