import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from skimage import data
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksrt import QuadtreeARSegmenter
from sksrt.quadtree import textures


def disc_of_stripes(seed, shape):
    """Noise smoothed across, with a disc of noise smoothed down."""
    noise, (y, x) = np.random.default_rng(seed).normal(size=shape), np.indices(shape[:2])
    disc = np.hypot(y - shape[0] / 2, x - shape[1] / 2) < shape[0] / 3
    image = lfilter([1], [1, -0.7], noise, axis=1)
    image[disc] = lfilter([1], [1, -0.7], noise, axis=0)[disc]
    return image, disc


@pytest.fixture(scope="module")
def stripes():
    segmenter = QuadtreeARSegmenter(4, n_textures=2, output="textures", random_state=0)
    return segmenter.fit([disc_of_stripes(0, (128, 128))[0]])


def test_regions_are_found_in_a_new_image(stripes):
    image, disc = disc_of_stripes(1, (150, 203))
    assert adjusted_rand_score(disc.ravel(), stripes.segment(image).textures.ravel()) > 0.9


def test_colour_regions_are_found():
    image, disc = disc_of_stripes(0, (128, 128, 3))
    found = QuadtreeARSegmenter(n_textures=2, output="textures", random_state=0).fit_transform(
        [image]
    )
    assert adjusted_rand_score(disc.ravel(), found[0]) > 0.9


def test_real_textures_are_found():
    y, x = np.indices((200, 200))
    truth = (x + y > 150).astype(int) + (x + y > 150) * (x > y)
    crops = [each()[:200, :200] for each in (data.brick, data.grass, data.gravel)]
    image = np.choose(truth, [(crop - crop.mean()) / crop.std() for crop in crops])
    tree = QuadtreeARSegmenter(n_textures=3, random_state=0).fit([image]).segment(image)
    assert adjusted_rand_score(truth.ravel(), tree.textures.ravel()) > 0.8


def test_neither_tiles_nor_batches_change_the_map(stripes, monkeypatch):
    images = np.random.default_rng(0).normal(size=(3, 128, 128))  # of neither texture
    assert_array_equal(stripes.transform(images)[2], stripes.segment(images[2]).textures.ravel())
    large = np.tile(images[0], (3, 4))[:290, :410]
    whole = stripes.segment(large).textures
    monkeypatch.setattr(textures, "_TILE_SIDE", 128)
    assert 0.05 < whole.mean() < 0.95
    assert_array_equal(stripes.segment(large).textures, whole)


def test_more_textures_than_cells():
    image = np.random.default_rng(0).normal(size=(5, 6))
    segmenter = QuadtreeARSegmenter(n_textures=9, output="features", random_state=0)
    assert_allclose(segmenter.fit_transform([image])[:, -9:].sum(), 1)


def test_features_classify_texture_patches():
    whole = np.array([data.brick(), data.grass(), data.gravel()])[:, :256]
    patches = whole.reshape(3, 8, 32, 16, 32).transpose(1, 3, 0, 2, 4).reshape(-1, 32, 32)
    labels = np.arange(len(patches)) % 3
    model = make_pipeline(
        QuadtreeARSegmenter(output="features"), StandardScaler(), LogisticRegression()
    )
    assert model.fit(patches[:90], labels[:90]).score(patches[90:], labels[90:]) > 0.95
