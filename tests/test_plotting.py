import matplotlib.pyplot as plt
import numpy as np
import pytest

from sksrt import Grammar, SRTClassifier, SRTDensity
from sksrt.datasets import make_noisy_digits
from sksrt.plotting import EMCurveDisplay, GrammarDisplay, ParseDisplay

X, y = make_noisy_digits(30, 0.1, 0)
LABELS = np.array([r"$\notacommand$", "_second"])  # matplotlib would parse one and hide the other


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def classifier():
    return SRTClassifier(random_state=0).fit(X[:60], LABELS[y[:60]])


def texts(display):
    display.figure_.canvas.draw()
    return [text.get_text().strip() for text in display.ax_.texts]


def test_a_parse_is_outlined_on_its_image(classifier):
    ax = plt.subplots()[1]
    display = ParseDisplay.from_estimator(classifier, X[0].ravel(), ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array(), X[0])
    corners = [[*ring[0, ::-1], *ring[2, ::-1]] for ring in ax.collections[0].get_segments()]
    np.testing.assert_array_equal(corners, display.tree.boxes)


def test_a_tree_names_its_states():
    grammar = Grammar.from_rules({"Flag -> A / B": 1, "A -> 0": 1, "B -> 1": 1}, patches="AB")
    display = ParseDisplay(grammar.parse([[0], [1]]), [[0], [1]])
    assert sorted(texts(display.plot(kind="tree"))) == ["A", "B", "Flag"]
    assert texts(display.plot(max_depth=1)) == ["A", "B"]


def test_grammars_show_the_digits_without_noise(classifier):
    display = GrammarDisplay.from_estimator(classifier, n_samples=3)
    clean, labels = make_noisy_digits(1, 0, 0)
    ink = np.sum(display.images > 0.5, (2, 3, 4))
    np.testing.assert_array_equal(ink, np.tile(clean[labels < 2].sum((1, 2))[:, None], 3))
    assert texts(display) == LABELS.tolist()


def test_em_curves_are_the_lower_bounds(classifier):
    assert texts(EMCurveDisplay.from_estimator(classifier)) == LABELS.tolist()
    density = SRTDensity(2, random_state=0).fit(X[:, :4, :4])
    (line,) = EMCurveDisplay.from_estimator(density).lines_
    np.testing.assert_array_equal(line.get_ydata(), density.lower_bounds_)
