from functools import cache

import numpy as np
import pytest
from bayesml import linearregression
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import t as student
from skimage import data

from sksrt import QuadtreeARSegmenter
from sksrt.quadtree import posterior
from sksrt.quadtree.sequential import SequentialPass

from .reference import all_trees, block_evidences, regressors


def read_in_sequence(segmenter, image):
    image = image.reshape(*image.shape[:2], -1)
    sequence = SequentialPass(segmenter._model, image.shape)
    for plane in np.moveaxis(image, 2, 0):
        sequence.observe(plane.ravel())
    return sequence, sequence.log_evidence


@pytest.mark.parametrize(
    ("shape", "min_block_size", "n_neighbors"),
    [
        ((8, 8), 2, 4),
        ((8, 8), 1, 2),  # 83,522 trees
        ((5, 7), 1, 12),
        ((13, 10), 4, 24),
        ((1, 9), 1, 3),
        ((9, 1), 2, 6),
        ((7, 6, 3), 2, 4),
        ((20, 9), 8, 0),
    ],
)
def test_both_paths_agree_with_enumeration(shape, min_block_size, n_neighbors):
    rng = np.random.default_rng(0)
    images = rng.normal(size=(6, *shape)).cumsum(2) + 20
    images[:, : shape[0] // 2 + 1, : shape[1] // 2 + 1] += (
        9 * rng.normal(size=images.shape)[:, : shape[0] // 2 + 1, : shape[1] // 2 + 1]
    )
    segmenter = QuadtreeARSegmenter(n_neighbors, min_block_size=min_block_size).fit(images[1:])
    image, side = images[0], min_block_size << len(segmenter.split_prob_)
    evidence = cache(block_evidences(segmenter, image))
    trees = all_trees(shape, segmenter.split_prob_, side)
    joint = np.array([prior + sum(evidence(*leaf) for leaf in leaves) for prior, leaves in trees])

    tree = segmenter.segment(image)
    assert_allclose(tree.log_evidence, logsumexp(joint), rtol=1e-9)
    assert_allclose(segmenter.score_samples(images)[0], logsumexp(joint), rtol=1e-9)
    assert_allclose(read_in_sequence(segmenter, image)[1], logsumexp(joint), rtol=1e-9)

    corners = tree.boxes[:, :2].tolist()
    found = {(y, x, side >> int(tree.depth[y, x])) for y, x in corners}
    assert found == set(trees[joint.argmax()][1])
    assert corners == sorted(corners)
    for label, (top, left, bottom, right) in enumerate(tree.boxes):
        assert (tree.labels[top:bottom, left:right] == label).all()

    first_sides = np.array([leaves[0][2] for _, leaves in trees])
    for depth, grid in enumerate(tree.split_probs):
        reached = first_sides <= side >> depth
        chance = softmax(joint[reached]) @ (first_sides[reached] < side >> depth)
        assert_allclose(grid[0, 0], chance, atol=1e-9)


def test_leaf_agrees_with_bayesml(photograph):
    image, mean = photograph[:11, :14] / 255, np.array([0.5, 0.4, 0, 0.1, 0])
    precision = np.diag([1.0, 2, 3, 4, 5]) + 0.5
    segmenter = QuadtreeARSegmenter(
        4, split_prob=0, coef_prior=(mean, precision), noise_prior=(2, 0.01)
    ).fit([image])
    rows = regressors(image[..., None], 0, segmenter.neighbors_[0]).reshape(-1, 5)
    peer = linearregression.LearnModel(5, mean, precision, 2.0, 0.01)
    peer.update_posterior(rows, image.ravel())

    tree = segmenter.segment(image)
    assert_allclose(tree.theta, [peer.hn_mu_vec])
    assert_allclose(tree.tau, [[peer.hn_alpha / peer.hn_beta]])
    assert_allclose(tree.log_evidence, peer.calc_log_marginal_likelihood())


def test_paths_agree_across_tiles(segmenter):
    image = data.camera()[:270, :300]
    tree = segmenter.segment(image)
    sequence, log_evidence = read_in_sequence(segmenter, image)
    assert_allclose(tree.log_evidence, log_evidence, rtol=1e-9)
    for level, grid in enumerate(tree.split_probs[::-1], 1):
        assert_allclose(sequence.forest.grid(sequence.split_probs(), level)[0], grid, atol=1e-6)


def test_tiles_do_not_change_the_tree(segmenter, photograph, monkeypatch):
    whole = segmenter.segment(photograph[:90, :101])
    monkeypatch.setattr(posterior, "TILE_LEVELS", 2)
    tiled = segmenter.segment(photograph[:90, :101])
    assert whole.depth.min() < whole.depth.max() - 1  # some leaves are larger than a tile
    assert_array_equal(tiled.labels, whole.labels)
    assert_allclose(tiled.theta, whole.theta, atol=1e-9)
    assert_allclose(tiled.tau, whole.tau)


def test_predictive_mixtures_multiply_to_the_evidence():
    image = data.astronaut()[100:110, 200:213]
    segmenter = QuadtreeARSegmenter(4, min_block_size=2).fit([image])
    sequence, total = SequentialPass(segmenter._model, image.shape), 0
    for value in np.moveaxis(image, 2, 0).reshape(-1, 1):
        (weights,), locations, scales, dofs = sequence.predict()
        total += np.log(weights @ student.pdf(value, dofs, locations, scales)[0])
        sequence.observe(value)
    assert_allclose(total, segmenter.score([image]))


@pytest.mark.parametrize(("split_prob", "n_leaves"), [(0, 1), (1, 64), ([1, 1, 0], 16)])
def test_certain_splits(photograph, split_prob, n_leaves):
    image = photograph[:32, :32]
    segmenter = QuadtreeARSegmenter(split_prob=split_prob).fit([image])
    tree = segmenter.segment(image)
    assert tree.n_leaves == n_leaves
    assert_allclose(read_in_sequence(segmenter, image)[1], tree.log_evidence)
