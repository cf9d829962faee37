import numpy as np
import pytest
from sklearn.datasets import load_digits

from sksrt import Grammar, SRTClassifier, SRTDensity

X, y = load_digits(return_X_y=True)


def test_a_stream_recovers_a_known_grammar():
    def flag(bright):
        rest = {"S -> A / B": 1, "B -> 0": 0.9, "B -> 1": 0.1}
        return Grammar.from_rules({"A -> 1": bright, "A -> 0": 1 - bright, **rest}, patches="AB")

    density = SRTDensity(init=flag(0.5)).partial_fit(flag(0.6).sample((4, 3), 10, 0))
    for batch in np.split(flag(0.8).sample((4, 3), 3000, 1), 30):
        density.partial_fit(batch)
    assert density.grammar_.productions() == pytest.approx(flag(0.8).productions(), abs=0.015)


def test_more_batches_give_a_better_density():
    density = SRTDensity(16, random_state=0).partial_fit(X[:100])
    before = density.score(X[1500:])
    for batch in np.split(X[100:1500], 7):
        density.partial_fit(batch)
    assert density.score(X[1500:]) > before + 2


def test_classes_may_arrive_late():
    classifier, early = SRTClassifier(random_state=0), np.flatnonzero(y[:300] < 5)
    with pytest.raises(ValueError, match="classes must be passed"):
        classifier.partial_fit(X[early], y[early])
    classifier.partial_fit(X[early], y[early], classes=range(10))
    assert classifier.predict(X[:100]).max() == 4
    for rows in np.split(np.arange(300, 1500), 4):
        classifier.partial_fit(X[rows], y[rows])
    assert classifier.score(X[1500:], y[1500:]) > 0.92
    with pytest.raises(ValueError, match=r"labels \[12\]"):
        classifier.partial_fit(X[:1], [12])
