"""Test error with 30% of each test image missing, beside each peer with its best imputer."""

import joblib
import numpy as np
from classifier_peers import PEERS
from common import arguments, flat
from sklearn.datasets import load_digits
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.svm import SVC
from tasks import load_task

from sksrt import SRTClassifier

options = arguments(__doc__, tasks="mnist,fashion,signs,steel", keep="")
KINDS = "scattered", "block"


def with_holes(images, kind, seed=0):
    rng, (n_images, side) = np.random.default_rng(seed), images.shape[:2]
    holes = rng.random(images.shape[:3]) < 0.3
    if kind == "block":
        holes, size = np.zeros_like(holes), round(np.sqrt(0.3) * side)
        corners = rng.integers(side - size + 1, size=(n_images, 2))
        for hole, (top, left) in zip(holes, corners, strict=True):
            hole[top : top + size, left : left + size] = True
    holed = images.astype(float)
    holed[holes] = np.nan
    return holed


def from_neighbours(images):
    """Fill each hole from its rim inwards with the mean of the known pixels around."""
    images = images.copy()
    while (missing := np.isnan(images)).any():
        wide = np.pad(
            images, [(0, 0), (1, 1), (1, 1), (0, 0)][: images.ndim], constant_values=np.nan
        )
        around = np.array(
            [wide[:, 1:-1, 2:], wide[:, 1:-1, :-2], wide[:, 2:, 1:-1], wide[:, :-2, 1:-1]]
        )
        known = np.sum(~np.isnan(around), 0)
        images[missing] = (np.nansum(around, 0) / np.where(known, known, np.nan))[missing]
    return images


def imputations(X, holed):
    """Fill the holes with the mean image, from the nearest images, and from their rims."""
    for imputer in SimpleImputer(), KNNImputer():
        yield imputer.fit(flat(X)).transform(flat(holed)).reshape(holed.shape)
    yield from_neighbours(holed)


def peer_errors(task):
    X, y, X_test, y_test = load_task(options.data, task, 0)
    filled = {kind: list(imputations(X, with_holes(X_test, kind))) for kind in KINDS}
    errors = {kind: {} for kind in KINDS}
    for name in "CNN", "HOG", "LBP":
        peer = PEERS[name](0).fit(X, y)
        for kind in KINDS:
            tests = (images.round().astype(np.uint8) for images in filled[kind])
            errors[kind][name] = min(np.mean(peer.predict(test) != y_test) for test in tests)
    return errors


for task in options.tasks.split(",") if options.data else ():
    X, y, X_test, y_test = load_task(options.data, task, 0)
    ours = SRTClassifier(random_state=0, n_jobs=-1).fit(X, y)
    peers = joblib.Memory(options.keep or None, verbose=0).cache(peer_errors)(task)
    for kind in KINDS:
        errors = {"sksrt": 1 - ours.score(with_holes(X_test, kind), y_test), **peers[kind]}
        print(
            f"{task:8} {kind:9}", *(f"{k} {e:.1%}" for k, e in errors.items()), sep="  ", flush=True
        )

digits = load_digits()
for kind in KINDS:
    (X, X_test), (y, y_test) = (
        np.split(a, [600]) for a in (with_holes(digits.images, kind), digits.target)
    )
    ours = 1 - SRTClassifier(random_state=0, n_jobs=-1).fit(X, y).score(X_test, y_test)
    pairs = zip(imputations(X, X), imputations(X, X_test), strict=True)
    peer = min(1 - SVC().fit(flat(train), y).score(flat(test), y_test) for train, test in pairs)
    print(f"load_digits, holes in training too, {kind}: sksrt {ours:.1%}  SVC {peer:.1%}")
