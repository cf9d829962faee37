"""Figures anywhere, turned, of mixed sizes and on a page."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.special import logsumexp
from skimage.transform import rescale

from sksrt import SRTClassifier
from sksrt.growth import Parts
from sksrt.plotting import GrammarDisplay, PageDisplay, ParseDisplay

from ..pictures import digits, faces, scattered, turned

X, y, X_TEST, Y_TEST = digits()


def fit(X, y, init="prototypes", emission="contrast"):
    return SRTClassifier(init=init, emission=emission, random_state=0).fit(X, y)


@pytest.fixture(scope="module")
def centred():
    return fit(X, y, Parts(position="fixed", rotation=0))


def cropped(images, rng):
    inked = [a[np.ix_(a.any(1), a.any(0))] for a in images]
    return [np.pad(a, rng.integers(8, size=(2, 2))) for a in inked]


@pytest.mark.parametrize(("n_scraps", "least"), [(0, 0.95), (3, 0.85)])
def test_scattered_figures_get_a_box(n_scraps, least):
    rng = np.random.default_rng(0)
    (train, _), (test, corners) = (scattered(a, rng, n_scraps=n_scraps) for a in (X, X_TEST))
    model = fit(train, y)
    assert model.init_.position == "anywhere"
    assert model.score(test, Y_TEST) > least
    trees = model.parse(test)
    middles = np.array([tree.figure.reshape(2, 2).mean(0) for tree in trees])
    assert np.median(np.linalg.norm(middles - corners - 10, axis=1)) < 2
    for tree in trees:
        top, left, bottom, right = tree.boxes[tree.leaves].T
        assert np.sum((bottom - top) * (right - left)) == 40 * 40


def test_turned_figures_get_an_angle():
    rng = np.random.default_rng(0)
    model = fit(turned(X, rng.uniform(0, 360, len(X))), y)
    assert model.init_.rotation == 180
    assert model.score(turned(X_TEST, rng.uniform(0, 360, len(X_TEST))), Y_TEST) > 0.85
    upright, quarter = model.parse([X_TEST[-1], np.rot90(X_TEST[-1])], [7, 7])
    assert (quarter.angle - upright.angle) % 360 == pytest.approx(90, abs=3)


def test_the_likelihood_sums_over_the_hidden_angles():
    model = fit(X[:16], y[:16], Parts(0.5, "fixed", 90), "gaussian")
    grammar, image = model.grammars_[0], X_TEST[:1, ..., None] * 1.0
    views = grammar.frame.views(image).pixels
    assert len(views) == 5
    np.testing.assert_allclose(
        views[3:, ..., 0], [np.rot90(X_TEST[0], k) for k in (1, -1)], atol=1e-9
    )
    plain = type(grammar)(
        *(
            getattr(grammar, name)
            for name in ("structure", "alphabet", "root", "rules", "stop", "emissions")
        )
    )
    statistics = grammar.alphabet.statistics(views).sum((1, 2))
    ratios = plain.log_likelihood(views) - statistics @ grammar.alphabet.slopes(
        grammar.frame.ground
    )
    assert grammar.log_likelihood(image)[0] == pytest.approx(logsumexp(ratios) - np.log(5))


def test_photographs_stay_fixed_and_upright():
    init = fit(*faces(4, 4, np.random.default_rng(0))).init_
    assert (init.position, init.rotation) == ("fixed", 0)


def test_a_centred_model_knows_figures_that_are_moved_enlarged_or_cropped(centred):
    wide = np.pad(X_TEST, ((0, 0), (0, 0), (0, 2)))[..., 2:]
    forms = wide, scattered(X_TEST, np.random.default_rng(0))[0], np.kron(X_TEST, np.ones((3, 3)))
    for form in *forms, cropped(X_TEST, np.random.default_rng(0)):
        assert centred.score(form, Y_TEST) >= centred.score(X_TEST, Y_TEST) - 0.02


def test_mixed_sizes(centred):
    rng = np.random.default_rng(0)
    model, test = fit(cropped(X, rng), y), cropped(X_TEST, rng)
    assert model.image_shape_ is model.n_features_in_ is None
    assert model.score(test, Y_TEST) >= centred.score(X_TEST, Y_TEST) - 0.02
    scores = [grammar.log_likelihood(test[:9]) for grammar in model.grammars_]
    np.testing.assert_array_equal(model.classes_[np.argmax(scores, 0)], model.predict(test[:9]))
    for image, tree, shares in zip(
        test, model.parse(test[:9]), model.explain(test[:9]), strict=False
    ):
        assert tree.labels.shape == shares.shape == image.shape
    assert GrammarDisplay.from_estimator(model, n_samples=2).images.shape[:2] == (4, 2)
    assert len(ParseDisplay.from_estimator(model, test[0]).ax_.collections) == 1
    plt.close("all")


def test_far_proportions_are_refused():
    model = fit(*faces(2, 3, np.random.default_rng(0)), Parts(0, "fixed", 0))
    with pytest.raises(ValueError, match="proportions"):
        model.predict(np.random.default_rng(0).random((2, 10, 90)))
    with pytest.raises(ValueError, match="plain ground"):
        model.locate(np.zeros((50, 50)))


def page_of(rows, rng):
    page, boxes = np.zeros((100, 190)), []
    for line, top in zip(rows, (8, 38, 68), strict=True):
        left = 6
        for glyph in X_TEST[line]:
            glyph = glyph[2:-2, glyph.max(0) > 80]
            page[top : top + 16, left : left + glyph.shape[1]] = glyph
            boxes.append([top, left, top + 16, left + glyph.shape[1]])
            left += glyph.shape[1] + rng.choice([0, 3, 9])
    return page + rng.normal(0, 8, page.shape), np.array(boxes)


@pytest.mark.parametrize(("sign", "scale"), [(1, 1), (-1, 1), (1, 2)])
def test_a_page_is_read_in_order(centred, sign, scale):
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(X_TEST))[:24].reshape(3, 8)
    page, boxes = page_of(rows, rng)
    found = centred.locate(100 + sign * rescale(page, scale))
    assert len(found) == 24
    assert np.mean(found.labels == Y_TEST[rows.ravel()]) > 0.9
    assert np.abs(found.boxes / scale - boxes).max() <= 3
    np.testing.assert_array_equal(found.lines, np.repeat([0, 1, 2], 8))
    texts = PageDisplay(found, page).plot().ax_.texts
    assert [text.get_text() for text in texts] == list(map(str, found.labels))
    plt.close("all")


def test_a_blank_or_noisy_page_has_no_figures(centred):
    rng, shape = np.random.default_rng(0), (120, 150)
    noises = rng.normal(0, 12, shape).clip(0), rng.random(shape), rng.random(shape) < 0.05
    for page in np.zeros(shape), np.full(shape, 255, np.uint8), *noises:
        assert centred.locate(page).boxes.shape == (0, 4)
    with pytest.raises(ValueError, match="past the limit"):
        centred.locate(np.broadcast_to(np.uint8(0), (5000, 5000)))
