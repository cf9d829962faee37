"""The default SRTDensity: test log likelihood, and anomaly detection beside scikit-learn's."""

import numpy as np
from common import arguments, flat, split, timed
from sklearn.datasets import load_digits
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KernelDensity

from sksrt import SRTDensity

options = arguments(__doc__, only="")


def likelihood():
    for name, n_images in ("usps", 200), ("usps", 7291), ("mnist", 1000):
        X, _, X_test, _ = split(options.data, name)
        density, seconds = timed(SRTDensity(random_state=0, n_jobs=-1).fit, X[:n_images] > 127)
        print(f"{name} {n_images}: {density.score(X_test > 127):.1f} nats, fit {seconds:.1f} s")


def anomalies(name, X, y, X_test, y_test):
    """Hold out each digit in turn. The peers are tuned by likelihood on all the digits."""
    X, X_test, scale = flat(X), flat(X_test), X.max()
    searches = [
        GridSearchCV(KernelDensity(), {"bandwidth": [0.1, 0.2, 0.4, 0.8]}, cv=2),
        GridSearchCV(
            GaussianMixture(random_state=0),
            {"n_components": [5, 10, 20], "reg_covar": [0.003, 0.03]},
            cv=2,
        ),
    ]
    peers = [search.fit(X / scale).best_estimator_ for search in searches]
    areas = {}
    for k in range(10):
        density = SRTDensity(random_state=0, n_jobs=-1).fit(X[y != k])
        scores = {
            "coherence": density.coherence(X_test),
            "score_samples": density.score_samples(X_test),
        }
        for peer in *peers, IsolationForest(random_state=0):
            scores[type(peer).__name__] = peer.fit(X[y != k] / scale).score_samples(X_test / scale)
        for key, values in scores.items():
            areas.setdefault(key, []).append(roc_auc_score(y_test != k, values))
    print(
        f"{name}, mean ROC AUC:",
        *(f"{key} {np.mean(found):.3f}" for key, found in areas.items()),
        sep="  ",
    )


if options.data and options.only in "likelihood":
    likelihood()
if options.only in "anomalies":
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    anomalies("load_digits", X, y, X_test, y_test)
    if options.data:
        anomalies("usps 1,000", *split(options.data, "usps", 100))
