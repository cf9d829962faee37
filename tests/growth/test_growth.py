"""The pieces of growth, against scipy, scikit-learn and known processes."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from sksrt import SRTClassifier
from sksrt.datasets import make_noisy_digits
from sksrt.growth.clustering import REGION, cluster_regions
from sksrt.growth.distortion import Warp


def test_regions_are_clustered_as_kmeans_would():
    rng = np.random.default_rng(0)
    points = np.hstack([np.eye(3)[rng.integers(3, size=150)], np.eye(5)[rng.integers(5, size=150)]])
    points += rng.normal(0, 0.002, points.shape)
    left, right = cluster_regions(points, np.array([(0, 3, 9, 0), (3, 8, 5, 0)], REGION), rng, None)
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
    np.testing.assert_array_equal(Warp(0, 0.0, False).distort(ramp[:1], rng), ramp[:1])
    centres = Warp(1, np.nan, False).distort(ramp, rng)[:, 10, 10]
    assert centres.mean() == pytest.approx(10, abs=0.1)
    assert 1 < centres.std() < 2


def test_noisy_print_gets_stencils_and_noisy_handwriting_does_not():
    def terminals(X, y, n_states):
        return type(
            SRTClassifier(n_states, random_state=0).fit(X, y).grammars_[0].alphabet
        ).__name__

    digits = load_digits()
    written = np.kron(digits.images[:100] > 7, np.ones((2, 2), bool))
    written ^= np.random.default_rng(0).random(written.shape) < 0.1
    assert terminals(written, digits.target[:100], 2) == "Contrast"
    assert terminals(*make_noisy_digits(10, 0.1, 0), "auto") == "Categorical"
    assert terminals(*make_noisy_digits(10, 0.1, 0), 2) != "Categorical"  # two patches are no digit
