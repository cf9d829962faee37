"""Unseen levels, wild values and the storage of levels, under each density of pixels."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import logsumexp
from sklearn.datasets import load_digits

from sksrt import SRTClassifier, SRTDensity
from sksrt.growth import Mosaic, Parts

from ..enumeration import all_images

DIGITS, LABELS = load_digits().images.astype(int), load_digits().target
NOISY = np.random.default_rng(0).poisson(20 + 10 * DIGITS[:300])
KINDS = ["categorical", "grey", "gaussian"]


def density(X, emission="auto", **options):
    return SRTDensity(4, emission=emission, tol=0.01, random_state=0, **options).fit(X)


@pytest.mark.parametrize("emission", KINDS)
@pytest.mark.parametrize("init", ["prototypes", "random"])
def test_any_unseen_value_is_improbable(emission, init):
    model = density(DIGITS[:30, 2:5, 2:5], emission, init=init)
    images = np.tile(DIGITS[40, 2:5, 2:5] * 1.0, (6, 1, 1))
    images[1:, 1, 1] = 40, 65535, -9999, 2.5, 1e300
    scores = model.score_samples(images)
    assert np.isfinite(scores).all() and np.all(scores[1:] < scores[0])
    assert len(model.parse(images)) == 6
    assert np.isfinite(model.partial_fit(images).score_samples(images)).all()


@pytest.mark.parametrize("emission", KINDS)
@pytest.mark.parametrize("n_levels", [2, 5])
def test_every_kind_sums_to_one_over_whole_numbers(emission, n_levels):
    X = DIGITS[:300, 3:4, 2:4] * n_levels // 17
    model, images = density(X, emission), all_images((1, 2), 41) - 18
    scores = model.score_samples(images)
    assert logsumexp(scores) == pytest.approx(0, abs=1e-6)
    mean = np.tensordot(np.exp(scores), images, 1)
    np.testing.assert_allclose(model.impute(np.full((1, 1, 2), np.nan))[0], mean, atol=1e-5)
    shares = np.mean(model.sample(1500) == 0, 0)
    np.testing.assert_allclose(shares, np.tensordot(np.exp(scores), images == 0, 1), atol=0.04)


@pytest.mark.parametrize("emission", ["grey", "gaussian"])
def test_storage_does_not_change_a_probability(emission):
    plain = density(NOISY[:100], emission).score(NOISY[100:])
    for store in (
        lambda a: a.astype(np.uint16) * 257,
        lambda a: a.astype(np.uint16) << 4,
        lambda a: a.astype(np.int16) - 2000,
        lambda a: (a - 128).astype(">i2"),
        lambda a: 3 * a + 10**6,
    ):
        stored = density(store(NOISY[:100]), emission).score(store(NOISY[100:]))
        assert stored == pytest.approx(plain, rel=0.003)


@pytest.mark.parametrize(("emission", "unit"), [("grey", 1), ("gaussian", 1), ("gaussian", 0.37)])
@pytest.mark.parametrize("where", [np.s_[0, 3, 3], np.s_[:, 0, 0], np.s_[:10, 0]], ids=str)
def test_wild_training_values_leave_the_density_as_it_was(emission, unit, where):
    X, test = NOISY[:100] * unit, NOISY[100:] * unit
    test = np.where(np.arange(8)[:, None] == 0, np.nan, test)
    clean, holed = density(X, emission), np.where(np.arange(8)[:, None] == 4, np.nan, test)
    errors = [np.nanmean(np.abs(clean.impute(holed) - test))]
    for wild in 65535, -9999:
        X[where] = wild
        model = density(X, emission)
        assert model.score(test) > clean.score(test) - 3
        errors.append(np.nanmean(np.abs(model.impute(holed) - test)))
    assert max(errors) < 1.1 * errors[0]


def test_padding_is_learned_where_it_lies():
    X = NOISY.copy()
    X[:, :, 0] = -2000
    model, cropped = density(X[:100], "grey"), density(NOISY[:100, :, 1:], "grey")
    assert model.score(X[100:]) > cropped.score(NOISY[100:, :, 1:]) - 12


@pytest.mark.parametrize("emission", ["grey", "gaussian"])
def test_no_pixel_outvotes_the_picture(emission):
    model = SRTClassifier(4, emission=emission, tol=0.01, random_state=0)
    model.fit(NOISY[:100], LABELS[:100])
    wild, holed = NOISY[100:].copy(), NOISY[100:] * 1.0
    wild[:, 0, 3], wild[:, 7, 0] = 65535, -9999
    holed[:, 0, 3] = holed[:, 7, 0] = np.nan
    np.testing.assert_allclose(model.predict_proba(wild), model.predict_proba(holed), atol=1e-9)
    density_of = density(NOISY[:100], emission)
    assert np.ptp(density_of.score_samples(wild) - density_of.score_samples(holed)) < 1e-9


def test_impute_takes_every_form_that_fit_does():
    X = DIGITS[:8].astype(np.uint8)
    palettes = [Image.fromarray(image).convert("P") for image in X]
    frame = pd.DataFrame(X.reshape(8, 64))
    for form, shape in (pd.Series(list(X)), (8, 8, 8)), (palettes, (8, 8, 8, 3)), (frame, (8, 64)):
        assert density(form).impute(form).shape == shape
    assert density(X).grammar_.impute(pd.Series(list(X))).shape == (8, 8, 8)


@pytest.mark.parametrize("init", [Mosaic(), Parts()], ids=["cells", "pixels"])
def test_a_sample_that_is_drawn_in_pieces_keeps_its_layout(init):
    rows, columns, bands = np.indices((66, 70, 16))
    scene = 40 + 100 * (rows >= 33) + 50 * (columns >= 35) + 40 * (bands % 2)
    X = scene + np.random.default_rng(0).integers(-3, 4, (6, *scene.shape))
    drawn = np.median(density(X, "grey", init=init).sample(5), 0)
    assert np.mean(np.abs(drawn - scene) < 20) > 0.9
