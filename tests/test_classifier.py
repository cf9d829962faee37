import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from sksrt import Grammar, SRTClassifier
from sksrt.datasets import make_noisy_digits, noisy_digits_log_likelihood

X, y = load_digits(return_X_y=True)


@pytest.fixture(scope="module")
def classifier():
    return SRTClassifier(random_state=0).fit(X[:100], y[:100])


def test_beats_an_svc_with_few_labels(classifier):
    peer = SVC().fit(X[:100], y[:100])
    assert classifier.score(X[100:], y[100:]) > peer.score(X[100:], y[100:]) + 0.03


@pytest.mark.parametrize("noise", [0, 0.05, 0.2])
def test_is_near_the_bayes_limit_on_the_papers_digits(noise):
    test, labels = make_noisy_digits(40, noise, 1)
    best = np.mean(noisy_digits_log_likelihood(test, noise).argmax(1) == labels)
    classifier = SRTClassifier(random_state=0).fit(*make_noisy_digits(100, noise, 0))
    assert classifier.score(test, labels) > best - 0.015


def test_predicts_by_maximum_normalised_likelihood(classifier):
    scores = [
        grammar.log_likelihood(X[100:400].reshape(-1, 8, 8)) for grammar in classifier.grammars_
    ]
    np.testing.assert_array_equal(classifier.predict(X[100:400]), np.argmax(scores, 0))
    np.testing.assert_array_equal(
        classifier.predict_proba(X[100:400]).argmax(1), np.argmax(scores, 0)
    )


def test_probabilities_are_calibrated(classifier):
    probabilities = classifier.predict_proba(X[100:])
    assert probabilities.max(1).mean() == pytest.approx(
        classifier.score(X[100:], y[100:]), abs=0.06
    )
    assert log_loss(y[100:], probabilities) < 0.5


def test_a_blank_image_gets_the_priors():
    priors = np.arange(1, 11) / 55
    classifier = SRTClassifier(4, priors=priors, random_state=0).fit(X[:50], y[:50])
    np.testing.assert_allclose(classifier.predict_proba(np.full((1, 64), np.nan))[0], priors)


@pytest.mark.parametrize("holed", [slice(600), slice(600, None)], ids=["in fit", "in predict"])
def test_missing_pixels_cost_less_than_with_an_imputer(holed):
    images = X.copy()
    images[holed][np.random.default_rng(0).random(X[holed].shape) < 0.3] = np.nan
    ours, peer = (
        model.fit(images[:600], y[:600]).score(images[600:], y[600:])
        for model in (SRTClassifier(random_state=0), make_pipeline(SimpleImputer(), SVC()))
    )
    assert ours > peer


def test_grid_search_prefers_a_larger_grammar():
    search = GridSearchCV(SRTClassifier(random_state=0), {"n_states": [1, 16]}, cv=2)
    assert search.fit(X[:300], y[:300]).best_params_ == {"n_states": 16}


def test_weights_equal_repeats_and_jobs_change_nothing():
    weights = np.random.default_rng(0).integers(3, size=80)
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(80), weights))
    weighted = SRTClassifier(random_state=0).fit(X[:80], y[:80], weights)
    repeated = SRTClassifier(random_state=0, n_jobs=2).fit(X[rows], y[rows])
    np.testing.assert_array_equal(
        weighted.decision_function(X[:300]), repeated.decision_function(X[:300])
    )


def test_parses_tile_the_image_under_the_predicted_class(classifier):
    trees = classifier.parse(X[100:110])
    for tree, image, label in zip(trees, X[100:110], classifier.predict(X[100:110]), strict=True):
        assert (
            tree.log_probability
            == classifier.grammars_[label].parse(image.reshape(8, 8)).log_probability
        )
        top, left, bottom, right = tree.boxes[tree.leaves].T
        assert np.sum((bottom - top) * (right - left)) == 64
    with pytest.raises(ValueError, match="no grammar for the label 11"):
        classifier.parse(X[:1], [11])


@pytest.mark.parametrize("parameters", [{}, {"init": "random", "n_states": 2, "tol": 1}])
def test_degenerate_training_sets_give_sound_probabilities(parameters):
    images = np.vstack([X[:3], np.zeros((2, 64)), np.full((1, 64), np.nan)])
    classifier = SRTClassifier(random_state=0, **{"n_states": 500, **parameters})
    probabilities = classifier.fit(images, list("aabccd")).predict_proba(images)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert probabilities[3].argmax() == 2


def test_an_image_that_no_class_can_produce_is_an_error():
    start = Grammar.from_rules({"S -> A / B": 1, "A -> 0": 1, "B -> 1": 1}, patches="AB")
    classifier = SRTClassifier(init=start).fit([[[0], [1]]] * 2, [0, 1])
    with pytest.raises(ValueError, match="No class's grammar"):
        classifier.predict([[[1], [0]]])


def test_stopping_at_the_cap_warns():
    with pytest.warns(ConvergenceWarning):
        assert not SRTClassifier(2, max_iter=1, tol=0).fit(X[:20], y[:20]).converged_


@pytest.mark.parametrize(
    "parameters",
    [
        *({"n_states": value} for value in (0, "many", 10**6)),
        *({"init": "kmeans"}, {"emission": "x"}, {"objective": "x"}, {"priors": [1]}),
        *(
            {"max_iter": -1},
            {"tol": -1},
            {"n_init": 0},
            {"image_shape": (3, 3)},
            {"image_shape": 64},
        ),
    ],
    ids=str,
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        SRTClassifier(**parameters).fit(X[:20], y[:20])


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="10,001 classes, and the limit is 10,000"):
        SRTClassifier().fit(np.zeros((10_001, 4)), np.arange(10_001))
