"""The mosaic grammar and its tiles, against sums over every level, and its uses against peers."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from skimage import data
from skimage.restoration import inpaint_biharmonic
from sklearn.datasets import load_digits
from sklearn.impute import KNNImputer

from sksrt import SRTDensity
from sksrt.growth import Mosaic, Parts

from ..enumeration import all_images

DIGITS = load_digits().images.astype(int)
FACES = (data.lfw_subset()[:100] * 255).round()


@pytest.fixture(scope="module")
def faces():
    return SRTDensity(random_state=0).fit(FACES[:80])


def mosaic(X, n_states=4):
    return SRTDensity(n_states, init=Mosaic(), emission="grey", tol=0.01, random_state=0).fit(X)


@pytest.mark.parametrize("shape", [(1, 6), (5, 1), (2, 3), (1, 2, 3)])
def test_it_sums_to_one_and_samples_follow_it(shape):
    X = DIGITS[:400, 2:, 2:].reshape(400, -1)[:, : np.prod(shape)].reshape(-1, *shape) // 5
    density, images = mosaic(X), all_images(shape, 4)
    chances = np.exp(density.score_samples(images))
    assert chances.sum() == pytest.approx(1, abs=1e-10)
    drawn, rows = density.sample(500).reshape(500, -1), images.reshape(len(images), -1)
    np.testing.assert_allclose(np.cov(drawn.T), np.cov(rows.T, aweights=chances), atol=0.25)
    np.testing.assert_allclose(drawn.mean(0), chances @ rows, atol=0.2)


def test_a_hole_is_summed_out_and_has_its_posterior_mean(faces):
    image = FACES[90].copy()
    image[3:9, 6:14] = image[24, 12] = np.nan
    for place in (4, 7), (24, 12):
        completions = np.tile(image, (256, 1, 1))
        completions[:, *place] = np.arange(256)
        scores = faces.score_samples(completions)
        assert faces.score([image]) == pytest.approx(logsumexp(scores), abs=1e-8)
        mean = np.average(np.arange(256), weights=np.exp(scores - scores.max()))
        assert faces.grammar_.impute([image])[0][place] == pytest.approx(mean, abs=1e-6)
    assert faces.score(np.full((1, 25, 25), np.nan)) == pytest.approx(0, abs=1e-9)


def test_counts_are_derivatives():
    grammar = mosaic(DIGITS[:60]).grammar_
    direction = np.random.default_rng(0).normal(size=grammar.rules.shape)
    up, down = (
        replace(grammar, rules=grammar.rules * np.exp(h * direction)) for h in (1e-6, -1e-6)
    )
    change = up.log_likelihood(DIGITS[60:69], False) - down.log_likelihood(DIGITS[60:69], False)
    expected = grammar.expected_counts(DIGITS[60:69]).rules @ direction
    assert change.sum() / 2e-6 == pytest.approx(expected, rel=1e-4)


def test_it_is_chosen_and_beats_independent_pixels(faces):
    parts = SRTDensity(8, init=Parts(0), tol=0.01, random_state=0).fit(FACES[:80])
    assert (faces.init_, faces.emission_) == (Mosaic(), "grey")
    assert faces.score(FACES[80:]) > parts.score(FACES[80:]) + 0.1 * 625


def test_passing_back_jobs_and_saving_change_nothing(faces):
    again = SRTDensity(init=faces.init_, emission=faces.emission_, n_jobs=2, random_state=0)
    again = pickle.loads(pickle.dumps(again.fit(FACES[:80])))
    np.testing.assert_array_equal(again.score_samples(FACES[80:]), faces.score_samples(FACES[80:]))
    assert again.partial_fit(FACES[80:]).score(FACES[80:]) > faces.score(FACES[80:])


@pytest.mark.parametrize("is_block", [False, True])
def test_impute_beats_neighbours_and_biharmonic(faces, is_block):
    test, is_hole = FACES[80:], np.random.default_rng(0).random((20, 25, 25)) < 0.3 * (not is_block)
    is_hole[:, 6:19, 5:18] |= is_block
    holed = np.where(is_hole, np.nan, test)
    ours, *peers = (
        np.mean((np.reshape(filled, test.shape) - test) ** 2)
        for filled in (
            faces.impute(holed),
            KNNImputer().fit(FACES[:80].reshape(80, -1)).transform(holed.reshape(20, -1)),
            [inpaint_biharmonic(x * ~mask, mask) for x, mask in zip(test, is_hole, strict=True)],
        )
    )
    assert ours < min(peers)
    hot = holed.copy()
    hot[:, 5, 10] = 65535
    assert np.abs(faces.impute(hot) - faces.impute(holed))[np.isnan(hot)].max() < 80
    np.testing.assert_array_equal(faces.impute(holed)[~is_hole], test[~is_hole])


def test_parses_and_mean_pictures_cover_the_image(faces):
    (tree,) = faces.parse(FACES[[90]])
    sides = tree.boxes[tree.leaves, 2:] - tree.boxes[tree.leaves, :2]
    assert sides.prod(1).sum() == 625 and tree.log_probability < faces.score(FACES[[90]])
    drawn = faces.grammar_.sample((25, 25), 60, 0, mean=True).mean(0)
    assert np.corrcoef(drawn.ravel(), FACES[:80].mean(0).ravel())[0, 1] > 0.8


def test_other_terminals_are_refused():
    with pytest.raises(ValueError, match='emission="grey"'):
        SRTDensity(init=Mosaic()).fit(DIGITS[:20] / 3)
