import pickle

import numpy as np
from sklearn.datasets import load_digits

from sksrt import SRTClassifier
from sksrt.growth import Parts

X, y = load_digits(return_X_y=True)


def test_a_saved_classifier_is_small_and_goes_on_as_the_original_does():
    model = SRTClassifier(init=Parts(0.5, "fixed", 0), emission="contrast", random_state=0)
    saved = pickle.dumps(model.fit(X[:50], y[:50]))
    assert len(saved) < len(pickle.dumps(model._fits)) / 3
    loaded = pickle.loads(saved)
    for _ in range(2):
        np.testing.assert_array_equal(loaded.predict_proba(X[:200]), model.predict_proba(X[:200]))
        for each in model, loaded:
            each.partial_fit(X[50:100], y[50:100])


def test_a_rounded_grammar_still_sums_to_one_and_starts_warm():
    model = SRTClassifier(init=Parts(0.5, "fixed", 0), emission="contrast", warm_start=True)
    before = model.fit(X[:30], y[:30]).predict(X[:30])
    assert abs(model.grammars_[0].log_partition((8, 8))) < 1e-4
    np.testing.assert_array_equal(model.fit(X[:30], y[:30]).predict(X[:30]), before)
