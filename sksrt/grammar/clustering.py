"""k-means on every region of a tree, with eight images in the lanes."""

import numpy as np

from .._jit import kernel
from .matmul import matmul
from .simd import LANES, empty_lanes, if_above, larger, load, splat, store

P = dict(lloyd=3, gap=1e-3)


@kernel(fastmath={"reassoc"})
def _seed(
    points: np.ndarray,
    begin: int,
    end: int,
    order: np.ndarray,
    centres: np.ndarray,
    most: int,
    gap: float,
) -> int:
    """Take the first points that differ as centres, and return how many there are."""
    size, n_centres = end - begin, 0
    for index in order:
        point, is_new = points[index, begin:end], True
        for other in range(n_centres):
            centre, distance = centres[other * size :], 0.0
            for k in range(size):
                distance += (point[k] - centre[k]) ** 2
            if distance < gap:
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


@kernel(fastmath={"reassoc"})
def _cluster_regions(
    points: np.ndarray,
    lanes: np.ndarray,
    regions: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    steps: int,
    gap: float,
) -> None:
    n_points, n_features = points.shape
    n_batches, most = len(lanes) // n_features, max(regions[:, 2])
    centres, lengths = np.empty(most * n_features), np.empty(most)
    products, nearest = np.empty((most * n_batches, LANES)), np.empty((1, LANES))
    for region in range(len(regions)):
        begin, end = regions[region, 0], regions[region, 1]
        size, label = end - begin, labels[region]
        n_centres = _seed(points, begin, end, order[region], centres, regions[region, 2], gap)
        for remaining in range(steps, -1, -1):
            shape = n_centres, n_batches, size
            out, batches = (products, 0, 1, n_centres), (lanes, begin, 1, n_features)
            matmul(None, out, (centres, 0, size, 1), batches, shape)
            for j in range(n_centres):
                centre, length = centres[j * size :], 0.0
                for k in range(size):
                    length += centre[k] ** 2
                lengths[j] = length
            for batch in range(n_batches):
                best, winner = splat(-np.inf), splat(0.0)
                for j in range(n_centres):
                    closeness = load(products, batch * n_centres + j) - lengths[j] / 2
                    winner = if_above(closeness, best + _TIE, j, winner)
                    best = larger(closeness, best)
                store(nearest, 0, winner)
                for lane in range(min(LANES, n_points - batch * LANES)):
                    label[batch * LANES + lane] = nearest[0, lane]
            members, renamed = np.zeros(n_centres), np.zeros(n_centres, np.int64)
            for index in range(n_points):
                members[label[index]] += 1
            n_centres = 0
            for j in range(len(members)):
                renamed[j] = n_centres
                n_centres += members[j] > 0
            centres[: n_centres * size] = 0
            for index in range(n_points):
                share, label[index] = 1 / members[label[index]], renamed[label[index]]
                if remaining:
                    centre, point = centres[label[index] * size :], points[index, begin:end]
                    for k in range(size):
                        centre[k] += share * point[k]


_TIE = 1e-6  # rounding must not decide between centres that are equally near


def cluster_regions(
    points: np.ndarray, regions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Label the points once for each (begin, end, most clusters) range of their features.

    Labels count from 0 with none unused. Points that are alike need fewer clusters.
    """
    n_points, n_features = points.shape
    padded = np.pad(points, ((0, -n_points % LANES), (0, 0)))
    lanes = empty_lanes(padded.size // LANES)
    lanes.reshape(-1, n_features, LANES)[:] = padded.reshape(-1, LANES, n_features).swapaxes(1, 2)
    order = rng.permuted(np.tile(np.arange(n_points, dtype=np.int32), (len(regions), 1)), axis=1)
    labels = np.empty((len(regions), n_points), np.int32)
    _cluster_regions(padded[:n_points], lanes, regions, order, labels, P["lloyd"], P["gap"])
    return labels
