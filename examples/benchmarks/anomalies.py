"""The default SRTOutlierDetector beside its peers, from 50 good images: ROC AUC and seconds.

`--only` takes part of a task's name. `--peers 0` leaves the peers out.
"""

import numpy as np
from common import arguments, flat, timed
from skimage import data
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors

from sksrt import SRTOutlierDetector

options = arguments(__doc__, only="", peers=1, jobs=-1)


def fitted(X):
    return SRTOutlierDetector(random_state=0, n_jobs=options.jobs).fit(X)


def sksrt(X, X_test):
    return -fitted(X).score_samples(X_test)


def standard(X):
    rows = flat(X) * 1.0
    return (rows - rows.mean(1, keepdims=True)) / (rows.std(1, keepdims=True) + 1)


def pca(X, X_test):
    model, rows = PCA(10, random_state=0).fit(standard(X)), standard(X_test)
    return np.mean((rows - model.inverse_transform(model.transform(rows))) ** 2, 1)


def neighbours(X, X_test):
    model = NearestNeighbors(n_neighbors=2).fit(standard(X))
    return model.kneighbors(standard(X_test))[0].mean(1)


def dinov2(X, X_test):
    """In PatchCore's manner: how far the three strangest patches lie from any good one."""
    from classifier_peers import dinov2_tokens

    good, test = (dinov2_tokens(images)[:, 1:] for images in (X, X_test))
    good, test = (t / np.linalg.norm(t, axis=-1, keepdims=True) for t in (good, test))
    distances = 1 - np.max(test @ good.reshape(-1, good.shape[-1]).T, -1)
    return np.sort(distances, 1)[:, -3:].mean(1)


def compare(name, splits):
    """Print each method's mean AUC and seconds over (good images, test images, is bad) splits."""
    for method in [sksrt, pca, neighbours, dinov2][: 4 if options.peers else 1]:
        X = splits[0][0]
        method(X[:12], X[:2])  # compiles, or loads the network
        runs = [(is_bad, *timed(method, X, X_test)) for X, X_test, is_bad in splits]
        area, seconds = np.mean([(roc_auc_score(bad, s), t) for bad, s, t in runs], 0)
        print(f"{name}, {method.__name__}: AUC {area:.3f}, {seconds:.1f} s", flush=True)


def defects(name):
    arrays = np.load(options.data / f"{name}.npz")
    X, good, bad = arrays["good"][:50], arrays["good"][50:], arrays["bad"]
    compare(name, [(X, np.vstack([good, bad]), np.arange(len(good) + len(bad)) >= len(good))])
    detector = fitted(X)
    passed = [np.mean(detector.predict(images) == 1) for images in (good, bad)]
    print("  passed: {:.0%} of the good, {:.0%} of the bad".format(*passed))
    if "masks" in arrays:
        area = roc_auc_score(arrays["masks"].ravel() > 0, detector.anomaly_map(bad).ravel())
        print(f"  AUC over the bad images' pixels: {area:.3f}")


def novelties(name):
    arrays = np.load(options.data / f"{name}.npz")
    X, y, X_test, y_test = (arrays[k] for k in ("X_train", "y_train", "X_test", "y_test"))
    compare(name, [(X[y == k][:50], X_test[:600], y_test[:600] != k) for k in range(10)])


def digits():
    """Train on nine whole classes. The mixture gets the settings that suit the test best."""
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

    def area(model, unit=1):
        scores = (model.fit(X[y != k] / unit).score_samples(X_test / unit) for k in range(10))
        return np.mean([roc_auc_score(y_test != k, own) for k, own in enumerate(scores)])

    print(f"load_digits, sksrt: AUC {area(fitted(X[:2])):.3f}")
    if options.peers:
        settings = [(n, ridge) for n in (10, 20) for ridge in (0.003, 0.03)]
        mixtures = [GaussianMixture(n, reg_covar=ridge, random_state=0) for n, ridge in settings]
        print(f"load_digits, Gaussian mixture: AUC {max(area(each, 16) for each in mixtures):.3f}")


def coins():
    """A coin under noise of deviation 5 and shifts of up to 2 pixels; the bad have a 4×4 spot."""
    rng = np.random.default_rng(0)
    corners = rng.integers(-2, 3, (150, 2)) + np.array([166, 122])
    crops = np.array([data.coins()[y : y + 64, x : x + 64] for y, x in corners])
    crops = crops + rng.normal(0, 5, crops.shape)
    for crop, (y, x) in zip(crops[100:], rng.integers(20, 40, (50, 2)), strict=True):
        crop[y : y + 4, x : x + 4] -= 30
    for n in 1, 5, 50:
        scores = fitted(crops[:n]).decision_function(crops[50:])
        area, passed = roc_auc_score(np.arange(100) < 50, scores), np.mean(scores[:50] >= 0)
        print(f"coins, from {n}: AUC {area:.3f}, {passed:.0%} of the good passed")


for task in digits, coins:
    if options.only in task.__name__:
        task()
FILES = {"solar_cells": defects, "commutators": defects, "mnist": novelties, "fashion": novelties}
for name, task in FILES.items() if options.data else ():
    if options.only in name:
        task(name)
