"""Times of the grammar estimators: every method, many classes, workers, and an earlier release."""

import os
import pickle
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from common import split, timed
from scipy.ndimage import gaussian_filter
from skimage.transform import downscale_local_mean
from torch_peers import random_probabilities

from sksrt import Grammar, SRTClassifier, SRTDensity, SRTOutlierDetector


def blobs(n_images, shape):
    """Return smooth uint8 images of ten classes."""
    rng, y = np.random.default_rng(0), np.arange(n_images) % 10
    fields = rng.normal(size=(10, *shape))[y] + rng.normal(size=(n_images, *shape))
    fields = gaussian_filter(fields, shape[0] / 12, axes=(1, 2))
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
    for shape, n_images in ((8, 8), 1000), ((28, 28), 400), ((112, 92, 3), 104):
        X, y = blobs(n_images, shape)
        print(f"{shape}, fitted to 100 images on one core")
        for kind, names in [
            (SRTClassifier, ["predict_proba", "score_samples", "explain", "parse"]),
            (SRTDensity, ["score_samples", "parse", "impute"]),
            (SRTOutlierDetector, ["score_samples", "anomaly_map"]),
        ]:
            model = kind(random_state=0)
            print(f"  {kind.__name__}.fit {timed(model.fit, X[:100], y[:100])[1]:.2f} s")
            for name in names:
                report(f"{kind.__name__}.{name}", getattr(model, name), X)
    X = np.random.default_rng(0).integers(2, size=(256, 8, 8))
    for n_states in 4, 32:
        print(f"8×8, dense grammar of {n_states} states")
        grammar = Grammar.from_probabilities(*random_probabilities(n_states, 2))
        for name in "log_likelihood", "expected_counts", "impute":
            report(f"Grammar.{name}", getattr(grammar, name), X)
        report("Grammar.parse", lambda X, g=grammar: list(map(g.parse, X)), X[:16])
        report("Grammar.sample", lambda X, g=grammar: g.sample((8, 8), len(X)), X)


def characters(folder):
    """Return Omniglot's background characters at 35×35, as (class, image, row, column)."""
    data = np.load(folder / "omniglot_background.npz")
    images = downscale_local_mean(data["X"][np.argsort(data["y"], kind="stable")], (1, 3, 3))
    return np.random.default_rng(0).permutation(images.astype(np.uint8).reshape(-1, 20, 35, 35))


def classes(options):
    """Turned and mirrored characters stand for further classes."""
    upright = characters(options.data)
    X = np.concatenate([*(np.rot90(upright, k, (2, 3)) for k in range(4)), upright[..., ::-1]])
    for n_classes in 100, 1000:
        model, y = SRTClassifier(random_state=0), np.repeat(np.arange(n_classes), 5)
        fitting = timed(model.fit, np.concatenate(X[:n_classes, :5]), y)[1]
        predicting = timed(model.predict, np.concatenate(X[:100, 5:8]))[1]
        print(
            f"{n_classes} classes: fit {fitting:.1f} s, 300 predictions {predicting:.2f} s, "
            f"saved {len(pickle.dumps(model)) / 1e6:.0f} MB"
        )


def jobs(_):
    X, y = blobs(4000, (24, 24))
    classifier, density = SRTClassifier(random_state=0), SRTDensity(32, random_state=0)
    detector, parts = SRTOutlierDetector(random_state=0), blobs(250, (96, 96))[0]
    for method, *args in [
        (classifier.fit, X[:200], y[:200]),
        (classifier.predict, X),
        (density.fit, X[:2000] > 127),
        (density.score_samples, np.tile(X > 127, (4, 1, 1))),
        (detector.fit, parts[:50]),
        (detector.score_samples, parts[50:]),
    ]:
        times = []
        for method.__self__.n_jobs in 1, 2:
            times.append(timed(method, *args, repeats=2)[1])
        print(f"{method.__qualname__}: {times[0]:.2f} s, {times[0] / times[1]:.2f}× with n_jobs=2")


def scale(_):
    with tempfile.TemporaryDirectory() as folder:
        X, y = blobs(100_000, (16, 16))
        np.save(Path(folder, "X.npy"), X)
        X = np.load(Path(folder, "X.npy"), mmap_mode="r")
        for n_images in 10_000, 100_000:
            density = SRTDensity(16, tol=1, random_state=0)
            classifier = SRTClassifier(tol=1, random_state=0)
            for method in density.fit, density.score_samples, classifier.fit, classifier.predict:
                arguments = (X[:n_images], y[:n_images])[: 1 + (method.__name__ == "fit")]
                peak, seconds = timed(peak_megabytes, method, *arguments)
                print(f"{n_images} mapped, {method.__qualname__}: {seconds:.1f} s, {peak:.0f} MB")


def earlier(options):
    """Run the same jobs here and in the release that is unpacked in the folder `earlier`."""
    drawn, script = characters(options.data)[:60], Path(__file__).with_name("release_jobs.py")
    X, y, X_test, _ = split(options.data, "mnist", 10)
    with tempfile.TemporaryDirectory() as folder:
        solar = np.load(options.data / "solar_cells.npz")["good"][:50]
        np.savez(
            inputs := Path(folder, "inputs.npz"), drawn=drawn, X=X, y=y, one=X_test[:1], solar=solar
        )
        for root in Path(__file__).parents[2].resolve(), Path(options.earlier).resolve():
            cold = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder), "MPLBACKEND": "Agg"}
            one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            run = partial(
                subprocess.run,
                env=os.environ | cold | one_thread | {"PYTHONPATH": str(root)},
                cwd=folder,
                check=True,
            )
            seconds = timed(run, [sys.executable, root / "examples" / "plot_digits.py"])[1]
            print(f"{root.name}: the README's example takes {seconds:.1f} s from cold", flush=True)
            run([sys.executable, script.resolve(), inputs])
