"""Each pixel's share of the log odds between two grammars.

A log likelihood is the posterior mean of what the cells' terminals score, less what the posterior
over trees costs in rules. The first part belongs to pixels. The second belongs to none, and is
spread evenly over those that are observed, so that the map sums to the log odds exactly.
"""

from collections.abc import Sequence

import numpy as np

from .._images import Images, group_by_size
from .._parallel import parallel_map
from .._resampling import carry_back, turn
from .inference import chunk_scores, chunks_for, log_partitions
from .plane import Plane, Reading, read, take_in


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
    maps = [np.zeros(image.shape[:2]) for image in images]
    for index, (reading, by_view) in enumerate(zip(readings, found.by_view, strict=True)):
        planes, slopes = (
            [grammar.planes[index] for grammar in grammars],
            0 * reading.cells.statistics,
        )
        for sign, classes in (1, chosen), (-1, rivals):
            own = classes[reading.views.image]
            views = reading.views.best(by_view[np.arange(len(own)), own])
            slopes[views] += sign * _expected_slopes(planes, reading, views, classes)
        views = np.flatnonzero(slopes.any((1, 2, 3)))
        if not len(views):
            continue
        shares = planes[0].alphabet.pixel_shares(
            reading.views.pixels[views], reading.grid, slopes[views]
        )
        shares = turn(shares[..., None], -reading.views.degrees[views])[..., 0]
        for view, share in zip(views, planes[0].weight * shares, strict=True):
            picture = maps[reading.views.image[view]]
            picture += carry_back(share[None], reading.boxes.take([view]), picture.shape)[0]
    for alike, batch in group_by_size(images):
        is_known = ~np.isnan(batch).all(3)
        for row, known in zip(alike, is_known, strict=True):
            maps[row] *= known
            known |= not known.any()
            maps[row] += known * (odds[row] - maps[row].sum()) / known.sum()
    return maps


def _expected_slopes(
    planes: Sequence[Plane], reading: Reading, views: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Return the posterior mean of the slopes in each cell of some views, each under its class."""
    expected = np.empty_like(reading.cells.statistics[views])
    for k in np.unique(classes).tolist():
        plane, own = planes[k], classes == k
        # A statistic of probability zero is never seen with its state, so its slope is moot.
        slopes = np.nan_to_num(plane.alphabet.slopes(plane.emissions), neginf=0)
        expected[own] = reading.chart(plane).mean_cells(reading.cells[views[own]], slopes)
    return np.nan_to_num(expected)
