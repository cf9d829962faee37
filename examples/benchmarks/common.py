"""The data folder, few-shot splits and timing that the benchmarks share."""

import argparse
import time
from pathlib import Path

import numpy as np

N_TEST = 2007


def arguments(description, **extra):
    """Parse the command line. Each of `extra` is an option with its default."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="a folder of data sets; see doc/benchmarks.rst")
    for name, default in extra.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    return parser.parse_args()


def split(folder, name, per_class=None, seed=0):
    """Return X, y, X_test, y_test. A set with no test split is tested on what is left of it."""
    data = np.load(folder / f"{name}.npz")
    X, y = (data["X"], data["y"]) if "X" in data else (data["X_train"], data["y_train"])
    rng, chosen = np.random.default_rng(seed), np.arange(len(y))
    if per_class:
        chosen = np.hstack([rng.permutation(chosen[y == k])[:per_class] for k in np.unique(y)])
    if "X" in data:
        return X[chosen], y[chosen], np.delete(X, chosen, 0), np.delete(y, chosen)
    return X[chosen], y[chosen], data["X_test"][:N_TEST], data["y_test"][:N_TEST]


def flat(images):
    return images.reshape(len(images), -1)


def timed(function, *args, repeats=1, **kwargs):
    """Return a call's result and its shortest time in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*args, **kwargs)
        times.append(time.perf_counter() - start)
    return result, min(times)
