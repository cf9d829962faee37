import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

from sksrt import SRTClassifier, SRTDensity
from sksrt.datasets import make_noisy_digits
from sksrt.growth import Dense, Parts, Stencil
from sksrt.growth.distortion import Warp

X, y = load_digits(return_X_y=True)


def test_strategies_are_values():
    assert clone(Parts(0.5)) == Parts(distortion=0.5) != Parts()
    assert Stencil() == Stencil() != Dense()


def test_a_search_reaches_a_strategys_parameters():
    grid = {"init__distortion": [0, 0.5], "n_states": [1, 16]}
    classifier = SRTClassifier(init=Parts(), random_state=0)
    search = GridSearchCV(classifier, grid, cv=2, scoring="neg_log_loss")
    search.fit(X[:60], y[:60])
    assert len(set(search.cv_results_["mean_test_score"])) == 4
    assert search.estimator.init == Parts()


def test_no_distortion_makes_no_copies(monkeypatch):
    monkeypatch.delattr(Warp, "distort")
    classifier = SRTClassifier(init=Parts(distortion=0), random_state=0).fit(X[:300], y[:300])
    assert classifier.score(X[300:600], y[300:600]) > 0.8


@pytest.mark.parametrize("estimator", [SRTClassifier, SRTDensity])
@pytest.mark.parametrize("data", [(X[:40], y[:40]), make_noisy_digits(10, 0.1, 0)])
def test_passing_the_choice_back_gives_the_same_model(estimator, data):
    def scores(model):
        return (getattr(model, "decision_function", None) or model.score_samples)(data[0])

    chosen = estimator(4, random_state=0).fit(*data)
    assert "auto" not in repr(chosen.init_)
    given = estimator(4, init=chosen.init_, emission=chosen.emission_, random_state=0).fit(*data)
    np.testing.assert_array_equal(scores(given), scores(chosen))


def test_random_means_dense():
    assert SRTDensity(2, init="random", tol=1).fit(X[:9, :4]).init_ == Dense()


@pytest.mark.parametrize("distortion", [-1, 100, "much"])
def test_a_bad_distortion_is_named(distortion):
    with pytest.raises(ValueError, match="distortion"):
        SRTClassifier(init=Parts(distortion)).fit(X[:20], y[:20])
