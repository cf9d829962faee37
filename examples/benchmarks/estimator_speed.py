"""Times of the grammar estimators, on handwriting and on synthetic images of any size."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import joblib
import numpy as np
from common import split, timed
from scipy.ndimage import gaussian_filter
from torch_peers import ShiftCNN, random_probabilities

from sksrt import Grammar, SRTClassifier, SRTDensity


def blobs(n_images, shape):
    """Return smooth uint8 images of ten classes."""
    rng, y = np.random.default_rng(0), np.arange(n_images) % 10
    fields = rng.normal(size=(10, *shape))[y] + rng.normal(size=(n_images, *shape))
    fields = gaussian_filter(fields, (0, shape[0] / 12, shape[0] / 12))
    return (128 + 80 * fields / fields.std()).clip(0, 255).astype(np.uint8), y


def peak_megabytes(function, *args):
    tracemalloc.start()
    function(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def report(title, method, X):
    """Print the time for one image, the time an image in a batch, and the batch's peak memory."""
    one, batch = timed(method, X[:1], repeats=5)[1], timed(method, X)[1] / len(X)
    print(
        f"  {title:32} alone {one * 1e3:8.2f} ms, in {len(X)} {batch * 1e3:7.3f} ms, "
        f"ratio {one / batch:5.1f}, peak {peak_megabytes(method, X):5.0f} MB",
        flush=True,
    )


def methods(_):
    for shape, n_images in ((8, 8), 2000), ((28, 28), 1000), ((112, 92), 104):
        X, y = blobs(n_images, shape)
        for n_states in 8, "auto":
            print(f"{shape[0]}×{shape[1]}, n_states={n_states}, fitted to 100 images on one core")
            classifier, density = (
                kind(n_states, random_state=0) for kind in (SRTClassifier, SRTDensity)
            )
            for model, names in [
                (
                    classifier,
                    ["predict", "predict_proba", "predict_log_proba", "decision_function", "parse"],
                ),
                (density, ["score_samples", "score", "bic", "parse", "impute"]),
            ]:
                kind = type(model).__name__
                print(f"  {kind}.fit {timed(model.fit, X[:100], y[:100])[1]:.2f} s", end="")
                print(f", partial_fit {timed(model.partial_fit, X[:100], y[:100])[1]:.2f} s")
                for name in names:
                    report(
                        f"{kind}.{name}",
                        getattr(model, name),
                        X[: n_images // (4 if name == "parse" else 1)],
                    )
            report("SRTDensity.sample", lambda X, model=density: model.sample(len(X)), X[:100])
    X = np.random.default_rng(0).integers(2, size=(256, 8, 8))
    for n_states in 4, 32:
        print(f"8×8, dense grammar of {n_states} states")
        grammar = Grammar.from_probabilities(*random_probabilities(n_states, 2))
        for name in "log_likelihood", "expected_counts", "impute":
            report(f"Grammar.{name}", getattr(grammar, name), X)
        report("Grammar.parse", lambda X, g=grammar: list(map(g.parse, X)), X[:16])
        report("Grammar.sample", lambda X, g=grammar: g.sample((8, 8), len(X)), X)


def race(folder):
    for name, per_class in [("mnist", 10), ("usps", 10), ("usps", None)] if folder else []:
        X, y, X_test, _ = split(folder, name, per_class)
        times = []
        for model in SRTClassifier(random_state=0, n_jobs=-1), ShiftCNN():
            times.append([timed(model.fit, X, y, repeats=2)[1], timed(model.predict, X_test)[1]])
        (fit, predict), (cnn_fit, cnn_predict) = times
        print(
            f"{name} {per_class or 'all'}: fit {fit:.2f} s + predict {predict:.2f} s; "
            f"CNN {cnn_fit:.2f} s + "
            f"{cnn_predict:.2f} s; "
            f"{(cnn_fit + cnn_predict) / (fit + predict):.1f}× as fast"
        )


def jobs(_):
    X, y = blobs(4000, (24, 24))
    classifier, density = SRTClassifier(random_state=0), SRTDensity(32, random_state=0)
    for method, *args in [
        (classifier.fit, X[:200], y[:200]),
        (classifier.predict, X),
        (density.fit, X[:2000] > 127),
        (density.score_samples, np.tile(X > 127, (4, 1, 1))),
    ]:
        times = []
        for method.__self__.n_jobs in 1, 2:
            times.append(timed(method, *args, repeats=2)[1])
        print(f"{method.__qualname__}: {times[0]:.2f} s, {times[0] / times[1]:.2f}× with n_jobs=2")


def scale(_):
    with tempfile.TemporaryDirectory() as folder:
        X, y = blobs(10_000, (16, 16))
        np.save(Path(folder, "X.npy"), X)
        X = np.load(Path(folder, "X.npy"), mmap_mode="r")
        for n_images in 1000, 10_000:
            density = SRTDensity(16, tol=1, random_state=0)
            classifier = SRTClassifier(random_state=0).fit(X[:100], y[:100])
            for method in density.fit, density.score_samples, classifier.predict:
                seconds, peak = timed(method, X[:n_images])[1], peak_megabytes(method, X[:n_images])
                print(f"{n_images} mapped, {method.__qualname__}: {seconds:.2f} s, {peak:.0f} MB")


def start_up(_):
    setup = "import time, joblib, sksrt; from sklearn.datasets import load_digits"
    setup += "; X, y = load_digits(return_X_y=True)"

    def seconds(statement, **environment):
        code = f"{setup}; start = time.perf_counter(); {statement}; "
        code += "print(time.perf_counter() - start)"
        return float(
            subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
        )

    with tempfile.TemporaryDirectory() as folder:
        path, fit = (
            str(Path(folder, "model")),
            "sksrt.SRTClassifier().fit(X[:100], y[:100]).predict(X[:1])",
        )
        print(f"First fit and prediction ever: {seconds(fit, NUMBA_CACHE_DIR=folder):.1f} s")
        print(f"The same in a new process: {seconds(fit, NUMBA_CACHE_DIR=folder):.1f} s")
        joblib.dump(SRTClassifier().fit(*blobs(100, (8, 8))), path)
        predict = f"joblib.load({path!r}).predict(X[:1] * 15)"
        print(
            f"Load and predict in a new process: {seconds(predict, NUMBA_CACHE_DIR=folder):.2f} s"
        )
