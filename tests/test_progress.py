import numpy as np
import pytest
from numba import njit
from sklearn.model_selection import GridSearchCV

from sksrt import QuadtreeARSegmenter, SRTClassifier, SRTDensity
from sksrt._progress import fit_progress

X, y = np.random.default_rng(0).integers(2, size=(30, 16)), np.arange(30) % 3


class Recorder:
    max_propagation_depth = None
    ended = []  # shared by the copies that a search makes

    def __init__(self, stop=False):
        self.stop = stop
        self.ended.clear()

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator, context):
        self.ended.append((type(estimator).__name__, context.task_name))
        return self.stop


def test_verbose_shows_bars_and_the_default_is_silent(capsys):
    SRTClassifier(2).fit(X, y).predict(X)
    assert capsys.readouterr() == ("", "")
    SRTClassifier(2, verbose=1).fit(X, y).predict(X)
    shown = capsys.readouterr().err
    assert "Fitting: 100%" in shown
    assert "Scoring: 100%" in shown
    assert "Choosing" in shown


def test_verbose_counts_the_kernels_that_are_compiled(capsys):
    with fit_progress(SRTDensity(verbose=1), X, None, "step", 1):
        assert "Compiling" not in capsys.readouterr().err
        njit(lambda: 1)()
    assert "1 kernels" in capsys.readouterr().err


def test_a_searchs_callback_reaches_each_class():
    pytest.importorskip("sklearn.callback")
    search = GridSearchCV(SRTClassifier(), {"n_states": [1, 2]}, cv=2, refit=False)
    search.set_callbacks(Recorder()).fit(X, y)
    assert Recorder.ended.count(("SRTClassifier", "class")) == 2 * 2 * 3


def test_a_callback_can_stop_em():
    pytest.importorskip("sklearn.callback")
    assert SRTDensity(2, tol=0).set_callbacks(Recorder(stop=True)).fit(X).n_iter_ == 1


def test_the_segmenter_reports_its_fit():
    pytest.importorskip("sklearn.callback")
    QuadtreeARSegmenter().set_callbacks(Recorder()).fit(X)
    assert Recorder.ended[-1] == ("QuadtreeARSegmenter", "fit")
