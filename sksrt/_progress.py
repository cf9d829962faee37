"""Reports of a fit's progress: to a bar, and to scikit-learn's callbacks where it has them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from numba.core import event  # numba's documented event API
from tqdm.auto import tqdm

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # before scikit-learn 1.9

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Stands in for scikit-learn's."""

    def with_callbacks(fit: Any) -> Any:
        """Stand in for scikit-learn's."""
        return fit


__all__ = ["CallbackSupportMixin", "fit_progress", "with_callbacks"]


class _CompileCounter(event.Listener):
    """Counts kernels as they are compiled. It shows nothing if they all come from the cache."""

    bar: tqdm | None = None

    def on_start(self, _: event.Event) -> None:
        if self.bar is None:
            self.bar = tqdm(desc="Compiling, only this once", unit=" kernels")

    def on_end(self, _: event.Event) -> None:
        if self.bar is not None:
            self.bar.update()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


@contextmanager
def fit_progress(
    estimator: Any, X: Any, y: Any, step_name: str, n_steps: int
) -> Iterator[Callable[[], bool]]:
    """Yield a function to call after each step, which says whether a callback asks to stop.

    The estimator's ``fit`` must be decorated with ``with_callbacks``.
    """
    task, about = None, {"estimator": estimator, "X": X, "y": y}
    if hasattr(estimator, "set_callbacks"):
        # Despite its underscore, this is the hook that scikit-learn documents for estimators.
        task = estimator._init_callback_context(max_subtasks=n_steps)
        task.call_on_fit_task_begin(**about)

    def finish_step() -> bool:
        if bar is not None:
            bar.update()
        if task is None:
            return False
        step = task.subcontext(task_name=step_name)
        step.call_on_fit_task_begin(**about)
        return bool(step.call_on_fit_task_end(**about))

    with ExitStack() as reports:
        bar = None  # even a disabled one would start a thread
        if estimator.verbose:
            bar = reports.enter_context(tqdm(desc="Fitting", total=n_steps, unit=step_name))
            reports.callback((counter := _CompileCounter()).close)
            reports.enter_context(event.install_listener("numba:compile", counter))
        yield finish_step
    if task is not None:
        task.call_on_fit_task_end(**about, reconstruction_attributes={})
