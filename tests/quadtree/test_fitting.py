import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

from sksrt import QuadtreeARSegmenter

KNOWN = {
    "split_prob": [0.9, 0.6, 0.3],
    "coef_prior": ([0.4, 0.2, 0], [100, 100, 0.1]),
    "noise_prior": (4, 4),
}


@pytest.fixture(scope="module")
def source():
    wide_range = np.resize([-1e3, 1e3], (1, 64, 64))
    return QuadtreeARSegmenter(2, min_block_size=8, random_state=0, **KNOWN).fit(wide_range)


def test_fixed_parts_stay_as_given(source):
    assert_array_equal(source.split_prob_, KNOWN["split_prob"])
    assert_array_equal(source.coef_prior_[0][0], KNOWN["coef_prior"][0])
    assert_array_equal(source.noise_prior_, [KNOWN["noise_prior"]])
    assert_array_equal(source.noise_gains_, [[1]])


def test_sampled_leaves_follow_the_prior(source):
    _, trees = source.sample(400, return_trees=True)
    theta, tau = (np.vstack([getattr(tree, name) for tree in trees]) for name in ("theta", "tau"))
    assert_allclose(np.mean([tree.n_leaves > 1 for tree in trees]), 0.9, atol=0.04)
    assert_allclose([tau.mean(), tau.var()], [1, 0.25], rtol=0.1)
    assert_allclose(theta.mean(0), KNOWN["coef_prior"][0], atol=0.1)
    assert_allclose(1 / (tau * (theta - theta.mean(0)) ** 2).mean(0), [100, 100, 0.1], rtol=0.1)


def test_fit_recovers_the_prior_of_sampled_images(source):
    images = source.sample(300)
    fitted = QuadtreeARSegmenter(2, min_block_size=8).fit(images[:200])
    assert_allclose(fitted.split_prob_, KNOWN["split_prob"], atol=0.06)
    assert_allclose(fitted.coef_prior_[0][0][:2], [0.4, 0.2], atol=0.02)
    assert fitted.converged_
    shape, rate = fitted.noise_prior_[0]
    assert_allclose([shape, rate * fitted.noise_gains_[0][0]], [4, 4], rtol=0.15)
    assert fitted.score(images[200:]) > source.score(images[200:]) - 1


@pytest.mark.parametrize("fixed", [{}, *({name: KNOWN[name]} for name in KNOWN)])
def test_em_raises_the_evidence(fixed):
    bounds = QuadtreeARSegmenter(2, **fixed).fit([data.camera()[::2, ::2]]).lower_bounds_
    assert np.diff(bounds).min() > -1e-6
    assert bounds[-1] > bounds[0] + 0.005


def test_sampled_trees_are_found_again():
    # Leaves are distinct when the prior on their levels is very broad.
    prior = {**KNOWN, "coef_prior": ([0.3, 0.3, 0], [400, 400, 1e-4])}
    source = QuadtreeARSegmenter(2, min_block_size=8, random_state=0, **prior)
    images, trees = source.fit(np.resize([-2e3, 2e3], (1, 64, 64))).sample(20, return_trees=True)
    for image, tree in zip(images, trees, strict=True):
        assert_array_equal(source.segment(image).labels, tree.labels)


def test_defaults_find_the_tree_of_another_process():
    rng = np.random.default_rng(0)
    depth = np.ones((128, 128), int)
    depth[:64, 64:], depth[32:64, 64:96] = 2, 3
    rows, columns = np.indices(depth.shape) // (128 >> depth)
    kinds = np.array([[0.8, 0, 1], [0, 0.8, 3], [-0.6, 0.2, 2], [0.1, -0.7, 5]])
    left, above, deviation = np.moveaxis(kinds[2 * (rows % 2) + columns % 2], 2, 0)
    image = np.pad(deviation * rng.normal(size=depth.shape), (1, 0))
    for y, x in np.ndindex(depth.shape):
        image[y + 1, x + 1] += left[y, x] * image[y + 1, x] + above[y, x] * image[y, x + 1]
    image = image[1:, 1:]
    assert_array_equal(QuadtreeARSegmenter().fit([image]).segment(image).depth, depth)


@pytest.mark.parametrize("value", [0, 255, -1e-9])
def test_flat_image_is_one_leaf(value):
    image = np.full((40, 50), value)
    tree = QuadtreeARSegmenter(n_textures=2).fit([image]).segment(image)
    assert tree.n_leaves == 1
    assert np.isfinite([tree.log_evidence, *tree.theta[0], *tree.tau[0]]).all()
    assert len(np.unique(tree.textures)) == 1


def test_saturated_region_neither_splits_nor_spoils_the_prior():
    image = data.camera()[::2, ::2].copy()
    clean = QuadtreeARSegmenter().fit([image])
    image[:, 128:] = 255
    saturated = QuadtreeARSegmenter().fit([image])
    assert saturated.segment(image).depth[:, 192:].max() <= 2
    assert saturated.code_length(data.coins()) < 1.02 * clean.code_length(data.coins())
