import matplotlib.pyplot as plt
import numpy as np
import pytest

from sksrt import Grammar, SRTClassifier
from sksrt.datasets import make_noisy_digits
from sksrt.growth import Blend, Dense, Parts, Stencil, Texture
from sksrt.plotting import ExplanationDisplay, TerminalDisplay

from ..pictures import digits, faces

PLAIN = Parts(0.3, "fixed", 0)
CASES = [
    *((PLAIN, name) for name in ("edges", "contrast", "reflectance", "tones", "grey")),
    (Parts(0.3, "anywhere", 45), "learned"),
    (Blend([PLAIN, Texture()], [1, 2]), ("contrast", "surface")),
    (Texture(), "grain"),
    (Dense(), "gaussian"),
    (Stencil(), "categorical"),
]


@pytest.mark.parametrize(("init", "emission"), CASES, ids=str)
def test_the_map_sums_to_the_log_odds_and_every_terminal_can_be_drawn(init, emission):
    X, y, test, _ = digits((0, 1, 2), n_train=3, n_test=2, side=4 if init == Dense() else 8)
    if init == Stencil():
        X, y = (part[:9] for part in make_noisy_digits(3, 0.05, 0))
        test = X[:6]
    model = SRTClassifier(2, init=init, emission=emission, tol=0.1, random_state=0).fit(X, y)
    test, asked = test.astype(float), np.arange(6) % 3
    test[0, 3:5, 2:6] = np.nan
    scores = np.transpose([grammar.log_likelihood(test) for grammar in model.grammars_])
    for labels, maps in (
        (scores.argmax(1), model.explain(test)),
        (asked, model.explain(test, asked)),
    ):
        rivals = np.where(np.eye(3)[labels], -np.inf, scores).max(1)
        odds = (scores[np.arange(6), labels] - rivals) / model.temperature_
        np.testing.assert_allclose(maps.sum((1, 2)), odds, atol=1e-8)
        assert maps.shape == test.shape and not maps[0, 3:5, 2:6].any()
    drawn = model.grammars_[0].sample(X.shape[1:], 20, 0, mean=True).mean(0)
    assert np.isfinite(drawn).all() and abs(drawn.mean() - X[y == 0].mean()) < X.std()


def test_independent_pixels_get_their_own_log_odds():
    start = Grammar.from_rules({"S -> 0": 0.5, "S -> 1": 0.5}, patches="S")
    model = SRTClassifier(init=start).fit([[[0, 0], [0, 1]], [[1, 1], [0, 1]]], [0, 1])
    np.testing.assert_allclose(
        model.explain([[[1, 0], [1, 1]]])[0], np.log(3) * np.array([[1, -1], [1, 1]])
    )


def test_the_peak_lies_on_the_mark_that_makes_the_class():
    rng = np.random.default_rng(0)
    X, y = faces(60, 1, rng)[0], np.arange(60) % 2
    X[y == 1, 14:20, 3:9] = 0
    model = SRTClassifier(random_state=0).fit(X[:20], y[:20])
    maps = model.explain(X[21::2], np.ones(20, int))
    rows, columns = np.unravel_index(maps.reshape(20, -1).argmax(1), (25, 25))
    assert np.mean((rows >= 14) & (rows < 20) & (columns >= 3) & (columns < 9)) >= 0.9
    display = ExplanationDisplay.from_estimator(model, X[21], 1)
    np.testing.assert_array_equal(display.shares, maps[0])
    plt.close("all")


def test_learned_terminals_are_shown_as_their_patches():
    X, y, _, _ = digits((0, 1), n_train=3)
    model = SRTClassifier(init=PLAIN, emission="learned").fit(X, y)
    assert TerminalDisplay.from_estimator(model).ax_.images[0].get_array().shape == (27, 111)
    with pytest.raises(ValueError, match="no learned patches"):
        TerminalDisplay.from_estimator(model.set_params(emission="tones").fit(X, y))
    plt.close("all")
