import numpy as np
import pytest
from sklearn.datasets import load_digits

from sksrt import Grammar, SRTClassifier, SRTDensity
from sksrt.datasets import make_noisy_digits

from ..enumeration import random_probabilities

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

STRIPES = {
    **{"S -> Row / S": 0.4, "S -> Row / Row": 0.3, "S -> S | S": 0.2, "S -> 0": 0.1},
    **{"Row -> Row | Row": 0.5, "Row -> 0": 0.2, "Row -> 1": 0.2, "Row -> 2": 0.1},
}


def assert_rises(bounds, least=0):
    assert np.all(np.diff(bounds) > -1e-9)
    assert bounds[-1] > bounds[0] + least


@pytest.mark.parametrize("objective", ["normalized", "paper"])
@pytest.mark.parametrize("init", ["prototypes", "random"])
@pytest.mark.parametrize("emission", ["categorical", "grey", "gaussian"])
def test_objective_never_falls(objective, init, emission):
    rng, images = np.random.default_rng(0), load_digits().images[:40, 1:6, 2:6]
    images[rng.random(images.shape) < 0.1] = np.nan
    settings = {
        "objective": objective,
        "init": init,
        "emission": emission,
        "tol": 0,
        "max_iter": 12,
    }
    density = SRTDensity(3, random_state=0, **settings).fit(images, sample_weight=rng.random(40))
    assert density.n_iter_ == 12
    assert not density.converged_
    assert_rises(density.lower_bounds_)


@pytest.mark.parametrize("data", [load_digits(return_X_y=True), make_noisy_digits(20, 0.1, 0)])
def test_objective_never_falls_for_classes(data):
    X, y = data
    classifier = SRTClassifier(tol=0, max_iter=6, random_state=0).fit(X[y < 2], y[y < 2])
    for bounds in classifier.lower_bounds_:
        assert_rises(bounds, -1e-9)  # one step can be all that a stencil needs


@pytest.mark.parametrize("objective", ["normalized", "paper"])
def test_fixed_productions_stay_and_the_bound_is_the_likelihood(objective):
    start = Grammar.from_rules(STRIPES, fixed=["S -> S | S", "Row -> 2"])
    images = np.repeat(np.random.default_rng(0).integers(3, size=(30, 3, 1)), 4, axis=2) * 1.0
    images[::3, 1, 1] = np.nan
    density = SRTDensity(init=start, objective=objective, tol=0, max_iter=10).fit(images)
    fitted = density.grammar_.productions()
    assert (fitted["S -> S | S"], fitted["Row -> 2"]) == pytest.approx((0.2, 0.1))
    assert fitted["Row -> 0"] != pytest.approx(0.2)
    Grammar.from_rules(fitted)  # which checks that each state's productions still sum to 1
    assert start.productions() == pytest.approx(STRIPES)
    assert_rises(density.lower_bounds_)
    likelihood = density.grammar_.log_likelihood(images, objective == "normalized").mean()
    assert density.lower_bounds_[-1] == pytest.approx(likelihood)


def test_the_papers_step_renormalises_the_counts():
    start = Grammar.from_probabilities(*random_probabilities(2, 2))
    images = np.random.default_rng(0).integers(2, size=(10, 2, 3))
    counts = start.expected_counts(images)
    fitted = SRTDensity(init=start, objective="paper", max_iter=1).fit(images).grammar_
    totals = counts.rules.sum((1, 2, 3)) + counts.terminals.sum(1)
    np.testing.assert_allclose(fitted.rules, counts.rules / totals[:, None, None, None])
    np.testing.assert_allclose(fitted.terminals, counts.terminals / totals[:, None])


def test_normalised_em_recovers_a_known_grammar():
    def flags(stacked, bright):
        productions = {
            "S -> A / B": stacked,
            "S -> A | B": 1 - stacked,
            "B -> 0": 0.9,
            "B -> 1": 0.1,
        }
        return Grammar.from_rules(
            {**productions, "A -> 1": bright, "A -> 0": 1 - bright}, patches="AB"
        )

    # A tall image has more ways to be stacked, which misleads the paper's objective.
    images = flags(0.3, 0.8).sample((7, 3), 3000, 0)
    found = {
        objective: SRTDensity(init=flags(0.5, 0.6), objective=objective, tol=1e-7)
        .fit(images)
        .grammar_.productions()
        for objective in ("normalized", "paper")
    }
    assert found["normalized"] == pytest.approx(flags(0.3, 0.8).productions(), abs=0.025)
    assert found["paper"]["S -> A / B"] > 0.5
