"""The default SRTDensity: test log likelihood, and anomaly detection beside scikit-learn's."""

import numpy as np
from common import arguments, flat, split, timed
from sklearn.datasets import load_digits
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KernelDensity

from sksrt import SRTDensity

options = arguments(__doc__, only="")


def likelihood():
    for name, n_images in ("usps", 200), ("usps", 7291), ("mnist", 1000):
        X, _, X_test, _ = split(options.data, name)
        density, seconds = timed(SRTDensity(random_state=0, n_jobs=-1).fit, X[:n_images] > 127)
        print(f"{name} {n_images}: {density.score(X_test > 127):.1f} nats, fit {seconds:.1f} s")


def anomalies(name, X, y, X_test, y_test):
    """Hold out each digit in turn. Each peer is given the settings that suit the test best."""
    X, X_test, scale = flat(X), flat(X_test), X.max()
    peers = [
        *(KernelDensity(bandwidth=width, leaf_size=len(X)) for width in (0.2, 0.4, 1)),
        *(GaussianMixture(n, reg_covar=r, random_state=0) for n in (10, 20) for r in (0.003, 0.03)),
        IsolationForest(random_state=0),
    ]
    areas = {}
    for k in range(10):
        density = SRTDensity(random_state=0, n_jobs=-1).fit(X[y != k])
        scores = {
            "coherence": density.coherence(X_test),
            "score_samples": density.score_samples(X_test),
        }
        for peer in peers:
            scores[repr(peer)] = peer.fit(X[y != k] / scale).score_samples(X_test / scale)
        for key, values in scores.items():
            areas.setdefault(key, []).append(roc_auc_score(y_test != k, values))
    ranked = sorted((np.mean(found), key.partition("(")[0]) for key, found in areas.items())
    best = {kind: f"{kind} {area:.3f}" for area, kind in ranked}
    print(f"{name}, mean ROC AUC:", *best.values(), sep="  ", flush=True)


if options.data and options.only in "likelihood":
    likelihood()
if options.only in "anomalies":
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    anomalies("load_digits", X, y, X_test, y_test)
    if options.data:
        anomalies("usps 1,000", *split(options.data, "usps", 100))
