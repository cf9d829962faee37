"""The panel's few-label tasks. Each is made from one set in the data folder."""

import numpy as np
from common import split
from scipy.ndimage import rotate

IMAGES_A_CLASS = {
    **dict.fromkeys(["mnist", "usps", "fashion", "steel", "radar", "signs"], 10),
    **{"lit_faces": 5, "cifar": 10, "chest": 10},
}
IN_PLACE, MOVED = list(IMAGES_A_CLASS), ["anywhere", "cluttered", "turned"]
N_TEST, CANVAS, SCRAP = 500, 48, 7


def paste(canvas, piece, rng):
    top, left = rng.integers(np.subtract(canvas.shape, piece.shape) + 1)
    under = canvas[top : top + len(piece), left : left + piece.shape[1]]
    under[:] = np.maximum(under, piece)


def scattered(images, rng, n_scraps=0):
    """Drop each figure somewhere on a larger black square, with scraps cut from the others."""
    canvases = np.zeros((len(images), CANVAS, CANVAS), np.uint8)
    for canvas, figure in zip(canvases, images, strict=True):
        pieces = [figure]
        for top, left in rng.integers(4, min(figure.shape) - 10, (n_scraps, 2)):
            pieces.append(images[rng.integers(len(images)), top : top + SCRAP, left : left + SCRAP])
        for piece in pieces:
            paste(canvas, piece, rng)
    return canvases


def turned(images, rng):
    return np.stack([rotate(one, rng.uniform(0, 360), reshape=False, order=1) for one in images])


def load_task(folder, name, seed):
    """Return X, y, X_test, y_test."""
    source = name if name in IMAGES_A_CLASS else "mnist"
    X, y, X_test, y_test = split(folder, source, IMAGES_A_CLASS[source], seed)
    X_test, y_test, rng = X_test[:N_TEST], y_test[:N_TEST], np.random.default_rng(seed)
    if name == "turned":
        X, X_test = turned(X, rng), turned(X_test, rng)
    elif name in MOVED:
        n_scraps = 4 if name == "cluttered" else 0
        X, X_test = scattered(X, rng, n_scraps), scattered(X_test, rng, n_scraps)
    return X, y, X_test, y_test
