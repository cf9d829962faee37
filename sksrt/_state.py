"""A fitted estimator's state: changed all at once or not at all, and saved with a version."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

FORMAT = 1

Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(fit: Method) -> Method:
    """Make a fit that fails or is interrupted leave the estimator as it was."""

    @wraps(fit)
    def guarded(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(estimator))
        try:
            return fit(estimator, *args, **kwargs)
        except BaseException:
            estimator.__dict__ = before
            raise

    return cast(Method, guarded)


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    """Mark plain state with the version of the format."""
    return {**state, "sksrt_format": FORMAT}


def unstamped(state: dict[str, Any]) -> dict[str, Any]:
    """Return saved state in today's format."""
    state = dict(state)
    if (version := state.pop("sksrt_format")) > FORMAT:
        raise ValueError(
            f"This model was saved in format {version} by a newer sksrt, and this one reads "
            f"formats up to {FORMAT}. Upgrade sksrt to load it."
        )
    return state
