import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.stats import multivariate_normal
from skimage import data
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.utils import estimator_checks

from sksrt import SRTOutlierDetector
from sksrt.growth.inspection import likeness
from sksrt.learning.patches import SIDE, Patches
from sksrt.plotting import AnomalyDisplay

DIGITS, LABELS = load_digits().images, load_digits().target


def photographs(n, seed, scene=None, reach=2):
    """A part under sensor noise, up to `reach` pixels off."""
    rng, scene = np.random.default_rng(seed), data.coins() if scene is None else scene
    corners = rng.integers(-reach, reach + 1, (n, 2)) + np.array([180, 138])
    crops = np.array([scene[y : y + 32, x : x + 32] for y, x in corners])
    return crops + rng.normal(0, 4, crops.shape)


def spotted(images):
    images = images.copy()
    images[:, 18:21, 8:11] -= 40
    return images


def fitted(X, **options):
    return SRTOutlierDetector(random_state=0, **options).fit(X)


def area(detector, good, bad):
    scores = detector.score_samples(np.concatenate([good, bad]))
    return roc_auc_score(np.arange(len(scores)) < len(good), scores)


GOOD, BAD = photographs(30, 1), spotted(photographs(15, 2))


@pytest.fixture(scope="module")
def detector():
    return fitted(photographs(20, 0))


@estimator_checks.parametrize_with_checks([SRTOutlierDetector()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_images", [1, 2, 5])
def test_a_spot_is_found_from_few_images_and_good_ones_pass(n_images):
    detector = fitted(photographs(n_images, 0))
    assert area(detector, GOOD, BAD) > 0.99
    assert np.mean(detector.predict(GOOD) == 1) >= 0.85


def test_the_map_peaks_on_the_spot_wherever_the_part_sits(detector):
    maps = detector.anomaly_map(spotted(photographs(8, 3, reach=4)))
    peaks = np.column_stack(np.unravel_index(maps.reshape(8, -1).argmax(1), (32, 32)))
    assert np.abs(peaks - [19, 9]).max() <= 3
    assert maps.max((1, 2)).min() > detector.anomaly_map(GOOD).max()


def test_a_part_that_sits_off_passes_and_other_things_do_not(detector):
    assert np.mean(detector.predict(photographs(20, 4, reach=4)) == 1) >= 0.85
    noise = np.random.default_rng(0).uniform(0, 255, (32, 32))
    others = [GOOD[0].T, np.full((32, 32), 150.0), noise, GOOD[0] / 2, *BAD]
    assert np.all(detector.predict(others) == -1)


def test_a_scratch_is_found_on_a_texture():
    tiles = data.grass().reshape(16, 32, 16, 32).swapaxes(1, 2).reshape(-1, 32, 32) * 1.0
    tiles = np.random.default_rng(0).permutation(tiles)
    scratched = tiles[70:90].copy()
    scratched[:, np.arange(6, 26), np.arange(6, 26)] = 0
    assert area(fitted(tiles[:40]), tiles[40:70], scratched) > 0.9


@pytest.mark.parametrize("most_states", [2048, 300])
def test_another_kind_of_image_is_found(most_states, monkeypatch):
    monkeypatch.setattr(likeness, "_MOST_STATES", most_states)
    X, y = (np.random.default_rng(0).permutation(each) for each in (DIGITS, LABELS))
    detector, good, bad = (
        fitted(X[:700][y[:700] != 4]),
        X[700:][y[700:] != 4],
        X[700:][y[700:] == 4],
    )
    assert area(detector, good, bad) > 0.98
    assert 0.9 < np.mean(detector.predict(good) == 1) < 0.995


def test_a_few_bad_training_images_do_little_harm():
    detector = fitted(np.concatenate([photographs(30, 0), spotted(photographs(3, 5))]))
    assert area(detector, GOOD, BAD) > 0.99
    assert np.mean(detector.predict(BAD) == -1) > 0.9


def test_repeats_order_units_jobs_batches_and_saving_change_nothing(detector):
    X, expected = photographs(20, 0), detector.decision_function(BAD)
    again = fitted(np.concatenate([X[::-1], X[:3], X[:3]]), n_jobs=2)
    np.testing.assert_array_equal(again.decision_function(BAD), expected)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(again)).decision_function(BAD), expected
    )
    np.testing.assert_allclose(detector.decision_function(BAD[[4]]), expected[4], 1e-9)
    np.testing.assert_allclose(fitted(X / 255).decision_function(BAD / 255), expected, atol=0.01)
    with pytest.raises(ValueError, match="same scale"):
        detector.predict(BAD / 255)


def test_a_change_of_hue_alone_is_found():
    good, bad = (photographs(20, seed, data.astronaut()) for seed in (1, 2))
    bad[:, 10:14, 10:14] += [20, -20, 0]
    detector = fitted(photographs(10, 0, data.astronaut()))
    assert area(detector, good, bad) > 0.99
    assert detector.anomaly_map(bad).shape == (20, 32, 32)


def test_holes_are_no_defect(detector):
    def holed(images):
        images = np.where(np.random.default_rng(0).random(images.shape) < 0.1, np.nan, images)
        images[:, 2:10, 18:28] = np.nan
        return images

    for model in detector, fitted(holed(photographs(12, 0))):
        assert area(model, holed(GOOD[:14]), holed(BAD[:6])) > 0.99
        assert np.mean(model.predict(holed(GOOD[:14])) == 1) >= 0.85
    assert np.isfinite(detector.anomaly_map(np.full((1, 32, 32), np.nan))).all()


def test_a_patch_with_holes_has_its_marginal_distance():
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=(300, SIDE, SIDE)).cumsum(1)
    model, patch = Patches.of(residuals[1:], np.zeros((SIDE, SIDE)), 0.1, rng), residuals[0]
    covariance = np.linalg.inv(model.whitening[0].astype(float) @ model.whitening[0].T)
    patch[rng.random(patch.shape) < 0.3] = np.nan
    known = ~np.isnan(patch.ravel())
    law = multivariate_normal(cov=covariance[np.ix_(known, known)])
    squared = 2 * (law.logpdf(np.zeros(known.sum())) - law.logpdf(patch.ravel()[known]))
    found = model.departures(patch[None]).distance.item() * patch.size
    assert found == pytest.approx(squared + 0.5 * np.sum(~known), rel=1e-3)


@pytest.mark.parametrize("contamination", [0, 0.6, "some"])
def test_a_wrong_contamination_is_named(contamination):
    with pytest.raises(ValueError, match="contamination"):
        fitted(GOOD, contamination=contamination)


def test_the_display_tints_only_the_defect(detector):
    tints = [
        AnomalyDisplay.from_estimator(detector, x).overlay_.get_alpha() for x in (BAD[0], GOOD[0])
    ]
    plt.close("all")
    assert tints[0][19, 9] > 0.3 and tints[0][3, 28] == 0 and tints[1].mean() < 0.02
