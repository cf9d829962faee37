"""The pieces of learned terminals, against plain numpy and scipy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import multivariate_normal

from sksrt.emissions.features.covariance import ByPlace
from sksrt.emissions.features.dictionary import Dictionary
from sksrt.emissions.features.shared import pooling_weights
from sksrt.lanes.products import Factor


@pytest.mark.parametrize("shape", [(1, 3, 5), (7, 100, 33)])
def test_products_match_numpy(shape):
    rng = np.random.default_rng(0)
    rows, matrix = rng.normal(size=shape[:2]), rng.normal(size=shape[1:])
    np.testing.assert_allclose(Factor(matrix).applied_to(rows), rows @ matrix, atol=1e-4)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("plain_columns", [0, 7, 11])
@pytest.mark.parametrize("n_channels", [1, 3])
def test_responses_match_a_direct_convolution(n_channels, plain_columns, stride):
    rng = np.random.default_rng(0)
    images, weights = rng.normal(size=(2, 9, 11, n_channels)), rng.random((2, 9, 11), np.float32)
    dictionary = Dictionary.learned_from(images, 16, softening=0.1, stride=stride)
    images[:, :, :plain_columns] = 0.3
    padded = np.pad(images, ((0, 0), (3, 2), (3, 2), (0, 0)), "edge")
    patches = sliding_window_view(padded, (6, 6), (1, 2))
    products = np.einsum("nyxcvu,fvuc->nyxf", patches, dictionary.pictures())
    products /= np.sqrt(patches.var((3, 4, 5)) + 0.1)[..., None]
    responses = np.maximum(np.concatenate([products, -products], -1) - 0.5, 0) * weights[..., None]
    is_skipped = np.indices((9, 11)).sum(0) % stride == 1  # the white squares of a chequerboard
    responses[:, is_skipped] = 0
    rows, columns = pooling_weights(9, 2), pooling_weights(11, 3)
    expected = np.einsum("iy,jx,nyxf->nijf", rows, columns, responses)
    np.testing.assert_allclose(
        dictionary.pooled(images, weights, rows, columns), expected, atol=1e-4
    )
    slopes = rng.normal(size=expected.shape)
    np.testing.assert_allclose(
        dictionary.patch_shares(images, weights, rows, columns, slopes),
        np.einsum("iy,jx,nijf,nyxf->nyx", rows, columns, slopes, responses),
        atol=1e-4,
    )


def test_closed_form_scores_and_whitening_are_one_gaussian_model():
    rng, labels = np.random.default_rng(0), np.arange(30) % 3
    features, tests = rng.normal(size=(2, 30, 5, 8)).astype(np.float32)
    features += labels[:, None, None] * rng.normal(size=(5, 8)).astype(np.float32)
    shared = ByPlace(features, labels)
    rows, test_rows = (
        ((a - shared.mean) @ shared.mixing).reshape(30, -1) for a in (features, tests)
    )

    def gaussian_scores(used):
        means = np.array([rows[used & (labels == k)].mean(0) for k in range(3)])
        within = np.cov((rows - means[labels])[used].T, bias=True)
        within += 0.6 * np.trace(within) / 40 * np.eye(40)
        logs = [
            multivariate_normal(mean, within).logpdf(test_rows) for mean in [0 * means[0], *means]
        ]
        return np.transpose(logs[1:] - logs[0])

    used = np.arange(30) < 21
    np.testing.assert_allclose(
        shared.held_out_scores(used, tests, 0), gaussian_scores(used), atol=2e-3
    )
    whitening = shared.whitening()
    white, white_tests = (
        whitening.apply(a - whitening.mean).reshape(30, -1) for a in (features, tests)
    )
    means = np.array([white[labels == k].mean(0) for k in range(3)])
    found = white_tests @ means.T - np.sum(means**2, 1) / 2
    np.testing.assert_allclose(found, gaussian_scores(labels >= 0), atol=2e-3)
