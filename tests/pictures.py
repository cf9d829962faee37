"""Small labelled sets of many kinds, made from what scikit-learn and scikit-image ship."""

import numpy as np
from skimage import data
from skimage.transform import resize, rotate
from sklearn.datasets import load_digits

_DIGITS = load_digits()


def digits(labels=(0, 3, 4, 7), n_train=8, n_test=25, side=16):
    """Return X, y, X_test, y_test: enlarged handwriting, with a margin, as uint8."""
    rows = np.array(
        [np.flatnonzero(_DIGITS.target == k)[: 3 * (n_train + n_test) : 3] for k in labels]
    )
    found = []
    for part in rows[:, :n_train].ravel(), rows[:, n_train:].ravel():
        images = resize(_DIGITS.images[part] / 16, (len(part), side, side), order=1, mode="edge")
        images = np.pad((255 * images).round().astype(np.uint8), ((0, 0), (2, 2), (2, 2)))
        found += [images, _DIGITS.target[part]]
    return found


def scattered(images, rng, side=40, n_scraps=0):
    """Return the images at random places on a larger ground, and each one's top and left."""
    canvases, size = np.zeros((len(images), side, side), np.uint8), images.shape[1]
    corners = rng.integers(side - size + 1, size=(len(images), 2))
    for canvas, image, (top, left) in zip(canvases, images, corners, strict=True):
        for y, x in rng.integers(side - 5, size=(n_scraps, 2)):
            canvas[y : y + 5, x : x + 5] = rng.choice(images)[5:10, 7:12]
        place = canvas[top : top + size, left : left + size]
        np.maximum(place, image, out=place)
    return canvases, corners


def turned(images, degrees):
    return np.array(
        [rotate(a, d, preserve_range=True) for a, d in zip(images, degrees, strict=True)]
    )


def crops(photographs, n_each, rng, side=24):
    y = np.repeat(np.arange(len(photographs)), n_each)
    corners = [rng.integers(np.array(photographs[k].shape[:2]) - side) for k in y]
    pairs = zip(y, corners, strict=True)
    return np.array([photographs[k][a : a + side, b : b + side] for k, (a, b) in pairs]), y


def faces(n_people, n_each, rng, shadows=False):
    """Return noisy, slightly shifted photographs of some people, each lit evenly or from a side."""
    y, (rows, columns) = np.repeat(np.arange(n_people), n_each), np.mgrid[-1:1:25j, -1:1:25j]
    angles = rng.uniform(0, 2 * np.pi, (len(y), 1, 1))
    light = 0.05 + 1 / (1 + np.exp(8 * (rows * np.cos(angles) + columns * np.sin(angles))))
    moved = np.array(
        [np.roll(face, rng.integers(-1, 2, 2), (0, 1)) for face in data.lfw_subset()[y]]
    )
    images = 230 * moved * (light if shadows else 1) + rng.normal(0, 2, moved.shape)
    return images.clip(0, 255).round().astype(np.uint8), y
