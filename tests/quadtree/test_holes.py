"""Missing pixels, wild values, mixed sizes and many channels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from sklearn.metrics import adjusted_rand_score

from sksrt import QuadtreeARSegmenter

from .mosaics import DISC, WEDGES, real_mosaic

MOSAIC = (1000 + 100 * real_mosaic()).round()


def test_missing_pixels_are_left_out_of_the_evidence(segmenter, photograph):
    # No pixel reads one below it, so an image without its last rows has the same likelihood.
    damaged = photograph.astype(float)
    damaged[70:] = np.nan
    assert_allclose(*segmenter.score_samples([damaged, photograph[:70]]))
    assert_allclose(segmenter.score_samples([np.full((9, 9), np.nan)]), 0, atol=1e-9)


def test_the_density_of_the_known_pixels_sums_to_one():
    segmenter = QuadtreeARSegmenter(4, split_prob=0.5, coef_prior=(0, 9), noise_prior=(9, 9))
    segmenter.fit(np.random.default_rng(0).uniform(-9, 9, (9, 2, 2)))
    images = np.full((81**2, 2, 2), np.nan)
    images[:, 0, 1], images[:, 1, 1] = np.mgrid[-10:10:81j, -10:10:81j].reshape(2, -1)
    assert_allclose(np.exp(segmenter.score_samples(images)).sum() / 16, 1, atol=1e-3)


def no_data(kind):
    rng, (y, x) = np.random.default_rng(0), np.indices(MOSAIC.shape)
    return {
        "area": np.hypot(y - 150, x - 40) < 45,
        "scattered": rng.random(y.shape) < 0.1,
        "rows": y % 37 < 2,
        "specks": rng.random(y.shape) < 0.001,
    }[kind]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("area", np.nan),
        ("area", -9999),
        ("scattered", np.nan),
        ("rows", -3e38),
        ("specks", 65535),
    ],
)
def test_textures_are_found_around_missing_and_wild_pixels(kind, value):
    lost = no_data(kind)
    image = np.where(lost, value, MOSAIC)
    segmenter = QuadtreeARSegmenter(n_textures=3, output="features").fit([image])
    tree = segmenter.segment(image)
    assert adjusted_rand_score(WEDGES[~lost], tree.textures[~lost]) > 0.87
    assert_array_equal(tree.regions == 0, lost)
    features = segmenter.transform([image, np.ma.masked_array(MOSAIC, lost)])
    assert_allclose(*features)
    assert_allclose(features[0, -3:], np.bincount(tree.textures[~lost]) / np.sum(~lost))


@pytest.mark.parametrize("seed", range(3))
def test_hot_pixels_change_little_in_training_or_later(photograph, seed):
    rng, clean = np.random.default_rng(seed), photograph.astype(np.uint16)
    hot = clean.copy()
    hot.flat[rng.choice(hot.size, 5)] = rng.integers(2000, 65536, 5)
    scores = [QuadtreeARSegmenter().fit([x]).score_samples([clean, hot]) for x in (clean, hot)]
    assert_allclose(scores, scores[0][0], rtol=0.003)


def test_a_picture_far_brighter_than_the_training_ones_is_not_wild(photograph):
    segmenter = QuadtreeARSegmenter().fit([photograph // 16])
    assert segmenter.segment(photograph).missing is None


def test_an_image_is_treated_the_same_alone_and_in_a_batch(segmenter, photograph):
    images = np.array([photograph // 128, photograph, photograph], float)
    images[1, 3, 3], images[2, 5] = 1e6, np.nan
    alone = [segmenter.score_samples([image])[0] for image in images]
    assert_allclose(segmenter.score_samples(images), alone)


def test_training_images_in_mixed_units_are_accepted(photograph):
    images = [photograph] * 30 + [photograph / 255]
    assert np.isfinite(QuadtreeARSegmenter(2).fit(images).score_samples(images)).all()


def test_nothing_known_is_refused():
    with pytest.raises(ValueError, match="Every pixel is NaN"):
        QuadtreeARSegmenter().fit([np.full((9, 9), np.nan)])


def test_mixed_sizes():
    images = [data.brick()[:70, :100], data.grass()[:130, :41], data.brick()[99:139, :33]]
    segmenter = QuadtreeARSegmenter(n_textures=2, output="features").set_output(transform="pandas")
    features = segmenter.fit_transform(pd.Series(images))
    assert segmenter.image_shape_ is None
    shares = features.filter(like="texture").to_numpy()
    assert_allclose(shares @ shares[0], [1, 0, 1], atol=0.05)
    for image, (_, row) in zip(images, features.iterrows(), strict=True):
        tree = segmenter.segment(image)
        assert_allclose(row["log_evidence_per_pixel"], tree.log_evidence / image.size)
        root = 1 << (max(image.shape) - 1).bit_length()
        assert_allclose(row["area_at_depth_4"], np.mean(root >> tree.depth.astype(int) == 16))
    assert segmenter.sample().shape == (1, 130, 100)
    with pytest.raises(ValueError, match="mixed sizes"):
        segmenter.set_params(output="depth").transform(images)


def test_the_most_channels():
    rng, disc = np.random.default_rng(0), DISC[::3, ::3]
    image = rng.normal(size=(*disc.shape, 64)) + disc[..., None] * np.sin(np.arange(64) / 5)
    image[..., 9] = image[5:9, :, 20] = np.nan
    segmenter = QuadtreeARSegmenter(2, n_textures=2).fit([image])
    assert adjusted_rand_score(disc.ravel(), segmenter.segment(image).textures.ravel()) > 0.85
