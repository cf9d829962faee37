"""Each kind of image gets the planes that suit it, with no help."""

import numpy as np
import pytest
from skimage import data
from sklearn.svm import SVC

from sksrt import SRTClassifier, SRTDensity
from sksrt.growth import Blend, Parts, Texture
from sksrt.learning.calibration import fit_temperature, select_planes

from ..pictures import crops, digits, faces


def fit(X, y, **parameters):
    return SRTClassifier(random_state=0, **parameters).fit(X, y)


def heaviest(model):
    if isinstance(model.init_, Blend):
        return model.init_.strategies[0], model.emission_[0]
    return model.init_, model.emission_


def test_surfaces_get_textures():
    rng, surfaces = np.random.default_rng(0), [data.brick(), data.grass(), data.gravel()]
    (X, y), (test, truth) = crops(surfaces, 10, rng), crops(surfaces, 40, rng)
    model, peer = fit(X, y), SVC().fit(X.reshape(30, -1), y)
    assert heaviest(model)[0] == Texture(retakes=True)
    assert model.score(test, truth) > max(0.85, peer.score(test.reshape(120, -1), truth))


def test_lighting_is_ignored():
    rng = np.random.default_rng(0)
    assert fit(*faces(8, 3, rng, shadows=True)).score(*faces(8, 15, rng, shadows=True)) > 0.97


def test_colour_is_used():
    rng, grass = np.random.default_rng(0), data.grass()[..., None]
    tinted = [grass * np.array(tint) for tint in ([1, 0.9, 0.8], [0.8, 0.9, 1])]
    assert fit(*crops(tinted, 8, rng)).score(*crops(tinted, 30, rng)) == 1


def test_one_image_a_class_is_enough():
    X, y, test, truth = digits(n_train=1)
    assert fit(X, y).score(test, truth) > SVC().fit(X.reshape(4, -1), y).score(
        test.reshape(100, -1), truth
    )


def test_one_image_of_each_surface_is_enough():
    rng, surfaces = np.random.default_rng(0), [data.brick(), data.grass(), data.moon()]
    model, (test, truth) = fit(*crops(surfaces, 1, rng, side=48)), crops(surfaces, 30, rng, side=48)
    assert model.score(test, truth) > 0.85


def test_one_image_under_changing_light_gives_no_false_confidence():
    rng = np.random.default_rng(0)
    model, (test, truth) = fit(*faces(8, 1, rng, shadows=True)), faces(8, 15, rng, shadows=True)
    assert model.predict_proba(test).max(1).mean() < model.score(test, truth) + 0.1


def test_a_blend_is_the_weighted_sum_of_its_planes():
    X, y, test, _ = digits((3, 4))
    blend = Blend([Parts(0.5, "fixed", 0), Texture()], [2, 0.5])
    model = fit(X, y, init=blend, emission=("contrast", "tones"))
    assert model.init_ == Blend([blend.strategies[0], Texture(retakes=False)], [1, 0.25])
    alone = fit(X, y, init=blend.strategies[0], emission="contrast")
    grammar, first = model.grammars_[0], alone.grammars_[0]
    expected = first.log_likelihood(test) + grammar.others[0].log_likelihood(test)
    assert grammar.others[0].weight == 0.25
    np.testing.assert_allclose(grammar.log_likelihood(test), expected)


@pytest.mark.parametrize(
    ("init", "emission", "message"),
    [
        (Blend([Parts(), Texture()], [1]), "auto", "weights"),
        (Blend([Parts()], [-1]), "auto", "weights"),
        (Blend(["parts"]), "auto", "strategies"),
        (Blend([Parts(), Texture()]), ("learned",), "1 names, for 2"),
        (Parts(position="left"), "auto", "position"),
        (Parts(rotation=200), "auto", "rotation"),
        ("random", "learned", "describes cells"),
    ],
)
def test_a_bad_strategy_is_named(init, emission, message):
    with pytest.raises(ValueError, match=message):
        fit(*digits((3, 4), side=4)[:2], init=init, emission=emission)


@pytest.mark.parametrize("init", [Blend([Parts()]), Parts(position="anywhere")], ids=str)
def test_what_is_no_density_is_refused_as_one(init):
    with pytest.raises(ValueError, match="no density"):
        SRTDensity(init=init).fit(digits((3,), side=4)[0])


def test_weights_recover_a_known_mixture_and_drop_noise():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3, 4000, 5))
    labels = np.argmax(2 * scores[0] + scores[1] + rng.gumbel(size=(4000, 5)), 1)
    weights = select_planes(scores, labels, np.ones(3), prices=np.full(3, 3.0))
    np.testing.assert_allclose(weights, [2, 1, 0], rtol=0.08)
    assert fit_temperature(20 * scores[0] + 10 * scores[1], labels) == pytest.approx(10, rel=0.08)
