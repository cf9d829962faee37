"""First guesses at the textures: clusters of cells whose surroundings look alike."""

import numpy as np
from scipy.ndimage import gaussian_filter

from ..forest import sum_squares
from ..normal_gamma import unpack
from .layers import Cells
from .mixture import Appraisal, Textures

_POOL = 2  # cells along the side of a point
_BLUR = 1.5  # in points
_MOST_FEATURES = 24
_LLOYD_STEPS = 6


class Survey:
    """A description of the surroundings of each square of a few cells, which is one *point*."""

    def __init__(self, plain: Textures, appraisal: Appraisal, cells: Cells) -> None:
        n_images, rows, columns = cells.grid
        item, row, column = np.indices(cells.grid).reshape(3, -1)
        grid = n_images, -(-rows // _POOL), -(-columns // _POOL)
        self.point_of_cell = np.ravel_multi_index((item, row // _POOL, column // _POOL), grid)
        features = np.vstack([_cell_features(plain, appraisal, cells), cells.is_known])
        pooled = sum_squares(features.reshape(-1, *cells.grid), _POOL).reshape(len(features), -1)
        self.is_known = pooled[-1] > 0
        blurred = gaussian_filter(pooled.reshape(-1, *grid), _BLUR, axes=(2, 3), truncate=3)
        blurred = blurred.reshape(len(blurred), -1)
        points = (blurred[:-1] / np.maximum(blurred[-1], 1e-9)).T
        points -= points[self.is_known].mean(0)
        self.points = points @ _principal_axes(points[self.is_known])[:, :_MOST_FEATURES]

    def cluster(self, n_clusters: int) -> np.ndarray:
        """Return each cell's cluster. The widest is halved in turn, so nothing is random."""
        points = self.points[self.is_known]
        labels = np.zeros(len(points), np.intp)
        for new in range(1, n_clusters):
            spreads = [_spread(points[labels == label]) for label in range(new)]
            members = np.flatnonzero(labels == np.argmax(spreads))
            labels[members[_halves(points[members])]] = new
        centres = _refined_centres(points, labels)
        return _nearest(self.points, centres)[self.point_of_cell]

    def halve(self, members: np.ndarray) -> np.ndarray:
        """Mark one of two clusters among some cells."""
        chosen, inverse = np.unique(self.point_of_cell[members], return_inverse=True)
        return _halves(self.points[chosen])[inverse]

    def nearest_stroke(
        self, members: np.ndarray, strokes: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Return the index of the class whose strokes, among some cells, each is most like."""
        points = self.points[self.point_of_cell[members]]
        centres = np.array([points[strokes == each].mean(0) for each in classes])
        is_drawn = np.isin(strokes, classes)
        return np.where(is_drawn, np.searchsorted(classes, strokes), _nearest(points, centres))


def _cell_features(plain: Textures, appraisal: Appraisal, cells: Cells) -> np.ndarray:
    """Describe each cell by the directions in which it pulls one texture: its Fisher scores."""
    features = []
    for index, (layer, statistics) in enumerate(zip(plain.layers, cells.statistics, strict=True)):
        sizes, shape, rate = statistics[-1], plain.shape[0, 0, index], plain.rate[0, 0, index]
        tau = (shape + sizes / 2) / (rate * appraisal.growths[index][0, 0])
        # Row t of this matrix reads the product of tap t and the error out of a triangle.
        pulls = (unpack(np.eye(len(statistics) - 2))[:, :-1] @ plain.filters(index)[0]).T
        curvature = unpack(statistics[:-2] @ tau)[:-1, :-1] + layer.prior.precision * tau.mean()
        whitened = np.linalg.solve(np.linalg.cholesky(curvature / len(tau)), pulls)
        scores = [*(whitened @ statistics[:-2] * tau)]
        for values in np.log(tau), statistics[-2] / np.maximum(sizes, 1):
            known = values[sizes > 0] if sizes.any() else values
            scores.append((values - known.mean()) / max(known.std(), 1e-3) * (sizes > 0))
        features += scores
    return np.array(features)


def _spread(points: np.ndarray) -> float:
    return float(np.sum((points - points.mean(0)) ** 2)) if len(points) else 0.0


def _principal_axes(points: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(points.T @ points)[1][:, ::-1]


def _halves(points: np.ndarray) -> np.ndarray:
    """Cut across the widest direction, and refine. The first point is never marked."""
    if _spread(points) <= 1e-9 * len(points):
        return np.zeros(len(points), bool)
    centred = points - points.mean(0)
    labels = (centred @ _principal_axes(centred)[:, 0] > 0).astype(np.intp)
    labels = _nearest(points, _refined_centres(points, labels))
    return labels != labels[0]


def _refined_centres(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    for _ in range(_LLOYD_STEPS):
        members = 1.0 * (labels == np.flatnonzero(np.bincount(labels))[:, None])
        centres = members @ points / members.sum(1, keepdims=True)
        labels = _nearest(points, centres)
    return centres


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (points @ centres.T - (centres**2).sum(1) / 2).argmax(1)
