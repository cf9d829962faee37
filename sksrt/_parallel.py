"""Work spread over joblib in fixed pieces, so that results never depend on ``n_jobs``."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from operator import call
from threading import Thread
from typing import Any, TypeVar

import numba
from joblib import effective_n_jobs, parallel_config

# No documented call tells whether this is a search's worker, or gives the dask backend's client.
from joblib.parallel import ThreadingBackend, get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

_QUICK_OPERATIONS = 3e7  # work with no more to do returns soon enough

Result = TypeVar("Result")


class Abandonment:
    """Tells worker threads to stop once its ``with`` block has ended, by Ctrl-C for one.

    Unlike an Event, it can be sent to other processes too.
    """

    has_ended = False

    def __call__(self) -> bool:
        return self.has_ended

    def __enter__(self) -> "Abandonment":
        return self

    def __exit__(self, *_: object) -> None:
        self.has_ended = True


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Raise Ctrl-C as itself. numba makes it a SystemError if a kernel is returning an array."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__ or cause.__context__
        raise (cause if isinstance(cause, KeyboardInterrupt) else error) from None


def interruptibly(
    work: Callable[[], Result], n_operations: float, abandon: Callable[[], Any] = bool
) -> Result:
    """Do compiled work that may be long in a thread of its own, so that Ctrl-C is heard at once.

    ``abandon`` is then called, to tell the work that it may stop. An operation is about one
    instruction of an inner loop.
    """
    if n_operations < _QUICK_OPERATIONS:
        return work()
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        Thread(target=run, daemon=True).start()
        return _awaited(outcome)
    except BaseException:
        abandon()
        raise


def on_this_backend(work: Callable[[], Result]) -> Callable[[], Result]:
    """Return work that keeps joblib's present settings, even in another thread."""
    backend, n_jobs = get_active_backend(prefer="threads")

    def run() -> Result:
        with parallel_config(backend, n_jobs=n_jobs):
            return work()

    return run


def count_workers(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``. Inside a search's worker, keep to that worker's share of the cores."""
    n_workers = effective_n_jobs(n_jobs)
    if get_active_backend()[0].nesting_level:
        # joblib gives each of its processes that share in this setting.
        return min(n_workers, numba.config.NUMBA_NUM_THREADS)
    return n_workers


def parallel_map(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None = None,
    progress: str | None = None,
) -> Iterator[Result]:
    """Yield ``function(*task)`` in order, under a progress bar titled ``progress`` if given."""
    backend = get_active_backend(prefer="threads")[0]
    if isinstance(backend, ThreadingBackend) or _is_serial(tasks, n_jobs):
        results = _threaded([partial(function, *task) for task in tasks], n_jobs)
    else:
        form = "generator" if backend.supports_return_generator else "list"
        pool = Parallel(count_workers(n_jobs), prefer="threads", return_as=form)
        results = pool(delayed(function)(*task) for task in tasks)
    return iter(tqdm(results, progress, len(tasks)) if progress else results)


def results_of(works: Sequence[Callable[[], Result]], n_jobs: int | None) -> list[Result]:
    """Do unlike pieces of work, on whatever joblib's backend is."""
    return list(parallel_map(call, [(work,) for work in works], n_jobs))


def in_threads(works: Sequence[Callable[[], Result]], n_jobs: int | None) -> list[Result]:
    """Do pieces of work that share and fill large caches, whatever joblib's backend is."""
    return list(_threaded(works, n_jobs))


def _threaded(works: Sequence[Callable[[], Result]], n_jobs: int | None) -> Iterator[Result]:
    """Yield the results in order. joblib's threads look for one only every 10 ms, which is long."""
    if _is_serial(works, n_jobs):
        yield from map(_heeding_ctrl_c, works)
        return
    pool = ThreadPoolExecutor(count_workers(n_jobs))
    try:
        futures = deque(map(pool.submit, works))
        while futures:
            yield _awaited(futures.popleft())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _awaited(future: Future[Result]) -> Result:
    while not wait([future], 0.1).done:  # a signal does not end a wait on every platform
        pass
    return future.result()


def _heeding_ctrl_c(work: Callable[[], Result]) -> Result:
    with plain_interrupts():
        return work()


def sent_once(items: Sequence[Any], n_jobs: int | None) -> Sequence[Any]:
    """Return stand-ins for the arguments of tasks that will be run many times.

    Under the dask backend the items move to the workers now, and stay there while the stand-ins
    live. Threads share the items as they are.
    """
    client = getattr(get_active_backend()[0], "client", None)
    if client is None or _is_serial(items, n_jobs):
        return items
    return client.scatter(list(items), hash=False)


def _is_serial(tasks: Sequence[Any], n_jobs: int | None) -> bool:
    return len(tasks) <= 1 or count_workers(n_jobs) == 1


def chunk_slices(n_items: int, largest: int, multiple: int = 1) -> list[slice]:
    """Cut ``n_items`` into about eight chunks, or more to keep each within ``largest``."""
    size = min(-(-n_items // (8 * multiple)), largest // multiple)
    size = max(size, 1) * multiple
    return [slice(start, start + size) for start in range(0, n_items, size)]
