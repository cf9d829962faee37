import numpy as np
import pytest
from scipy.special import logsumexp

from sksrt import SRTDensity
from sksrt.growth import Texture

from ..enumeration import all_images, assert_matches_enumeration


@pytest.fixture(scope="module")
def density():
    images = np.random.default_rng(0).random((200, 2, 3)) < 0.2
    return SRTDensity(2, init=Texture(), random_state=0).fit(images)


def test_a_texture_matches_enumeration_and_sums_to_one(density):
    assert_matches_enumeration(density.grammar_, np.array([[0, 1, 1], [0, 0, 1]]))
    assert logsumexp(density.score_samples(all_images((2, 3)))) == pytest.approx(0, abs=1e-9)


def test_its_states_have_no_place(density):
    scores = density.score_samples(np.eye(6).reshape(6, 2, 3))
    np.testing.assert_allclose(scores, np.log(0.2 * 0.8**5), atol=0.1)
    assert np.ptp(scores) < 1e-9
