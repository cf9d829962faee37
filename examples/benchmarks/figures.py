"""Figures of any size and place: one-shot characters, crops, pages, and unknown classes."""

import numpy as np
from common import arguments, timed
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.metrics import roc_auc_score
from tasks import load_task

from sksrt import SRTClassifier

options = arguments(__doc__, parts="omniglot,crops,page,unknown,explain", seeds=3)


def fit(X, y, seed=0):
    return SRTClassifier(random_state=seed, n_jobs=-1).fit(X, y)


def omniglot():
    runs = np.load(options.data / "omniglot_runs.npz")
    trials = zip(runs["train"], runs["test"], runs["answers"], strict=True)
    errors = [1 - fit(train, np.arange(20)).score(test, answers) for train, test, answers in trials]
    print(f"Omniglot, 20 runs: {np.mean(errors):.2%}")


def cropped(images, rng):
    """Cut each image down to its ink, and give it 0 to 11 pixels of margin on each side."""
    inked = [np.argwhere(image) for image in images]
    boxes = [tuple(map(slice, places.min(0), places.max(0) + 1)) for places in inked]
    return [
        np.pad(a[box], rng.integers(12, size=(2, 2))) for a, box in zip(images, boxes, strict=True)
    ]


def crops():
    errors = []
    for seed in range(options.seeds):
        (X, y, X_test, y_test), rng = (
            load_task(options.data, "mnist", seed),
            np.random.default_rng(seed),
        )
        centred, test = fit(X, y, seed), cropped(X_test, rng)
        cases = (centred, X_test), (centred, test), (fit(cropped(X, rng), y, seed), test)
        errors.append([100 * (1 - model.score(images, y_test)) for model, images in cases])
    print(
        "MNIST centred {:.1f}%, tested on crops {:.1f}%, trained too {:.1f}%".format(
            *np.mean(errors, 0)
        )
    )


def digit_page(seed, size=256):
    """Return a noisy page of test digits, of which some touch, with their centres and labels."""
    digits, rng = dict(np.load(options.data / "mnist.npz")), np.random.default_rng(seed)
    ink, centres, labels = np.zeros((size, size)), [], []
    for line in range(6, size - 34, 36):
        left = rng.integers(4, 30)
        while left < size - 26:
            k, top = rng.integers(len(digits["X_test"])), line + rng.integers(-3, 4)
            first, last = np.flatnonzero(digits["X_test"][k].max(0) > 60)[[0, -1]]
            right = left + last + 1 - first
            under = ink[top : top + 28, left:right]
            under[:] = np.maximum(under, digits["X_test"][k][:, first : last + 1])
            centres.append((top + 14, (left + right) / 2))
            labels.append(digits["y_test"][k])
            left = right + rng.choice([-1, 0, 2, 4, 8, 25])
    noisy = (ink + rng.normal(0, 12, ink.shape)).clip(0, 255).round()
    return noisy.astype(np.uint8), np.array(centres), np.array(labels)


def page():
    """A box is right if it has a digit's label, and lies within 7 pixels of it."""
    scores = []
    for seed in range(options.seeds):
        model, (image, centres, labels) = (
            fit(*load_task(options.data, "mnist", seed)[:2], seed),
            digit_page(seed),
        )
        found, seconds = timed(model.locate, image, repeats=2)
        middles = (found.boxes[:, None, :2] + found.boxes[:, None, 2:]) / 2
        hits = (np.linalg.norm(middles - centres, axis=2) <= 7) & (found.labels[:, None] == labels)
        scores.append(2 * min(hits.any(0).sum(), hits.any(1).sum()) / (len(found) + len(labels)))
    windows = sliding_window_view(image, (28, 28))[::2, ::2].reshape(-1, 28, 28)
    sliding = timed(model.predict, windows)[1]
    print(
        f"Page: F1 {np.mean(scores):.3f} in {seconds:.2f} s; a sliding window takes {sliding:.1f} s"
    )


def unknown():
    X, y, X_test, y_test = load_task(options.data, "mnist", 0)
    rng, areas = np.random.default_rng(0), []
    noises = rng.integers(256, size=(50, 28, 28)), rng.normal(20, 5, (50, 28, 28)).clip(0)
    strange = np.concatenate([*noises, rng.integers(256, size=(50, 1, 1)) * np.ones((28, 28))])
    for k in range(10):
        model = fit(X[y != k], y[y != k])
        real, odd = model.score_samples(X_test), model.score_samples(strange)
        known = real[y_test != k]
        is_known = np.arange(len(known) + len(odd)) < len(known)
        areas.append([roc_auc_score(y_test != k, real), roc_auc_score(is_known, [*known, *odd])])
    print("ROC AUC: a held-out class {:.3f}, blanks and noise {:.3f}".format(*np.mean(areas, 0)))


def explain():
    """Mark half of some faces, each time in another place."""
    faces, rng, shares = np.load(options.data / "orl_faces.npz")["X"], np.random.default_rng(0), []
    for _ in range(options.seeds):
        X, y = faces[rng.permutation(400)[:140]], np.arange(140) % 2
        corner = rng.integers(10, np.subtract(X.shape[1:], 16))
        X[y == 1, corner[0] : corner[0] + 6, corner[1] : corner[1] + 6] = 0
        model, marked = fit(X[:60], y[:60]), X[61::2]
        maps, seconds = timed(model.explain, marked, np.ones(len(marked), int), repeats=2)
        peaks = np.transpose(np.unravel_index(maps.reshape(len(maps), -1).argmax(1), X.shape[1:]))
        shares.append(np.mean(np.all((peaks >= corner) & (peaks < corner + 6), 1)))
    ratio = seconds / timed(model.predict, marked, repeats=2)[1]
    print(
        f"The peak is on the mark in {np.mean(shares):.0%}; explain takes {ratio:.1f} predictions"
    )


for part in options.parts.split(","):
    globals()[part]()
