"""A batch of images worked through in fixed chunks, so that memory is flat in their number."""

from collections.abc import Callable

import numpy as np

from .._parallel import chunk_slices, parallel_map

_CHUNKS_IN_A_TASK = 16

RowMaker = Callable[[np.ndarray, int | None], np.ndarray]  # takes images and n_jobs


def map_images(
    function: RowMaker, images: np.ndarray, step: int, n_jobs: int | None, progress: str | None
) -> np.ndarray:
    """Return one row for each image, made ``step`` at a time.

    Workers share out the images, or the tiles of one that is alone.
    """
    shares = chunk_slices(len(images), step * _CHUNKS_IN_A_TASK if step > 1 else 1, step)
    tasks = [(function, images[share], step, n_jobs if len(shares) == 1 else 1) for share in shares]
    for share, rows in zip(shares, parallel_map(_map_share, tasks, n_jobs, progress), strict=True):
        if share.start == 0:
            result = np.empty((len(images), *rows.shape[1:]), rows.dtype)
        result[share] = rows
    return result


def _map_share(function: RowMaker, images: np.ndarray, step: int, n_jobs: int | None) -> np.ndarray:
    starts = range(0, len(images), step)
    return np.concatenate([function(images[start : start + step], n_jobs) for start in starts])
