"""Test error with 30% of the test pixels missing, beside imputers followed by an SVC or a CNN."""

import numpy as np
from common import arguments, flat, split
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.svm import SVC
from torch_peers import ShiftCNN

from sksrt import SRTClassifier

options = arguments(__doc__)


def holes(kind, shape, rng):
    if kind == "scattered":
        return rng.random(shape) < 0.3
    mask, side = np.zeros(shape, bool), round(np.sqrt(0.3) * shape[1])
    for image, (top, left) in zip(
        mask, rng.integers(shape[1] - side + 1, size=(len(mask), 2)), strict=True
    ):
        image[top : top + side, left : left + side] = True
    return mask


def from_neighbours(images):
    """Fill each hole from its rim inwards with the mean of the known pixels around."""
    images = images.copy()
    while (missing := np.isnan(images)).any():
        padded = np.pad(images, ((0, 0), (1, 1), (1, 1)), constant_values=np.nan)
        around = np.array(
            [padded[:, 1:-1, 2:], padded[:, 1:-1, :-2], padded[:, 2:, 1:-1], padded[:, :-2, 1:-1]]
        )
        known = np.sum(~np.isnan(around), 0)
        images[missing] = (np.nansum(around, 0) / np.where(known, known, np.nan))[missing]
    return images


for name, per_class in ("mnist", 10), ("usps", 10), ("usps", 100):
    X, y, X_test, y_test = split(options.data, name, per_class)
    ours = SRTClassifier(random_state=0, n_jobs=-1).fit(X, y)
    svc, cnn = SVC().fit(flat(X), y), ShiftCNN().fit(X, y)
    for kind in "scattered", "block":
        holed = np.where(holes(kind, X_test.shape, np.random.default_rng(0)), np.nan, X_test)
        filled = [
            imputer.fit(flat(X)).transform(flat(holed))
            for imputer in (SimpleImputer(), KNNImputer())
        ]
        filled.append(flat(from_neighbours(holed)))
        errors = {
            "sksrt": [np.mean(ours.predict(holed) != y_test)],
            "SVC": [np.mean(svc.predict(rows) != y_test) for rows in filled],
            "CNN": [np.mean(cnn.predict(rows.reshape(holed.shape)) != y_test) for rows in filled],
        }
        best = (f"{key} {min(values):.1%}" for key, values in errors.items())
        print(f"{name} {per_class} {kind:9}", *best, "(the best of three imputers)", sep="  ")
