"""The short cut for grammars with a single parse, against the recursion."""

import numpy as np
import pytest

from sksrt import SRTClassifier
from sksrt.growth import Parts

from ..pictures import digits


@pytest.mark.parametrize("emission", ["learned", "tones"])
def test_the_only_parse_has_all_the_probability(emission):
    X, y, X_test, _ = digits(n_train=4, n_test=5)
    holed = np.where(np.random.default_rng(0).random(X_test.shape) < 0.2, np.nan, X_test)
    model = SRTClassifier(1, init=Parts(0.5, "fixed", 0), emission=emission, random_state=0)
    for grammar in model.fit(X, y).grammars_:
        assert grammar.charts.for_shape(X.shape[1:]).linear_form
        by_recursion = [grammar.parse(image).log_probability for image in holed]
        np.testing.assert_allclose(grammar.log_likelihood(holed), by_recursion, rtol=0, atol=1e-9)
