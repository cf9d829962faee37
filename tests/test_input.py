"""The same pictures give the same result in every form, and ambiguous input names its cause."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.sparse import csr_array
from skimage import data
from sklearn.base import clone
from sklearn.datasets import load_digits

from sksrt import QuadtreeARSegmenter, SRTClassifier, SRTDensity

digits = load_digits()
IMAGES, LABELS = (digits.images[:260] * 255 / 16).round().astype(np.uint8), digits.target[:260]


def read_only_map(images, folder):
    np.save(folder / f"{len(images)}.npy", images)
    return np.load(folder / f"{len(images)}.npy", mmap_mode="r")


def with_alpha(images):
    return np.stack([images, images, images, np.full_like(images, 255)], -1)


def predictions(form, images=IMAGES):
    classifier = SRTClassifier(8, random_state=0).fit(form(images[:60]), LABELS[:60])
    return classifier.predict_proba(form(images[60:]))


@pytest.fixture(scope="module")
def reference():
    return predictions(lambda images: images)


FORMS = {
    "uint16": lambda x: x.astype(np.uint16) * 257,
    "int64": lambda x: x.astype(np.int64),
    "big-endian": lambda x: x.astype(">f8"),
    "float32": lambda x: x.astype(np.float32),
    "0 to 1": lambda x: x / 255,
    "0 to 1 in float32": lambda x: x / np.float32(255),
    "standardised": lambda x: (x - 77.0) / 96,
    "dark on light": lambda x: 255 - x,
    "list of arrays": list,
    "nested lists": np.ndarray.tolist,
    "Pillow": lambda x: [Image.fromarray(image) for image in x],
    "Pillow with a palette": lambda x: [Image.fromarray(image).convert("P") for image in x],
    "flat": lambda x: x.reshape(-1, 64),
    "data frame": lambda x: pd.DataFrame(x.reshape(-1, 64)).add_prefix("pixel"),
    "nullable data frame": lambda x: pd.DataFrame(x.reshape(-1, 64), dtype="Int64"),
    "series of arrays": lambda x: pd.Series(list(x)),
    "Fortran order": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=2)[..., ::2],
    "nothing masked": np.ma.masked_array,
    "one channel": lambda x: x[..., None],
    "three channels": lambda x: with_alpha(x)[..., :3],
    "four channels": with_alpha,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_probabilities(form, reference):
    np.testing.assert_allclose(predictions(FORMS[form]), reference, atol=1e-4)


def test_read_only_memory_map(reference, tmp_path):
    np.testing.assert_array_equal(predictions(lambda x: read_only_map(x, tmp_path)), reference)


def test_booleans_equal_two_grey_levels():
    np.testing.assert_allclose(
        predictions(lambda x: x > 127), predictions(lambda x: (x > 127) * 255), atol=1e-9
    )


@pytest.mark.parametrize(
    "form", ["list of arrays", "flat", "data frame", "float32", "strided", "one channel"]
)
def test_the_density_takes_the_same_forms(form):
    def scores(convert):
        density = SRTDensity(2, tol=1, random_state=0).fit(convert(IMAGES[:30]))
        return density.score_samples(convert(IMAGES[30:40]))

    np.testing.assert_allclose(scores(FORMS[form]), scores(np.asarray))


@pytest.fixture(scope="module", params=[SRTClassifier, SRTDensity])
def fitted(request):
    return request.param(2, tol=1, random_state=0).fit(IMAGES[:30], LABELS[:30])


def scores_of(estimator, X):
    return (getattr(estimator, "decision_function", None) or estimator.score_samples)(X)


def test_masked_pixels_are_unobserved(fitted):
    mask = np.random.default_rng(0).random((5, 8, 8)) < 0.2
    expected, masked = (
        scores_of(fitted, np.where(mask, np.nan, IMAGES[:5])),
        np.ma.array(IMAGES[:5], mask=mask),
    )
    np.testing.assert_array_equal(scores_of(fitted, masked), expected)
    np.testing.assert_array_equal(scores_of(fitted, list(masked)), expected)


def test_an_image_of_nothing_but_nan_has_probability_one(fitted):
    scores = scores_of(fitted, np.full((1, 8, 8), np.nan))
    np.testing.assert_allclose(
        scores, np.log(getattr(fitted, "class_prior_", 1)) + 0 * scores, atol=1e-9
    )


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (IMAGES[:5].reshape(5, 4, 16), r"shape \(4, 16\)"),
        (np.stack([IMAGES[:5]] * 3, -1), r"shape \(8, 8, 3\)"),
        (IMAGES[0], r"one image.*\[image\]"),
        (IMAGES[0].ravel(), "Reshape your data"),
        (np.where(IMAGES[:5] > 250, np.inf, 1), "infinity"),
        (csr_array(IMAGES[:5].reshape(5, 64)), "Sparse"),
        (IMAGES[:0], "0 sample"),
    ],
)
def test_wrong_input_is_named(fitted, X, message):
    with pytest.raises(ValueError, match=message):
        scores_of(fitted, X)


OTHER_UNITS = [IMAGES[:5] / 255, IMAGES[:1] > 127, IMAGES[:5] * 257.0, (IMAGES[:5] - 77.0) / 96]
USE_BRIGHTNESS = [SRTClassifier(2, emission="tones"), SRTDensity(2, tol=1)]


@pytest.mark.parametrize(
    "estimator", USE_BRIGHTNESS, ids=lambda estimator: type(estimator).__name__
)
def test_other_units_are_refused_where_brightness_counts(estimator):
    fitted = clone(estimator).fit(IMAGES[:30], LABELS[:30])
    for X in OTHER_UNITS:
        with pytest.raises(ValueError, match="same scale"):
            scores_of(fitted, X)


def test_a_density_takes_one_shape():
    with pytest.raises(ValueError, match="same shape"):
        SRTDensity(2, tol=1).fit(IMAGES[:30]).score([IMAGES[0], IMAGES[1, :7]])


@pytest.mark.parametrize(
    "estimator", USE_BRIGHTNESS, ids=lambda estimator: type(estimator).__name__
)
def test_only_a_plain_change_of_units_is_refused(estimator):
    fitted = clone(estimator).fit(IMAGES[:30] / 255, LABELS[:30])
    with pytest.raises(ValueError, match="same scale"):
        scores_of(fitted, IMAGES[:5])
    fitted.fit(IMAGES[:30] / 127.5 - 1, LABELS[:30])
    assert np.isfinite(scores_of(fitted, IMAGES[:5] / 255)).all()  # these are only brighter


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((2, 154)), "image_shape"),
        (data.camera()[:256, :256], "looks like one image"),
        (data.astronaut(), "looks like one image"),
        (np.kron(IMAGES[3], np.ones((3, 3))), "looks like one image"),
        (np.zeros((2, 3, 20, 20)), "Channels go on the last axis"),
        (np.zeros((2, 2, 2, 2, 2)), "at most three axes"),
        (np.full((2, 4, 4), np.nan), "Every pixel"),
        (np.broadcast_to(np.uint8(0), (2, 30_000, 30_000)), "past the limit"),
    ],
)
def test_wrong_training_input_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        SRTDensity().fit(X)


@pytest.mark.parametrize("estimator", [SRTDensity(1), QuadtreeARSegmenter()])
def test_too_many_samples_are_refused(estimator):
    with pytest.raises(ValueError, match=r"past the limit.*at most 4,194,304 at a time"):
        clone(estimator).fit(IMAGES[:20]).sample(10**10)


def test_flat_rows_get_their_shape():
    rows = np.random.default_rng(0).integers(2, size=(9, 12))
    assert SRTDensity(1).fit(np.repeat(digits.data[:16], 4, 0)).image_shape_ == (8, 8)
    assert SRTDensity(1).fit(rows).image_shape_ == (1, 12)
    assert SRTDensity(1).fit(rows[:, :9]).image_shape_ == (3, 3)
    assert SRTDensity(1, image_shape=(2, 2, 3)).fit(rows).sample(4).shape == (4, 2, 2, 3)


def test_a_grey_level_seen_only_at_test_time():
    density = SRTDensity(2, tol=1, random_state=0).fit(IMAGES[:30] // 2)
    assert -np.inf < density.score(IMAGES[:5]) < density.score(IMAGES[:5] // 2)
    two_tone = (IMAGES[:30] > 127) * 255
    density = SRTDensity(2, tol=1).fit(two_tone)
    assert -np.inf < density.score(IMAGES[:5]) < density.score(two_tone[:5])


@pytest.mark.parametrize("value", [0, 7, 90, 0.25])
def test_constant_images(value):
    images = np.full((4, 8, 8), value)
    np.testing.assert_allclose(SRTClassifier().fit(images, [0, 0, 1, 1]).predict_proba(images), 0.5)
    density = SRTDensity().fit(images)
    assert density.score(images) > density.score(images + 1) > -np.inf
