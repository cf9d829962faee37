import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from sksrt import SRTDensity
from sksrt.datasets import make_noisy_digits, noisy_digits_log_likelihood

from .enumeration import all_images

DIGITS = load_digits().images


@pytest.mark.parametrize("init", ["prototypes", "random"])
def test_grey_levels_sum_to_one(init):
    rng = np.random.default_rng(0)
    density = SRTDensity(3, init=init, tol=0.01, random_state=0).fit(
        rng.binomial(200, 0.5, (300, 1, 2))
    )
    assert logsumexp(density.score_samples(all_images((1, 2), 256))) == pytest.approx(0, abs=1e-9)
    quartiles = np.quantile(density.sample(2000), [0.25, 0.5, 0.75])
    np.testing.assert_allclose(quartiles, [95, 100, 105], atol=1)


def test_the_density_of_real_values_integrates_to_one():
    pairs = np.random.default_rng(0).multivariate_normal([5, -3], [[4, 3], [3, 4]], 500)
    density = SRTDensity(4, random_state=0).fit(pairs)
    grid = np.mgrid[-25:35:0.15, -33:27:0.15].reshape(2, -1).T
    assert np.exp(density.score_samples(grid)).sum() * 0.15**2 == pytest.approx(1, abs=1e-6)
    np.testing.assert_allclose(np.cov(density.sample(3000)[:, 0].T), np.cov(pairs.T), atol=0.6)


def test_is_near_the_true_process():
    (X, y), (test, labels) = make_noisy_digits(100, 0.1, 0), make_noisy_digits(100, 0.1, 1)
    truth = noisy_digits_log_likelihood(test[labels == 3], 0.1)[:, 3].mean()
    assert SRTDensity(random_state=0).fit(X[y == 3]).score(test[labels == 3]) == pytest.approx(
        truth, abs=0.5
    )


def test_imputation_beats_the_mean_image():
    test, is_hole = DIGITS[1500:], np.random.default_rng(0).random((297, 8, 8)) < 0.3
    density = SRTDensity(random_state=0).fit(DIGITS[:1500])
    filled = density.impute(np.where(is_hole, np.nan, test).reshape(-1, 64)).reshape(test.shape)
    np.testing.assert_array_equal(filled[~is_hole], test[~is_hole])
    assert np.mean((filled - test)[is_hole] ** 2) < 0.5 * np.mean(
        (DIGITS.mean(0) - test)[is_hole] ** 2
    )


def test_bic_counts_parameters_and_prefers_the_true_size():
    images = np.random.default_rng(0).integers(2, size=(200, 2, 3))
    one, three = (SRTDensity(n, init="random", random_state=0).fit(images) for n in (1, 3))
    # One state has two rules and two terminals, which sum to 1.
    assert one.bic(images) == pytest.approx(3 * np.log(200) - 400 * one.score(images))
    assert one.bic(images) < three.bic(images)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_warm_start_goes_on_where_it_stopped():
    whole = SRTDensity(4, max_iter=4, tol=0, random_state=0).fit(DIGITS[:50])
    halves = SRTDensity(4, max_iter=2, tol=0, random_state=0, warm_start=True)
    np.testing.assert_allclose(
        halves.fit(DIGITS[:50]).fit(DIGITS[:50]).lower_bounds_, whole.lower_bounds_[2:]
    )


def test_more_starts_are_no_worse_and_jobs_change_nothing():
    one, many, parallel = (
        SRTDensity(3, random_state=0, **options).fit(DIGITS[:100]).score_samples(DIGITS[:100])
        for options in ({}, {"n_init": 3}, {"n_jobs": 2})
    )
    assert many.mean() >= one.mean()
    np.testing.assert_array_equal(one, parallel)


def test_coherence_is_the_quarters_mutual_information():
    images = all_images((2, 2))
    density = SRTDensity(3, init="random", random_state=0).fit(images[[0, 15, 15, 3, 6]])
    joint = np.exp(density.score_samples(images))
    ones = np.tensordot(joint, images, 1)
    apart = np.where(images, ones, 1 - ones).prod((1, 2))
    np.testing.assert_allclose(density.coherence(images), np.log(joint / apart), atol=1e-9)


def test_coherence_finds_an_unseen_digit():
    is_four = load_digits().target == 4
    density = SRTDensity(32, random_state=0).fit(DIGITS[:600][~is_four[:600]])
    assert roc_auc_score(~is_four[600:], density.coherence(DIGITS[600:])) > 0.8


def test_repeating_the_rows_leaves_coherence_as_it_was():
    once, often = (SRTDensity(8, random_state=0).fit(np.repeat(DIGITS[:60], n, 0)) for n in (1, 50))
    np.testing.assert_allclose(often.coherence(DIGITS[60:80]), once.coherence(DIGITS[60:80]))


def test_an_image_of_little_weight_has_little_say():
    labels = load_digits().target
    zeros, sevens = DIGITS[labels == 0], DIGITS[labels == 7]
    both, weights = np.vstack([zeros[:50], sevens[:50]]), np.repeat([1, 1e-6], 50)
    even, weighted = (SRTDensity(16, random_state=0).fit(both, None, w) for w in (None, weights))
    assert weighted.score(zeros[50:]) > even.score(zeros[50:])
    assert weighted.score(sevens[50:]) < even.score(sevens[50:]) - 20
