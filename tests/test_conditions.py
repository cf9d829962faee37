"""Threads, forks, interrupts, clusters, memory caps and read-only installs."""

import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError

import sksrt
from sksrt import QuadtreeARSegmenter, SRTClassifier, SRTDensity
from sksrt._parallel import count_workers, parallel_map
from sksrt.learning.sample import Rows

X, y = load_digits(return_X_y=True)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and rlimits")


def run(script, **options):
    start = "import numpy as np, sksrt\n"
    start += "images = np.random.default_rng(0).integers(2, size=(64, 4, 4))\n"
    command = [sys.executable, "-c", start + textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=90, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_threads_can_predict_at_once():
    classifier = SRTClassifier(4, random_state=0).fit(X[:50], y[:50])
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(classifier.decision_function, np.split(X[:800], 16)))
    np.testing.assert_array_equal(np.vstack(found), classifier.decision_function(X[:800]))


@on_linux
def test_a_forked_child_fits_after_its_parent():
    script = """
        import multiprocessing
        def score():
            return sksrt.SRTDensity(2, n_jobs=2, random_state=0).fit(images).score(images)
        in_parent = score()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(score) == in_parent)
    """
    assert run(script) == "True"


@on_linux
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_an_endless_refit_and_keeps_the_old_model(n_jobs):
    script = f"""
        import os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = sksrt.SRTClassifier(2, n_jobs={n_jobs}).fit(images, np.arange(64) % 2)
        before = model.decision_function(images)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model.set_params(tol=0, max_iter=10**9).fit(images[:, :3], np.arange(64) % 3)
        except KeyboardInterrupt:
            while threading.active_count() > 1:  # no worker may go on fitting
                time.sleep(0.05)
            print(np.array_equal(model.decision_function(images), before))
    """
    assert run(script) == "True"


@on_linux
def test_ctrl_c_stops_a_kernel_midway():
    script = """
        import os, signal, threading, time
        from sksrt.chart import chart
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rules, terminals = np.full((8, 2, 8, 8), 2.0**-8), np.full((8, 2), 0.25)
        grammar = sksrt.Grammar.from_probabilities(np.eye(8)[0], rules, terminals)
        grammar.log_likelihood(images, False)
        kernel, finished = chart.score_images, []
        def watched(*args):
            args[-1][:] = 7
            threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()
            kernel(*args)
            finished.append(args[-1][0] != 7)
        chart.score_images = watched
        try:
            grammar.log_likelihood(np.zeros((1, 36, 36)), False)
        except KeyboardInterrupt:
            while not finished:
                time.sleep(0.01)
            print(finished)
    """
    assert run(script) == "[np.False_]"


@on_linux
def test_ctrl_c_at_any_moment_of_sampling():
    script = """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        density, heard = sksrt.SRTDensity(2, tol=1).fit(images), 0
        density.sample()
        for delay in np.linspace(0.001, 0.004, 300):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                density.sample(10**4)
            except KeyboardInterrupt:
                heard += 1
        print(heard)
    """
    assert run(script) == "300"


def test_an_interrupt_that_numba_wraps_is_raised_as_itself():
    def kernel(cause):
        raise SystemError("returned a result with an exception set") from cause

    with pytest.raises(KeyboardInterrupt):
        list(parallel_map(kernel, [(KeyboardInterrupt(),)]))
    with pytest.raises(SystemError):
        list(parallel_map(kernel, [(None,)]))


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing", "sequential"])
def test_every_backend_gives_the_same_results(backend):
    density = SRTDensity(2, tol=1, random_state=0)
    expected = density.fit(X[:30] > 7).score_samples(X[:30] > 7)
    with joblib.parallel_config(backend=backend):
        found = density.set_params(n_jobs=2).fit(X[:30] > 7).score_samples(X[:30] > 7)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("estimator", [SRTClassifier(2, tol=1), SRTDensity(2, tol=1)], ids=str)
def test_a_failed_fit_changes_nothing(estimator):
    estimator, blank = clone(estimator), np.full((20, 3, 3), np.nan)
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(blank, y[:20])
    with pytest.raises(NotFittedError):
        estimator.score(X, y)
    before = estimator.fit(X[:20], y[:20]).score(X[:99], y[:99])
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(blank, y[:20])
    assert estimator.score(X[:99], y[:99]) == before


@on_linux
def test_oversized_jobs_are_refused_under_a_memory_cap():
    script = """
        import os, resource
        used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
        blank = np.zeros((2, 300, 300), np.uint8)
        for model, X in [
            (sksrt.SRTDensity(init="random"), blank),
            (sksrt.SRTDensity(512, init="random"), images),
            (sksrt.SRTDensity(), np.broadcast_to(np.float32(0), (2, 50_000, 50_000))),
        ]:
            try:
                model.fit(X)
            except ValueError as error:
                print("limit" in str(error))
    """
    assert run(script).split() == ["True"] * 3


@on_linux
def test_a_read_only_install_with_no_home(tmp_path):
    # Files in place of the cache folders stop even root from writing there.
    package = tmp_path / "sksrt"
    shutil.copytree(
        Path(sksrt.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for marker in list(package.rglob("__init__.py")):
        marker.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    script = """
        grammar = sksrt.Grammar.from_rules({"S -> 0": 0.5, "S -> 1": 0.5}, patches="S")
        print(sksrt.__file__, round(grammar.log_likelihood(images)[0] / np.log(2)))
    """
    found = run(script, cwd=tmp_path, env={"HOME": str(home), "PATH": os.environ["PATH"]})
    assert found == f"{package / '__init__.py'} -16"


def test_workers_inside_a_search_share_the_cores():
    inner = joblib.Parallel(2)(joblib.delayed(count_workers)(-1) for _ in range(2))
    assert inner == [max(joblib.cpu_count() // 2, 1)] * 2


def test_importing_compiles_nothing():
    script = """
        import gc, numba, sksrt.plotting
        kernels = [o for o in gc.get_objects() if type(o) is numba.core.registry.CPUDispatcher]
        print(len(kernels) > 20, any(kernel.signatures for kernel in kernels))
    """
    assert run(script) == "True False"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_dask_cluster_gives_the_same_results_and_gets_the_data_once(monkeypatch):
    def density(n_jobs, max_iter=5):
        sent.clear()
        return SRTDensity(4, max_iter=max_iter, tol=0, random_state=0, n_jobs=n_jobs).fit(X[:200])

    def results(n_jobs):
        classifier = SRTClassifier(4, random_state=0, n_jobs=n_jobs).fit(X[:60], y[:60])
        depths = QuadtreeARSegmenter(random_state=0, n_jobs=n_jobs).fit_transform(X[:200])
        return classifier.decision_function(X[:200]), depths, density(n_jobs).score_samples(X[:200])

    sent, pickled = [], Rows.__reduce__
    monkeypatch.setattr(Rows, "__reduce__", lambda rows: sent.append(len(rows)) or pickled(rows))
    expected = results(1)
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        found, sent_in_five_steps = results(2), sum(sent)
        density(2, max_iter=1)
        n_tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sent_in_five_steps == sum(sent) > 0
    assert min(n_tasks.values()) > 0
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)
