"""The covariance that all classes share, so that what varies within a class counts for little.

Features have the shape (n_images, n_cells, n_features). Whitening them leaves each cell in its
place, and makes the shared Gaussian a product of unit Gaussians, one a cell.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lu, qr

from ..._state import saved_as
from ...lanes.products import Factor

_MOST_FEATURES = 96  # of a cell, once mixed; further directions only cost time
_LEAST_RANK, _RANK_SHARE = 320, 0.26  # the second is of the number of examples
_POWER_STEPS = 2
# Ridges, as multiples of the mean variance: between a cell's features, and between all.
_FEATURE_RIDGE, _IMAGE_RIDGE = 2.0, 0.6
# With no place, few images give too few means, and the spread of their cells stands in.
_CELL_SHARE, _PLACELESS_RIDGE = 0.3, 0.005
_LEAST_VARIANCE = 1e-8


@saved_as("whitening")
@dataclass(frozen=True, eq=False)
class Whitening:
    """Centres the features, mixes each cell's by one matrix, and shrinks a few whole patterns.

    Attributes
    ----------
    mean : ndarray of shape (n_cells or 1, n_features)
    mixing : ndarray of shape (n_features, n_kept)
    patterns : ndarray of shape (n_cells * n_kept, rank), or empty
        Orthogonal directions. A pattern's squared length is the share of it that is taken away.
    """

    mean: np.ndarray
    mixing: np.ndarray
    patterns: np.ndarray

    def apply(self, centred: np.ndarray) -> np.ndarray:
        """Whiten features from which ``mean`` has been taken."""
        return self._shrink(_mix(centred, self._mixing))

    def pull_back(self, slopes: np.ndarray) -> np.ndarray:
        """Turn slopes for whitened features into slopes for the features themselves."""
        return _mix(self._shrink(slopes), Factor(self.mixing.T))

    def _shrink(self, features: np.ndarray) -> np.ndarray:
        if not self.patterns.size:
            return features
        onto, back = self._factors
        return features - back.applied_to(onto.applied_to(_rows(features))).reshape(features.shape)

    @cached_property
    def _mixing(self) -> Factor:
        return Factor(self.mixing)

    @cached_property
    def _factors(self) -> tuple[Factor, Factor]:
        return Factor(self.patterns), Factor(self.patterns.T)


class SharedCovariance(Protocol):
    """Labelled examples' features, from which the covariance within classes is estimated."""

    def held_out_scores(self, is_used: np.ndarray, tests: np.ndarray, breadth: float) -> np.ndarray:
        """Score features under one Gaussian a class, fitted to the examples that are used.

        This share of half their squared whitened length is taken off.
        """

    def whitening(self) -> Whitening:
        """Return the whitening that all the examples give."""


class ByPlace:
    """The covariance of all cells' features together: of low rank, plus a constant."""

    def __init__(self, features: np.ndarray, labels: np.ndarray) -> None:
        self.labels, shares = labels, _class_shares(labels)
        class_means = (shares @ _rows(features)).reshape(-1, *features.shape[1:])
        self.mean, self._n_values = class_means.mean(0), features[0].size
        within = _covariance(features - class_means[labels])
        self.mixing = _inverse_root(within, _FEATURE_RIDGE)
        if len(within) > _MOST_FEATURES:
            total = self.mixing @ (within + _covariance(class_means - self.mean)) @ self.mixing
            axes = np.linalg.eigh(total)[1][:, -_MOST_FEATURES:]
            self.mixing = (self.mixing @ axes).astype(np.float32)
        self.rows = _rows(_mix(features - self.mean, Factor(self.mixing)))
        # There are fewer examples than features, so everything is worked out from their products.
        self._gram = self.rows @ self.rows.T

    def _residual_gram(self, used: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the products of the residuals from the classes' means, and the constant."""
        labels, gram = self.labels[used], self._gram[used].take(used, 1)
        shares = _class_shares(labels)
        gram -= (shares @ gram)[labels]
        gram -= (gram @ shares.T)[:, labels]
        variance = np.trace(gram) / len(used) / self._n_values
        total = np.trace(self._gram) / len(self.rows) / self._n_values
        return gram, float(max(_IMAGE_RIDGE * variance, 1e-3 * total, _LEAST_VARIANCE))

    def held_out_scores(self, is_used: np.ndarray, tests: np.ndarray, breadth: float) -> np.ndarray:
        """Score features under one Gaussian a class, fitted to the examples that are used."""
        used = np.flatnonzero(is_used)
        labels, (gram, constant) = self.labels[used], self._residual_gram(used)
        shares = _class_shares(labels)
        with_means = (self._gram @ _spread_to(shares.T, used, len(self.rows)))[used]
        gram[np.diag_indices(len(used))] += len(used) * constant
        factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)  # .T spares a copy
        solved = cho_solve(factor, with_means - (shares @ with_means)[labels], check_finite=False)
        # By Woodbury's identity, each class's slopes are a sum of the examples.
        amounts = _spread_to(shares.T - solved + (shares @ solved)[labels], used, len(self.rows))
        slopes, offsets = amounts.T @ self.rows, np.sum(amounts[used] * with_means, 0) / 2
        rows = _rows(_mix(tests - self.mean, Factor(self.mixing)))
        scores = rows @ slopes.T - offsets
        if breadth:
            products = (self.rows @ rows.T)[used]
            products -= (shares @ products)[labels]
            explained = np.sum(products * cho_solve(factor, products, check_finite=False), 0)
            scores -= breadth / 2 * (np.sum(rows**2, 1) - explained)[:, None]
        return scores / constant

    def whitening(self) -> Whitening:
        """Return the whitening that all the examples give."""
        gram, constant = self._residual_gram(np.arange(len(self.rows)))
        rank = min(max(_LEAST_RANK, int(_RANK_SHARE * len(gram))), self.rows.shape[1])
        sums, vectors = _leading_eigenvectors(gram, rank)
        taken = 1 - np.sqrt(constant / (constant + sums / len(gram)))
        vectors = (vectors * np.sqrt(taken / sums)).astype(np.float32)
        vectors -= (_class_shares(self.labels) @ vectors)[self.labels]
        return Whitening(self.mean, self.mixing / constant**0.5, self.rows.T @ vectors)


@dataclass(frozen=True)
class Placeless:
    """The covariance of an image's mean features, which whitens every cell alike."""

    features: np.ndarray
    labels: np.ndarray

    def held_out_scores(self, is_used: np.ndarray, tests: np.ndarray, breadth: float) -> np.ndarray:
        """Score features under one Gaussian a class, fitted to the examples that are used."""
        used = replace(self, features=self.features[is_used], labels=self.labels[is_used])
        whitening = used.whitening()
        means = (
            _class_shares(used.labels) @ used.features.mean(1) - whitening.mean
        ) @ whitening.mixing
        whitened = (tests.mean(1) - whitening.mean) @ whitening.mixing
        lengths = breadth * np.sum(whitened**2, 1, keepdims=True) + np.sum(means**2, 1)
        return tests.shape[1] * (whitened @ means.T - lengths / 2)

    def whitening(self) -> Whitening:
        """Return the whitening that all the examples give."""
        image_means = self.features.mean(1)
        class_means = _class_shares(self.labels) @ image_means
        covariance = _covariance(image_means - class_means[self.labels])
        covariance += _CELL_SHARE * _covariance(self.features - image_means[:, None])
        mixing = _inverse_root(covariance, _PLACELESS_RIDGE)
        return Whitening(class_means.mean(0, keepdims=True), mixing, np.empty((0, 0), np.float32))


def _rows(features: np.ndarray) -> np.ndarray:
    return features.reshape(len(features), -1)


def _spread_to(values: np.ndarray, rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Return a matrix with the values in some rows, and 0 in the rest."""
    matrix = np.zeros((n_rows, values.shape[1]), np.float32)
    matrix[rows] = values
    return matrix


def _mix(features: np.ndarray, mixing: Factor) -> np.ndarray:
    return mixing.applied_to(features.reshape(-1, mixing.depth)).reshape(*features.shape[:-1], -1)


def _class_shares(labels: np.ndarray) -> np.ndarray:
    """Return the (class, example) matrix that takes each class's mean."""
    members = labels == np.arange(labels.max() + 1)[:, None]
    return (members / members.sum(1, keepdims=True)).astype(np.float32)


def _covariance(residuals: np.ndarray) -> np.ndarray:
    rows = residuals.reshape(-1, residuals.shape[-1])
    return (rows.T @ rows).astype(float) / len(rows)


def _inverse_root(covariance: np.ndarray, ridge: float) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    variances = np.maximum(variances, 0) + max(ridge * variances.mean(), _LEAST_VARIANCE)
    return ((axes / np.sqrt(variances)) @ axes.T).astype(np.float32)


def _leading_eigenvectors(gram: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest positive eigenvalues and their vectors, by subspace iteration."""
    basis = np.random.default_rng(0).normal(size=(len(gram), min(rank, len(gram))))
    for _ in range(_POWER_STEPS - 1):  # this keeps the columns apart, for much less than QR costs
        basis = lu(gram @ basis.astype(gram.dtype), permute_l=True, check_finite=False)[0]
    basis = qr(gram @ basis, mode="economic", check_finite=False)[0]
    values, vectors = np.linalg.eigh((basis.T @ (gram @ basis)).astype(float))
    kept = values > max(1e-6 * values[-1], _LEAST_VARIANCE)
    return values[kept], basis @ vectors[:, kept].astype(basis.dtype)
