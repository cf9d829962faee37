"""The default SRTDensity: test log likelihood, imputation beside its peers, and coherence.

`--only` takes part of a task's name.
"""

import pickle

import numpy as np
from common import arguments, flat, split, timed
from skimage.restoration import inpaint_biharmonic
from sklearn.datasets import load_digits
from sklearn.impute import KNNImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from sksrt import SRTDensity

options = arguments(__doc__, only="", jobs=-1)


def fitted(X):
    return SRTDensity(random_state=0, n_jobs=options.jobs).fit(X)


def binary():
    for name, n_images in ("usps", 200), ("usps", 7291), ("mnist", 1000):
        X, _, X_test, _ = split(options.data, name)
        density, seconds = timed(fitted, X[:n_images] > 127)
        print(f"{name} {n_images}: {density.score(X_test > 127):.1f} nats, fit {seconds:.1f} s")


def report(name, X, X_test):
    fitted(X[:4, :16, :16])  # compiles
    density, seconds = timed(fitted, X)
    bits, size = -density.score(X_test) / X[0].size / np.log(2), len(pickle.dumps(density)) / 1e6
    print(f"{name} {len(X)}: {bits:.3f} bits a pixel, fit {seconds:.1f} s, saved {size:.1f} MB")


def fashion():
    X, _, X_test, _ = split(options.data, "fashion")
    report("fashion", X[:2000], X_test)


def solar():
    good = np.load(options.data / "solar_cells.npz")["good"]
    report("solar_cells", good[:50], good[50:])


def holes(shape, rng):
    """Return masks of 30% of each image: scattered, and in one block."""
    block, sides = np.zeros(shape, bool), np.rint(np.sqrt(0.3) * np.array(shape[1:])).astype(int)
    for mask, (y, x) in zip(
        block, rng.integers(shape[1:] - sides + 1, size=(shape[0], 2)), strict=True
    ):
        mask[y : y + sides[0], x : x + sides[1]] = True
    return {"scattered": rng.random(shape) < 0.3, "block": block}


def imputation():
    for name in "fashion", "lit_faces":
        (X, _, X_test, _), rng = split(options.data, name), np.random.default_rng(0)
        X, X_test = X[:500] * 1.0, rng.permutation(X_test)[:200] * 1.0
        density, neighbours = fitted(X), KNNImputer().fit(flat(X))
        for kind, masks in holes(X_test.shape, rng).items():
            holed, pairs = np.where(masks, np.nan, X_test), zip(X_test, masks, strict=True)
            results = {
                "sksrt": density.impute(holed),
                "its grammar alone": density.grammar_.impute(holed),
                "KNNImputer": neighbours.transform(flat(holed)).reshape(holed.shape),
                "biharmonic": np.array([inpaint_biharmonic(x * ~m, m) for x, m in pairs]),
            }
            errors = (f"{k} {np.mean((v - X_test)[masks] ** 2):.0f}" for k, v in results.items())
            print(f"{name}, {kind}, squared error:", *errors, sep="  ", flush=True)


def coherence():
    """Hold out each digit in turn."""
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    areas = []
    for k in range(10):
        density = fitted(X[y != k])
        scores = density.coherence(X_test), density.score_samples(X_test)
        areas.append([roc_auc_score(y_test != k, own) for own in scores])
    print("load_digits, ROC AUC: coherence {:.3f}, score_samples {:.3f}".format(*np.mean(areas, 0)))


for task in [binary, fashion, solar, imputation] * bool(options.data) + [coherence]:
    if options.only in task.__name__:
        task()
