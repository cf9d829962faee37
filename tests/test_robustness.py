"""What must not change a classifier's answers, and what must change its confidence."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage import data
from skimage.transform import resize
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier

from sksrt import SRTClassifier
from sksrt.growth import Parts

from .pictures import crops, digits, faces

X, y, X_TEST, Y_TEST = digits()


def fit(X, y, weights=None, **parameters):
    return SRTClassifier(random_state=0, **parameters).fit(X, y, weights)


def quick(**parameters):
    return SRTClassifier(
        init=Parts(0.5, "fixed", 0), emission="learned", random_state=0, **parameters
    )


@pytest.fixture(scope="module")
def model():
    return fit(X, y)


@pytest.mark.parametrize("seed", range(5))
def test_any_gain_offset_and_polarity_give_the_same_probabilities(model, seed):
    rng = np.random.default_rng(seed)
    gain = (-1) ** seed * 10 ** rng.uniform(-3, 3, (len(X_TEST), 1, 1))
    changed = gain * (X_TEST + rng.uniform(-300, 300))
    np.testing.assert_allclose(model.predict_proba(changed), model.predict_proba(X_TEST), atol=1e-3)


def test_an_images_result_does_not_depend_on_its_batch(model):
    batch = np.concatenate([X_TEST[:5] // 50, 255 - X_TEST[5:9], X_TEST[9:40]])
    alone = np.vstack([model.decision_function(image[None]) for image in batch[:12]])
    np.testing.assert_array_equal(alone, model.decision_function(batch)[:12])


def test_a_dim_face_is_known():
    rng = np.random.default_rng(0)
    model, (test, labels) = fit(*faces(5, 4, rng)), faces(5, 10, rng)
    assert model.score(test // 6, labels) == model.score(test, labels) == 1


def test_brightness_is_used_where_it_tells_the_classes_apart():
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    images = rng.normal(100 + 12 * labels[:, None, None], 10, (120, 12, 12))
    assert fit(images[:20], labels[:20]).score(images[20:], labels[20:]) == 1


def test_an_image_darker_than_the_dark_class_belongs_to_it():
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    images = rng.normal(100 + 12 * labels[:, None, None], 10, (60, 12, 12))
    further = images[20:] + np.where(labels[20:], 30, -30)[:, None, None]
    assert fit(images[:20], labels[:20]).score(further, labels[20:]) == 1


@pytest.mark.parametrize(("gain", "haze"), [(0.5, 0), (0.2, 0), (0.6, 120)])
def test_colours_are_known_in_other_light(gain, haze):
    rng, labels = np.random.default_rng(0), np.arange(120) % 4
    stains = np.array([(180, 130, 140), (170, 140, 140), (170, 130, 150), (160, 140, 150)])
    tissue = gaussian_filter(rng.normal(size=(120, 20, 20, 1)), (0, 1, 1, 0))
    images = (stains[labels, None, None] + 50 * tissue) * rng.uniform(0.95, 1.05, (120, 1, 1, 1))
    model = fit(images[:40], labels[:40])
    assert model.score(gain * images[40:] + haze, labels[40:]) > 0.98


def test_polarity_is_used_where_it_tells_the_classes_apart():
    def both(images):
        return np.concatenate([images, 255 - images]), np.repeat([0, 1], len(images))

    assert fit(*both(X[::3])).score(*both(X_TEST)) == 1


def hot_pixels(images, rng):
    return np.where(
        rng.random(images.shape) < 0.01, rng.integers(9000, 65535, images.shape), images
    )


def no_data_rows(images, rng):
    images = images.astype(np.int16)
    images[np.arange(len(images)), rng.integers(20, size=len(images))] = -9999
    return images


@pytest.mark.parametrize("spoil", [hot_pixels, no_data_rows])
def test_wild_values_are_unobserved(model, spoil):
    rng, clean = np.random.default_rng(0), model.score(X_TEST, Y_TEST)
    test = spoil(X_TEST, rng)
    holed = np.where((test < 0) | (test > 255), np.nan, test)
    np.testing.assert_allclose(model.predict_proba(test), model.predict_proba(holed))
    assert fit(spoil(X, rng), y).score(test, Y_TEST) >= clean - 0.02


def test_names_order_and_units_of_weight_change_nothing(model):
    order, names = np.random.default_rng(0).permutation(len(y)), np.array(list("zyxwvuts"))
    other = fit(X[order], names[y[order]], np.full(len(y), 1e-5))
    np.testing.assert_allclose(
        other.predict_proba(X_TEST)[:, ::-1], model.predict_proba(X_TEST), atol=1e-9
    )


def test_a_shape_is_found_among_many_noisy_bands_that_cancel():
    rng = np.random.default_rng(0)

    def banded(images):
        bands = rng.normal(0, 60, (*images.shape, 24))
        bands[..., 5] += images
        bands[..., 9] -= images
        return bands

    assert quick(image_shape=(20, 20, 24)).fit(banded(X), y).score(banded(X_TEST), Y_TEST) > 0.9


def test_blanks_and_noise_get_even_probabilities_and_low_scores(model):
    noise = np.random.default_rng(0).integers(256, size=(20, 20, 20))
    strange = np.concatenate([noise, np.zeros((1, 20, 20)), np.full((1, 20, 20), 200)])
    assert model.predict_proba(strange).max() < 0.35
    assert model.score_samples(strange).max() < model.score_samples(X_TEST).min()


def test_an_unknown_class_scores_low(model):
    unknown = digits((2, 5, 6))[2]
    scores = model.score_samples(np.concatenate([X_TEST, unknown]))
    assert roc_auc_score(np.arange(len(scores)) < len(X_TEST), scores) > 0.9


@pytest.mark.xfail(
    reason="These three nines are so unlike that, held out, each looks like a three. The handicap "
    "then comes out too large, and the threes' recall is 0.88.",
    strict=True,
)
def test_a_large_class_does_not_swallow_a_small_one():
    many, labels, test, truth = digits((3, 9), n_train=35, n_test=25)
    few, uneven = np.r_[0:3, 35:38], np.r_[0:38]
    before, after = (
        recall_score(truth, quick().fit(many[rows], labels[rows]).predict(test), average=None)
        for rows in (few, uneven)
    )
    assert after.mean() > before.mean() - 0.02
    assert after[1] > before[1] - 0.1


def test_more_images_of_one_class_help_on_average():
    def recalls(pair, rows):
        many, labels, test, truth = digits(pair, n_train=35, n_test=22)
        predicted = quick().fit(many[rows], labels[rows]).predict(test)
        return recall_score(truth, predicted, labels=pair, average=None)

    pairs = (3, 9), (9, 3), (5, 9), (9, 5), (7, 9), (9, 7), (3, 8), (8, 3)
    few, uneven = np.r_[0:3, 35:38], np.r_[0:38]
    before, after = (np.mean([recalls(pair, rows) for pair in pairs], 0) for rows in (few, uneven))
    assert after.mean() > before.mean() - 0.02
    assert after[1] > before[1] - 0.1


def test_hot_and_dead_pixels_within_the_range_do_not_pass_for_a_grain():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(80, 32, 32)), np.arange(80) % 2
    blurs = np.where(labels, 1.5, 1.2)
    surfaces = np.array([gaussian_filter(a, blur) for a, blur in zip(noise, blurs, strict=True)])
    surfaces = (
        0.2 * surfaces / surfaces.std((1, 2), keepdims=True) + rng.normal(size=(80, 1, 1)) / 3
    )
    model, test = fit(surfaces[:20], labels[:20]), surfaces[20:].copy()
    test[:, 5::11, 7::9], test[:, 9::11, 3::9] = surfaces.max(), surfaces.min()
    assert model.score(test, labels[20:]) >= model.score(surfaces[20:], labels[20:]) - 0.02


def test_a_region_that_a_class_never_showed_does_not_count_against_it():
    holed = X.astype(float)
    holed[y == 3, 13:] = np.nan
    assert recall_score(Y_TEST, fit(holed, y).predict(X_TEST), average=None)[1] > 0.85


def test_decision_function_is_the_log_posterior(model):
    np.testing.assert_allclose(np.exp(model.decision_function(X_TEST)), model.predict_proba(X_TEST))
    two = quick(priors=[0, 1]).fit(X[:16], y[:16]).decision_function(X_TEST)
    assert np.isfinite(two).all() and two.min() > 0


def test_warm_start_takes_up_a_changed_strategy():
    model = quick(warm_start=True).fit(X, y).set_params(init__distortion=0)
    assert model.fit(X, y).init_.distortion == 0
    with pytest.raises(ValueError, match="n_states changed"):
        model.set_params(n_states=2).partial_fit(X, y)


def test_a_stream_does_not_hinge_on_its_first_batch():
    stream = quick().partial_fit(X[:1], y[:1], classes=np.unique(y)).partial_fit(X[1:], y[1:])
    np.testing.assert_allclose(
        stream.predict_proba(X_TEST), quick().fit(X, y).predict_proba(X_TEST)
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: BaggingClassifier(model, n_estimators=2, random_state=0),
        lambda model: AdaBoostClassifier(model, n_estimators=2, random_state=0),
        lambda model: CalibratedClassifierCV(model, cv=2),
        OneVsRestClassifier,
    ],
    ids=["bagging", "boosting", "calibration", "one against the rest"],
)
def test_works_inside_ensembles(wrap):
    train, test = (resize(a / 1.0, (len(a), 10, 10)).reshape(len(a), -1) for a in (X, X_TEST))
    inner = quick().set_params(emission="tones")
    assert wrap(inner).fit(train, y).score(test, Y_TEST) > 0.85


def with_specks(images, n_each, level, rng):
    rows, columns = (rng.integers(side, size=(len(images), n_each)) for side in images.shape[1:])
    speckled = images.copy()
    speckled[np.arange(len(images))[:, None], rows, columns] = level
    return speckled


@pytest.mark.parametrize("level", [0, 255])
def test_specks_within_the_range_do_not_move_small_photographs(level):
    rng, surfaces = np.random.default_rng(0), [data.brick(), data.moon(), data.camera()]
    (X, y), (test, truth) = crops(surfaces, 10, rng, side=16), crops(surfaces, 60, rng, side=16)
    model = fit(X, y)
    assert model.score(with_specks(test, 2, level, rng), truth) > model.score(test, truth) - 0.02


@pytest.mark.parametrize("every", [1, 3])
def test_specks_that_are_common_in_training_are_dropped_too(every):
    rng, surfaces = np.random.default_rng(0), [data.brick(), data.moon(), data.camera()]
    (X, y), (test, truth) = crops(surfaces, 10, rng, side=16), crops(surfaces, 60, rng, side=16)
    speckled = X.copy()
    speckled[::every] = with_specks(X[::every], 3, 255, rng)
    model, clean = fit(speckled, y), fit(X, y).score(test, truth)
    assert model.score(with_specks(test, 3, 255, rng), truth) > clean - 0.02
    again = fit(speckled, y, speck_threshold=model.speck_threshold_)
    np.testing.assert_array_equal(again.predict_proba(test), model.predict_proba(test))


def test_specks_that_are_the_picture_are_kept():
    def stars(n_each, rng):
        labels = np.arange(2 * n_each) % 2
        sky = rng.normal(20, 3, (len(labels), 16, 16))
        sky[np.arange(len(sky)), rng.integers(3, 6, len(sky)) + 7 * labels, 8] = 255
        return sky, labels

    rng = np.random.default_rng(0)
    training, test = stars(10, rng), stars(30, rng)
    assert fit(*training).score(*test) == fit(*training, speck_threshold=None).score(*test) == 1
    assert fit(*training, speck_threshold=2).score(*test) < 0.8


def test_specks_on_a_plain_ground_are_not_taken_for_ink(model):
    speckled = X_TEST.copy()
    speckled[:, 1, 1] = speckled[:, -2, -2] = X.max()
    assert model.score(speckled, Y_TEST) > model.score(X_TEST, Y_TEST) - 0.02
    assert np.abs(model.predict_proba(speckled) - model.predict_proba(X_TEST)).mean() < 0.005


def test_a_dot_that_tells_a_class_is_kept():
    def strokes(n_each, rng):
        images, labels = np.zeros((12 * n_each, 20, 20)), np.arange(12 * n_each) % 12
        for image, label in zip(images, labels, strict=True):
            top, left = 8 + rng.integers(2), 2 + rng.integers(2)
            image[top : top + 9, left : left + 2] = 1
            image[top + max(label - 1, 0) % 4 * 2, left : left + 5 + max(label - 1, 0) // 4 * 4] = 1
            image[top - 4, left] = label == 0
        return images, labels

    rng = np.random.default_rng(0)
    model, (test, truth) = fit(*strokes(6, rng)), strokes(10, rng)
    np.testing.assert_array_equal(model.predict(test[truth < 2]), truth[truth < 2])
