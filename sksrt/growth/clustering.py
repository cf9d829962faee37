"""k-means on every region of a tree, with one image in each lane.

A grammar needs hundreds of small clusterings of the same images. On those of an MNIST class this
is 2.8 times as fast as scikit-learn's KMeans with the same number of steps.

Points and centres are whole numbers in float32. Their products are then exact, so neither the
order of the features nor the images' scale can tip a near tie.
"""

from functools import partial

import numpy as np

from .._jit import kernel, subroutine
from .._parallel import count_workers, interruptibly, parallel_map
from ..lanes.matmul import Matrix, Product, matmul
from ..lanes.simd import LANES, empty_lanes

# A range of features, its most clusters, and where in the shuffled points its seeds begin.
REGION = np.dtype([(name, np.int64) for name in ("begin", "end", "most", "first_seed")])
_STEPS = 3
_ALIKE = 60  # the squared distance, in whole units, below which a point seeds no new centre
_UNIT = 80 * np.pi  # irrational, so that no simple fraction lands halfway between whole numbers
_SHARES = 13  # a prime, so that each share gets regions of all sizes
_WIDTH = 2 * LANES
_BATCHES = 4  # assigned together, so that their products stay in the cache


@subroutine(fastmath=True)
def _seed(
    points: np.ndarray,
    begin: int,
    end: int,
    order: np.ndarray,
    centres: np.ndarray,
    most: int,
) -> int:
    """Take the first points that differ as centres, and return how many there are."""
    size, n_centres = end - begin, 0
    for index in order:
        point, is_new = points[index, begin:end], True
        for other in range(n_centres):
            centre, distance = centres[other * size :], np.float32(0)
            for k in range(size):
                distance += (point[k] - centre[k]) ** 2
            if distance < _ALIKE:
                is_new = False
                break
        if is_new:
            centre = centres[n_centres * size :]
            for k in range(size):
                centre[k] = point[k]
            n_centres += 1
            if n_centres == most:
                break
    return n_centres


@subroutine(fastmath=True)
def _assign(
    lanes: np.ndarray,
    begin: int,
    size: int,
    centres: np.ndarray,
    n_centres: int,
    labels: np.ndarray,
) -> None:
    """Label each point with its nearest centre. ``labels`` has a whole number of batches."""
    n_batches = len(labels) // _WIDTH
    n_features, span = len(lanes) // n_batches, _BATCHES * _WIDTH
    products, best = (
        np.empty((n_centres * _BATCHES, _WIDTH), np.float32),
        np.empty(span, np.float32),
    )
    by_centre, halves = products.reshape(n_centres, span), np.empty(n_centres, np.float32)
    for j in range(n_centres):
        centre, length = centres[j * size :], np.float32(0)
        for k in range(size):
            length += centre[k] ** 2
        halves[j] = length / 2
    for batch in range(0, n_batches, _BATCHES):
        points, winners = (
            Matrix(lanes, batch * n_features + begin, 1, n_features),
            labels[batch * _WIDTH :],
        )
        matmul(
            Matrix(products, 0, _BATCHES, 1),
            Matrix(centres, 0, size, 1),
            points,
            Product(n_centres, _BATCHES, size),
        )
        best.fill(-1e30)
        for j in range(n_centres):
            row, half, label = by_centre[j], halves[j], np.int32(j)
            for k in range(len(best)):
                closeness = row[k] - half
                winners[k] = label if closeness > best[k] else winners[k]
                best[k] = max(best[k], closeness)


@subroutine(fastmath=True)
def _update(
    points: np.ndarray,
    begin: int,
    end: int,
    centres: np.ndarray,
    n_centres: int,
    labels: np.ndarray,
) -> int:
    """Drop unused labels, move each centre to its points' mean, and return how many are left."""
    members, renamed = np.zeros(n_centres, np.int32), np.zeros(n_centres, np.int32)
    for index in range(len(points)):
        members[labels[index]] += 1
    size, n_used = end - begin, 0
    for j in range(n_centres):
        count = members[j]
        renamed[j], members[n_used] = n_used, count
        n_used += count > 0
    centres[: n_used * size].fill(0)
    for index in range(len(points)):
        labels[index] = renamed[labels[index]]
        centre, point = centres[labels[index] * size :], points[index, begin:end]
        for k in range(size):
            centre[k] += point[k]
    for j in range(n_used):
        centre, share = centres[j * size :], 1 / members[j]
        for k in range(size):
            centre[k] = np.rint(centre[k] * share)
    return n_used


@kernel()
def _cluster(
    points: np.ndarray,
    lanes: np.ndarray,
    regions: np.ndarray,
    order: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
) -> None:
    for region in range(len(regions)):
        begin, end = regions[region].begin, regions[region].end
        most, start = regions[region].most, regions[region].first_seed
        n_centres = _seed(points, begin, end, order[start : start + len(points)], centres, most)
        for _ in range(_STEPS):
            _assign(lanes, begin, end - begin, centres, n_centres, labels[region])
            n_centres = _update(points, begin, end, centres, n_centres, labels[region])


def _n_operations(regions: np.ndarray, n_points: int) -> float:
    return n_points * np.sum(regions["most"] * (regions["end"] - regions["begin"])) / _WIDTH


def _cluster_share(
    points: np.ndarray, lanes: np.ndarray, regions: np.ndarray, order: np.ndarray
) -> np.ndarray:
    centres = np.empty(
        np.max(regions["most"] * (regions["end"] - regions["begin"]), initial=0), np.float32
    )
    labels = np.zeros((len(regions), lanes.size // points.shape[1]), np.int32)
    work = partial(_cluster, points, lanes, regions, order, centres, labels)
    interruptibly(work, _n_operations(regions, len(points)))
    return labels


def cluster_regions(
    points: np.ndarray, regions: np.ndarray, rng: np.random.Generator, n_jobs: int | None
) -> np.ndarray:
    """Label the points once for each ``REGION`` of their features.

    Labels count from 0 with none unused. Points that are alike need fewer clusters.
    """
    n_points, n_features = points.shape
    whole = np.zeros((n_points + -n_points % (_BATCHES * _WIDTH), n_features), np.float32)
    np.rint(points * _UNIT, out=whole[:n_points], casting="same_kind")
    lanes = empty_lanes(whole.size // _WIDTH).view(np.float32)
    lanes.reshape(-1, n_features, _WIDTH)[:] = whole.reshape(-1, _WIDTH, n_features).swapaxes(1, 2)
    # Each region takes its seeds from another place in one shuffled cycle of the points.
    order = np.tile(rng.permutation(n_points), 2)
    regions = regions.copy()
    regions["first_seed"] = rng.integers(n_points, size=len(regions))
    n_shares = 1 if count_workers(n_jobs) == 1 else _SHARES
    shares = [regions[k::n_shares].copy() for k in range(n_shares)]
    tasks = [(whole[:n_points], lanes, share, order) for share in shares]
    labels = np.empty((len(regions), n_points), np.int32)
    for k, found in enumerate(parallel_map(_cluster_share, tasks, n_jobs)):
        labels[k::n_shares] = found[:, :n_points]
    return labels
