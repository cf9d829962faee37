"""Grain terminals, against plain numpy and a known process."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter
from scipy.stats import multivariate_normal

from sksrt import SRTClassifier
from sksrt.emissions import Survey
from sksrt.emissions.grain import Grain
from sksrt.growth import Texture


def test_a_cell_scores_as_a_gaussian_over_the_differences_that_are_known():
    images = np.random.default_rng(0).normal(size=(3, 12, 8, 1))
    images[0, 4, 4] = np.nan
    grid = np.array([0, 5, 12]), np.array([0, 8])
    grain = Grain.fitted_to(Survey.of([images], images), grid)
    patches = sliding_window_view(images[0, :6, :, 0] / grain.unit, (3, 3)).reshape(-1, 9)
    steps = np.delete(patches - patches[:, [4]], 4, 1)
    steps = steps[~np.isnan(steps).any(1)]
    covariance = steps.T @ steps / len(steps) + 0.03 * (np.eye(8) + 1)

    cell = grain.cell_statistics(images, grid)[0, 0, 0]
    score = cell @ grain.slopes(grain.estimate(cell)) / grain.weight
    # Under its own covariance, a cell's mean log density is minus the entropy.
    expected = 4 * np.log(2 * np.pi) - multivariate_normal(cov=covariance).entropy()
    np.testing.assert_allclose(score / len(steps), expected)


def streaks(n_each, rng):
    blurs = (1.2, 0.7), (0.7, 1.2), (0.9, 0.9)
    noise = rng.normal(size=(3, n_each, 24, 24))
    X = [gaussian_filter(own, blur, axes=(1, 2)) for own, blur in zip(noise, blurs, strict=True)]
    return np.concatenate(X), np.repeat(range(3), n_each)


def test_the_direction_of_a_grain_is_told_in_spite_of_specks_and_holes():
    rng = np.random.default_rng(0)
    model = SRTClassifier(init=Texture(), emission="grain", random_state=0).fit(*streaks(2, rng))
    X, y = streaks(20, rng)
    assert model.score(X, y) == 1
    X[:, 5, 5], X[:, 14:, 14:] = 1, np.nan
    assert model.score(X, y) > 0.95
    assert np.isfinite(model.grammars_[0].sample((24, 24), mean=True)).all()
