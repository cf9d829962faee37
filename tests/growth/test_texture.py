import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import logsumexp
from skimage import data

from sksrt import SRTClassifier, SRTDensity
from sksrt.growth import Texture

from ..enumeration import all_images, assert_matches_enumeration
from ..pictures import crops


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


def surfaces(n_each, rng):
    return crops([data.brick(), data.grass(), data.gravel(), data.moon()], n_each, rng)


@pytest.mark.parametrize("change", ["mirrored", "noisier", "softer"])
def test_a_texture_is_known_to_another_camera(change):
    rng = np.random.default_rng(0)
    model, (test, truth) = SRTClassifier(random_state=0).fit(*surfaces(10, rng)), surfaces(40, rng)
    changed = {
        "mirrored": test[:, :, ::-1],
        "noisier": test + rng.normal(0, 3, test.shape),
        "softer": gaussian_filter(test * 1.0, 0.5, axes=(1, 2)),
    }
    assert model.score(changed[change], truth) > model.score(test, truth) - 0.05


def test_no_retakes_are_made_where_the_slant_tells_the_classes_apart():
    def slanted(n_images, rng):
        noise, labels = rng.normal(size=(n_images, 32, 32)), np.arange(n_images) % 2
        streaks = sum(np.roll(noise, (k, k), (1, 2)) for k in range(3))
        return np.where(labels[:, None, None], streaks, streaks[:, ::-1]), labels

    rng = np.random.default_rng(0)
    model = SRTClassifier(init=Texture(), random_state=0).fit(*slanted(12, rng))
    assert model.init_ == Texture(retakes=False)
    assert model.score(*slanted(60, rng)) == 1


def test_a_bad_retakes_is_named():
    with pytest.raises(ValueError, match="retakes"):
        SRTDensity(init=Texture(retakes="some")).fit(np.zeros((3, 8, 8)))
