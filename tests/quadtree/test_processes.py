"""The segmenter leaves its process as it found it, and can be interrupted."""

import _thread
import multiprocessing
import signal
import threading
import warnings

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sksrt import QuadtreeARSegmenter


def test_a_fit_keeps_the_threads_and_can_be_repeated_in_a_forked_child(photograph):
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")

    def work():
        QuadtreeARSegmenter(n_textures=2, n_jobs=2).fit([photograph]).segment(photograph)

    with (
        threadpool_limits(2),
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
    ):
        work()
        assert {pool["num_threads"] for pool in threadpool_info()} == {2}
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join(120)
        child.kill()
    assert child.exitcode == 0


@pytest.fixture
def heeded_ctrl_c():
    """A shell starts background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("heeded_ctrl_c")
@pytest.mark.parametrize("method", ["segment", "code_length", "inpaint", "score_samples", "sample"])
def test_ctrl_c_is_a_keyboard_interrupt(segmenter, photograph, method):
    image = np.where(np.eye(*photograph.shape), np.nan, photograph)
    argument = {"score_samples": [image], "sample": 1}.get(method, image)
    getattr(segmenter, method)(argument)  # compiles
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        while True:
            getattr(segmenter, method)(argument)
