"""Test error and log loss of the default SRTClassifier, beside an SVC and two small CNNs."""

import numpy as np
from classifier_peers import WarpCNN
from common import arguments, flat, split, timed
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.svm import SVC
from torch_peers import ShiftCNN

from sksrt import SRTClassifier
from sksrt.datasets import make_noisy_digits, noisy_digits_log_likelihood

options = arguments(__doc__, only="", seeds=3, peers=1)


def splits(name, per_class, seed):
    if name == "font":
        yield *make_noisy_digits(per_class, 0.2, seed), *make_noisy_digits(90, 0.2, 100 + seed)
    elif name == "load_digits":
        digits = load_digits()
        X, y = digits.images, digits.target
        for train, test in KFold(5, shuffle=True, random_state=seed).split(X):
            yield X[train], y[train], X[test], y[test]
    else:
        yield split(options.data, name, per_class, seed)


def measure(model, X, y, X_test, y_test):
    """Return the error in %, the log loss, and the seconds to fit and to predict."""
    _, fitting = timed(model.fit, X, y)
    probabilities, predicting = timed(model.predict_proba, X_test)
    error = 100 * np.mean(model.classes_[probabilities.argmax(1)] != y_test)
    return error, log_loss(y_test, probabilities), fitting, predicting


tasks = [("font", 10), ("font", 100), ("load_digits", None)]
if options.data:
    tasks += [("mnist", 10), ("usps", 10), ("semeion", 10), ("mnist", 100), ("usps", None)]
    tasks += [("fashion", 100), ("orl_faces", 5)]
for name, per_class in tasks:
    if options.only not in (title := f"{name} {per_class or 'all'}"):
        continue
    rows = {}
    for seed in range(options.seeds):
        for X, y, X_test, y_test in splits(name, per_class, seed):
            models = {"sksrt": SRTClassifier(random_state=seed, n_jobs=-1)}
            if options.peers and name not in ("load_digits", "orl_faces"):
                models["shift CNN"] = ShiftCNN(seed)
                if name != "font":
                    models["warp CNN"] = WarpCNN(seed)
            found = {key: measure(model, X, y, X_test, y_test) for key, model in models.items()}
            if options.peers:
                found["SVC"] = [100 * (1 - SVC().fit(flat(X), y).score(flat(X_test), y_test))]
            if name == "font":
                best = noisy_digits_log_likelihood(X_test, 0.2).argmax(1)
                found["Bayes"] = [100 * np.mean(best != y_test)]
            for key, values in found.items():
                rows.setdefault(key, []).append(values)
    for key, values in rows.items():
        formats = "error {:5.2f}%", "log loss {:.3f}", "fit {:.2f} s", "predict {:.2f} s"
        print(
            f"{title:16} {key:9}",
            *map(str.format, formats, np.mean(values, 0)),
            sep="  ",
            flush=True,
        )
