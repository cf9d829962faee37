"""The pieces of growth, against scipy, scikit-learn and known processes."""

import numpy as np
import pytest
from scipy import ndimage
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from sksrt import SRTClassifier
from sksrt.datasets import make_noisy_digits
from sksrt.grammar.clustering import cluster_regions
from sksrt.grammar.distortion import distort
from sksrt.grammar.edges import Edges


def test_edge_counts_rebuild_the_sobel_gradient():
    images = np.random.default_rng(0).random((11, 7, 9))
    counts = Edges(0, 1, 0, 10, 1, 1).statistics(images[..., None])
    down, right = (
        np.array([ndimage.sobel(image, axis, mode="nearest") for image in images]) / 4
        for axis in (0, 1)
    )
    np.testing.assert_allclose(counts[..., 8], 1 - np.hypot(down, right) / 10)
    axes, diagonals = [1j, -1j, 1, -1], np.array([1 + 1j, -1 + 1j, 1 - 1j, -1 - 1j]) / np.sqrt(2)
    np.testing.assert_allclose(
        np.angle(counts[..., :8] @ [*axes, *diagonals]), np.arctan2(down, right)
    )
    np.testing.assert_allclose(counts[..., 9], images)


def test_a_hole_has_no_counts_and_makes_no_edge():
    image = np.full((1, 8, 8, 1), 0.7)
    image[0, 2:6, 3:7] = np.nan
    edges = Edges(0, 1, 0.8, 0.1, 1, 1)
    np.testing.assert_allclose(edges.statistics(image)[..., 8], ~np.isnan(image[..., 0]))
    assert edges.cell_statistics(image, (np.array([0, 3, 8]),) * 2)[..., 8].sum() == pytest.approx(
        48
    )


def test_regions_are_clustered_as_kmeans_would():
    rng = np.random.default_rng(0)
    points = np.hstack([np.eye(3)[rng.integers(3, size=150)], np.eye(5)[rng.integers(5, size=150)]])
    points += rng.normal(0, 0.002, points.shape)
    left, right = cluster_regions(points, np.array([[0, 3, 9], [3, 8, 5]]), rng, None)
    assert (
        adjusted_rand_score(left, KMeans(3, n_init=5, random_state=0).fit_predict(points[:, :3]))
        == 1
    )
    assert (
        adjusted_rand_score(right, KMeans(5, n_init=5, random_state=0).fit_predict(points[:, 3:]))
        == 1
    )


def test_distortion_moves_pixels_but_not_on_average():
    ramp = np.broadcast_to(np.arange(20.0)[:, None, None], (2000, 20, 20, 1)).copy()
    rng = np.random.default_rng(0)
    np.testing.assert_array_equal(distort(ramp[:1], 0, 0.0, False, rng), ramp[:1])
    centres = distort(ramp, 1, np.nan, False, rng)[:, 10, 10]
    assert centres.mean() == pytest.approx(10, abs=0.1)
    assert 1 < centres.std() < 2


def test_noisy_print_gets_stencils_and_noisy_handwriting_does_not():
    def terminals(X, y):
        return type(SRTClassifier(2, random_state=0).fit(X, y).grammars_[0].alphabet).__name__

    digits = load_digits()
    written = np.kron(digits.images[:100] > 7, np.ones((2, 2), bool))
    written ^= np.random.default_rng(0).random(written.shape) < 0.1
    assert terminals(written, digits.target[:100]) == "Edges"
    assert terminals(*make_noisy_digits(10, 0.1, 0)) == "Categorical"
