"""Scores, counts, parses and imputations of whole batches, in chunks spread over joblib."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from .._images import Images
from .._parallel import chunk_slices, parallel_map
from .._resampling import border_of, resample, turn
from ..lanes.simd import LANES
from ..structure import Counts, ParseTree
from .figures import known_median
from .intake import Taken
from .parses import placed_tree
from .plane import Plane, Reading, own_shape, read, take_in

_CHUNK_BYTES = 2**24
_CHUNK_IMAGES, _FEWEST_DESCRIBED = 128, 32
_MOST_VALUES = 2**24  # in a chunk of several images, even if lanes then stay idle
_CHUNK_OPERATIONS = 2e9  # a kernel cannot be interrupted, so each call has to be short


def chunks_for(grammar: Plane, images: Any, *aligned: np.ndarray) -> list[tuple[Any, ...]]:
    """Cut a batch, and arrays aligned with it, into pieces of work."""
    most = _CHUNK_IMAGES
    for plane in grammar.planes:
        shape = own_shape(grammar, plane, _first_shape(images))
        image_bytes = 8 * plane.alphabet.values_per_image(shape, plane.emissions.shape[1])
        image_bytes = max(image_bytes, 8 * math.prod(_first_shape(images)))
        n_operations = plane.charts.for_shape(shape).plan.n_operations + 1
        most = min(most, _CHUNK_BYTES // image_bytes, int(_CHUNK_OPERATIONS / n_operations))
    # Terminals that describe whole cells have set-up work for each chunk.
    fewest = LANES if grammar.alphabet.is_density else min(_FEWEST_DESCRIBED, max(most, LANES))
    fewest = min(fewest, max(_MOST_VALUES // math.prod(_first_shape(images)), 1))
    slices = chunk_slices(len(images), most, fewest)
    return [tuple(array[rows] for array in (images, *aligned)) for rows in slices]


def _first_shape(images: Any) -> tuple[int, ...]:
    return images[0].shape if isinstance(images, list) else images.shape[1:]


def finite_log_partition(grammar: Plane, shape: tuple[int, ...]) -> float:
    """Return the log partition, or raise if no image has this shape."""
    if np.isneginf(total := log_partition(grammar, shape)):
        raise ValueError(f"The grammar cannot produce any image of shape {tuple(shape[:2])}.")
    return total


def log_partition(grammar: Plane, shape: tuple[int, ...]) -> float:
    """Return the score of an image with no observed pixel."""
    return sum(
        plane.weight * plane.charts.log_partition(own_shape(grammar, plane, shape))
        for plane in grammar.planes
    )


def log_likelihoods(
    grammars: Sequence[Plane],
    images: Images,
    normalize: bool,
    n_jobs: int | None,
    progress: str | None = None,
) -> np.ndarray:
    """Score images, one column a grammar. The grammars differ only in what EM fits."""
    offsets = log_partitions(grammars, images) if normalize else 0
    tasks = [(grammars, *chunk) for chunk in chunks_for(grammars[0], images)]
    return np.concatenate(list(parallel_map(_score_chunk, tasks, n_jobs, progress))) - offsets


def log_partitions(grammars: Sequence[Plane], images: Images) -> np.ndarray:
    """Return each grammar's log partition for these images, and make it ready for them."""
    for grammar in grammars:
        _prepare(grammar, _first_shape(images))
    return np.array([finite_log_partition(grammar, _first_shape(images)) for grammar in grammars])


def _prepare(grammar: Plane, shape: tuple[int, ...]) -> None:
    """Build the charts, or refuse them, once rather than in every thread."""
    for plane in grammar.planes:
        plane.charts.for_shape(own_shape(grammar, plane, shape))


def coherences(
    grammar: Plane, images: np.ndarray, n_jobs: int | None, progress: str | None
) -> np.ndarray:
    """Return each image's log probability, less the marginal ones of its four quarters."""
    offset = finite_log_partition(grammar, images.shape[1:])
    found = map_chunks(_coherence_chunk, grammar, images, n_jobs, progress)
    return np.concatenate(list(found)) + 3 * offset


def total_counts(
    grammar: Plane,
    chunks: Sequence[tuple[Any, ...]],
    shape: tuple[int, ...],
    n_jobs: int | None,
) -> Counts:
    """Sum the expected counts of (images, weights) chunks in order. Images may be read already."""
    _prepare(grammar, shape)
    counts = reduce(add, parallel_map(_count_chunk, [(grammar, *c) for c in chunks], n_jobs))
    if np.isneginf(counts.log_likelihood):
        raise ValueError(
            "The grammar cannot produce some of the images. Its log_likelihood is -inf for those."
        )
    return counts


def parse_all(
    grammar: Plane, images: Images, normalize: bool = True, n_jobs: int | None = None
) -> list[ParseTree]:
    """Return the likeliest tree of each image."""
    found = map_chunks(_parse_chunk, grammar, images, n_jobs)
    trees = [tree for chunk in found for tree in chunk]
    offset = log_partition(grammar, _first_shape(images)) if normalize else 0
    return [replace(tree, log_probability=tree.log_probability - offset) for tree in trees]


def impute_all(grammar: Plane, images: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return the images with each NaN replaced by its posterior mean."""
    filled = map_chunks(_impute_chunk, grammar, images, n_jobs)
    return np.concatenate(list(filled))


def map_chunks(
    work: Callable[..., Any],
    grammar: Plane,
    images: Images,
    n_jobs: int | None,
    progress: str | None = None,
) -> Iterator[Any]:
    """Yield ``work(grammar, chunk)`` for each chunk of the images."""
    tasks = [(grammar, *chunk) for chunk in chunks_for(grammar, images)]
    return parallel_map(work, tasks, n_jobs, progress)


def observed_shares(taken: Taken) -> np.ndarray:
    """Return the share of each image that is not NaN."""
    return 1 - np.isnan(taken.pixels).mean((1, 2, 3))


class ChunkScores(NamedTuple):
    """Each image's ``log P(u)`` under each grammar, and for each plane the same of every view."""

    totals: np.ndarray
    by_view: list[np.ndarray]


def chunk_scores(
    grammars: Sequence[Plane], taken: Taken, readings: Sequence[Reading]
) -> ChunkScores:
    """Score a chunk that has been read in each plane's terminals."""
    totals, by_view = -np.outer(observed_shares(taken), [g.handicap for g in grammars]), []
    for reading, *planes in zip(readings, *(grammar.planes for grammar in grammars), strict=True):
        by_view.append(reading.scores(planes))
        totals += planes[0].weight * reading.views.log_sums(by_view[-1])
    return ChunkScores(totals, by_view)


def _score_chunk(grammars: Sequence[Plane], images: Images) -> np.ndarray:
    taken = take_in(grammars[0], images)
    return chunk_scores(
        grammars, taken, [read(plane, taken) for plane in grammars[0].planes]
    ).totals


def _coherence_chunk(grammar: Plane, images: np.ndarray) -> np.ndarray:
    rows, columns = np.indices((*images.shape[1:3], 1))[:2]
    quarter = 2 * (rows >= images.shape[1] // 2) + (columns >= images.shape[2] // 2)
    whole = _score_chunk([grammar], images)[:, 0]
    apart = sum(
        _score_chunk([grammar], np.where(quarter == k, images, np.nan))[:, 0] for k in range(4)
    )
    return whole - np.where(np.isneginf(whole), 0, apart)


def _count_chunk(grammar: Plane, images: Any, weights: np.ndarray) -> Counts:
    reading = images if isinstance(images, Reading) else read(grammar, take_in(grammar, images))
    views, chart = reading.views, reading.chart(grammar)
    if views.n_each == 1:
        counts = chart.count(reading.cells, weights)
        total = counts.log_likelihood + np.sum(weights * reading.base)
    else:  # the box is hidden too
        scores = reading.scores([grammar])[:, 0]
        counts = chart.count(reading.cells, weights[views.image] * views.posterior(scores))
        total = np.sum(weights * views.log_sums(scores))
    return replace(counts, log_likelihood=float(total))


def _parse_chunk(grammar: Plane, images: Images) -> list[ParseTree]:
    """Return the trees of the grammar's own plane, with the probability of all planes' trees."""
    taken, trees = take_in(grammar, images), list[ParseTree]()
    totals = -grammar.handicap * observed_shares(taken)
    for plane in grammar.planes:
        reading = read(plane, taken)
        found = reading.chart(plane).best_trees(reading.cells)
        scores = reading.base + [tree.log_probability for tree in found]
        best = reading.views.best(scores)
        totals += plane.weight * scores[best]
        trees = trees or [
            placed_tree(
                replace(found[view], angle=float(reading.views.degrees[view])),
                reading.boxes.take(view),
                image.shape[:2],
            )
            for view, image in zip(best, images, strict=True)
        ]
    return [
        replace(tree, log_probability=float(total), state_names=grammar.state_names)
        for tree, total in zip(trees, totals, strict=True)
    ]


def _impute_chunk(grammar: Plane, images: np.ndarray) -> np.ndarray:
    pixels, kept = np.array(images, float), slice(None)
    if grammar.intake is not None:  # holes are filled in the image's own polarity and place
        grammar = replace(grammar, intake=replace(grammar.intake, ground=None))
    reading = read(grammar, take_in(grammar, pixels))
    best = (
        reading.views.best(reading.scores([grammar])[:, 0])
        if grammar.frame
        else np.arange(len(pixels))
    )
    cell_means = partial(reading.chart(grammar).mean_cells, reading.cells[best])
    means = grammar.alphabet.posterior_means(
        reading.views.pixels[best], grammar.emissions, reading.grid, cell_means
    )
    if np.isnan(means).any():
        raise ValueError("The grammar cannot produce the observed pixels of some of the images.")
    if grammar.frame or grammar.intake:
        whole = reading.boxes.take(best).inverse(pixels.shape[1:], means.shape[1:])
        means = turn(means, -reading.views.degrees[best])
        means = resample(means, whole, pixels.shape[1:3], known_median(border_of(means)))
    if grammar.intake and 1 < means.shape[3] < pixels.shape[3]:
        kept = slice(*grammar.intake.kept)
    np.copyto(pixels[..., kept], means, where=np.isnan(pixels[..., kept]))
    return pixels
