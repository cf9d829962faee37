"""Scores, counts, parses and imputations of whole batches, in chunks spread over joblib."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from .._parallel import chunk_slices, parallel_map
from ..lanes.simd import LANES
from ..structure import Counts, ParseTree
from .plane import Plane, read

_CHUNK_BYTES = 2**24
_CHUNK_IMAGES = 128
_CHUNK_OPERATIONS = 2e9  # a kernel cannot be interrupted, so each call has to be short


def chunks_for(grammar: Plane, images: Any, *aligned: np.ndarray) -> list[tuple[Any, ...]]:
    """Cut a batch, and arrays aligned with it, into pieces of work."""
    image_bytes = 8 * images.shape[1] * images.shape[2] * grammar.emissions.shape[1]
    n_operations = grammar.charts.for_shape(images.shape[1:]).plan.n_operations + 1
    most = min(_CHUNK_IMAGES, _CHUNK_BYTES // image_bytes, int(_CHUNK_OPERATIONS / n_operations))
    slices = chunk_slices(len(images), most, LANES)
    return [tuple(array[rows] for array in (images, *aligned)) for rows in slices]


def finite_log_partition(grammar: Plane, shape: tuple[int, ...]) -> float:
    """Return the log partition, or raise if no image has this shape."""
    if np.isneginf(log_partition := grammar.charts.log_partition(shape)):
        raise ValueError(f"The grammar cannot produce any image of shape {tuple(shape[:2])}.")
    return log_partition


def log_likelihoods(
    grammars: Sequence[Plane],
    images: np.ndarray,
    normalize: bool,
    n_jobs: int | None,
    progress: str | None = None,
) -> np.ndarray:
    """Score images, one column a grammar. The grammars share their alphabet and grid."""
    shape = images.shape[1:]
    for grammar in grammars:
        grammar.charts.for_shape(shape)  # built, or refused, once rather than in every thread
    offsets = [finite_log_partition(grammar, shape) if normalize else 0 for grammar in grammars]
    tasks = [(grammars, *chunk) for chunk in chunks_for(grammars[0], images)]
    return np.concatenate(list(parallel_map(_score_chunk, tasks, n_jobs, progress))) - offsets


def coherences(
    grammar: Plane, images: np.ndarray, n_jobs: int | None, progress: str | None
) -> np.ndarray:
    """Return each image's log probability, less the marginal ones of its four quarters."""
    offset = finite_log_partition(grammar, images.shape[1:])
    found = _map(_coherence_chunk, grammar, images, n_jobs, progress)
    return np.concatenate(list(found)) + 3 * offset


def total_counts(
    grammar: Plane,
    chunks: Sequence[tuple[Any, ...]],
    shape: tuple[int, ...],
    n_jobs: int | None,
) -> Counts:
    """Sum the expected counts of (images, weights) chunks, in order."""
    grammar.charts.for_shape(shape)  # EM reuses its chunks with each new grammar
    counts = reduce(add, parallel_map(_count_chunk, [(grammar, *c) for c in chunks], n_jobs))
    if np.isneginf(counts.log_likelihood):
        raise ValueError(
            "The grammar cannot produce some of the images. Its log_likelihood is -inf for those."
        )
    return counts


def parse_all(
    grammar: Plane, images: np.ndarray, normalize: bool = True, n_jobs: int | None = None
) -> list[ParseTree]:
    """Return the likeliest tree of each image."""
    found = _map(_parse_chunk, grammar, images, n_jobs)
    trees = [tree for chunk in found for tree in chunk]
    offset = grammar.charts.log_partition(images.shape[1:]) if normalize else 0
    return [replace(tree, log_probability=tree.log_probability - offset) for tree in trees]


def impute_all(grammar: Plane, images: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return the images with each NaN replaced by its posterior mean."""
    filled = _map(_impute_chunk, grammar, images, n_jobs)
    return np.concatenate(list(filled))


def _map(
    work: Callable[..., Any],
    grammar: Plane,
    images: np.ndarray,
    n_jobs: int | None,
    progress: str | None = None,
) -> Iterator[Any]:
    tasks = [(grammar, *chunk) for chunk in chunks_for(grammar, images)]
    return parallel_map(work, tasks, n_jobs, progress)


def _score_chunk(grammars: Sequence[Plane], images: np.ndarray) -> np.ndarray:
    pixels, statistics = read(grammars[0], images)
    scores = [grammar.charts.for_shape(pixels.shape[1:]).score(statistics) for grammar in grammars]
    return np.stack(scores, -1) + grammars[0].alphabet.log_base(pixels)[:, None]


def _coherence_chunk(grammar: Plane, images: np.ndarray) -> np.ndarray:
    rows, columns = np.indices((*images.shape[1:3], 1))[:2]
    quarter = 2 * (rows >= images.shape[1] // 2) + (columns >= images.shape[2] // 2)
    whole = _score_chunk([grammar], images)[:, 0]
    apart = sum(
        _score_chunk([grammar], np.where(quarter == k, images, np.nan))[:, 0] for k in range(4)
    )
    return whole - np.where(np.isneginf(whole), 0, apart)


def _count_chunk(grammar: Plane, images: Any, weights: np.ndarray) -> Counts:
    pixels, statistics = read(grammar, images)
    counts = grammar.charts.for_shape(pixels.shape[1:]).count(statistics, weights)
    base = np.sum(weights * grammar.alphabet.log_base(pixels))
    return replace(counts, log_likelihood=float(counts.log_likelihood + base))


def _parse_chunk(grammar: Plane, images: np.ndarray) -> list[ParseTree]:
    pixels, statistics = read(grammar, images)
    trees = grammar.charts.for_shape(pixels.shape[1:]).best_trees(statistics)
    return [
        replace(
            tree,
            log_probability=float(tree.log_probability + base),
            state_names=grammar.state_names,
        )
        for tree, base in zip(trees, grammar.alphabet.log_base(pixels), strict=True)
    ]


def _impute_chunk(grammar: Plane, images: np.ndarray) -> np.ndarray:
    pixels, statistics = read(grammar, images)
    chart = grammar.charts.for_shape(pixels.shape[1:])
    means = chart.mean_cells(statistics, grammar.alphabet.mean(grammar.emissions))
    if np.isnan(means).any():
        raise ValueError("The grammar cannot produce the observed pixels of some of the images.")
    for axis, lines in enumerate(chart.lines, 1):
        means = np.repeat(means, np.diff(lines), axis)
    return np.where(np.isnan(pixels), means, pixels)
