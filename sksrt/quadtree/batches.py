"""A batch of images worked through in fixed chunks, so that memory is flat in their number."""

from collections.abc import Callable

import numpy as np

from .._images import Images
from .._parallel import chunk_slices, parallel_map
from .model import Model
from .wild import without_wild_values

_CHUNKS_IN_A_TASK, _VALUES_IN_A_TASK = 16, 2**21

RowMaker = Callable[[np.ndarray, int | None], np.ndarray]  # takes images and n_jobs


def map_images(
    function: RowMaker, model: Model, images: Images, n_jobs: int | None, progress: str | None
) -> np.ndarray:
    """Return one row for each image, made from its values that are not wild.

    Workers share out the images, or the tiles of one that is alone.
    """
    if isinstance(images, list):
        shares = [slice(index, index + 1) for index in range(len(images))]
        batches = [image[None] for image in images]
    else:
        step = model.images_at_once(*images.shape[1:3])
        most = min(step * _CHUNKS_IN_A_TASK, _VALUES_IN_A_TASK // images[0].size)
        shares = chunk_slices(len(images), most, step)
        batches = [images[share] for share in shares]
    tasks = [(function, model, batch, n_jobs if len(shares) == 1 else 1) for batch in batches]
    for share, rows in zip(shares, parallel_map(_map_share, tasks, n_jobs, progress), strict=True):
        if len(shares) == 1:
            return rows
        if share.start == 0:
            result = np.empty((len(images), *rows.shape[1:]), rows.dtype)
        result[share] = rows
    return result


def _map_share(
    function: RowMaker, model: Model, images: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    step = model.images_at_once(*images.shape[1:3])
    chunks = (images[start : start + step] for start in range(0, len(images), step))
    rows = [function(without_wild_values(chunk, model.value_range), n_jobs) for chunk in chunks]
    return rows[0] if len(rows) == 1 else np.concatenate(rows)
