"""A fitted estimator's state: changed all at once or not at all, and saved with a version."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any, TypeVar, cast

from ._migration import Migration
from ._parallel import plain_interrupts

FORMAT = 2

Method = TypeVar("Method", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_SAVED_CLASSES: dict[str, type] = {}


def all_or_nothing(fit: Method) -> Method:
    """Make a fit that fails or is interrupted leave the estimator as it was."""

    @wraps(fit)
    def guarded(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(estimator))
        try:
            with plain_interrupts():
                return fit(estimator, *args, **kwargs)
        except BaseException:
            estimator.__dict__ = before
            raise

    return cast(Method, guarded)


def restore(name: str, version: int) -> Any:
    """Make the empty object that pickle then fills in. Saved models call this; users need not.

    Parameters
    ----------
    name : str
        The name that a class is saved under.
    version : int
        The format of the file.

    Returns
    -------
    object
    """
    _check_version(version)
    return object.__new__(_SAVED_CLASSES[name])


restore.__module__ = "sksrt"  # the one path that a saved model names


def saved_as(name: str) -> Callable[[Class], Class]:
    """Save a class's objects under a name that does not depend on where the class is defined.

    The names, and the fields of dataclasses, are the saved format. To change one that has been
    released, raise ``FORMAT`` and extend ``sksrt._migration``.
    """

    def register(cls: Class) -> Class:
        def reduce(self: Any, protocol: int) -> Any:
            if type(self) is not cls:  # a user's subclass is found by its own path
                return object.__reduce_ex__(self, protocol)
            is_plain = is_dataclass(self) and type(self).__getstate__ is object.__getstate__
            return restore, (name, FORMAT), field_values(self) if is_plain else self.__getstate__()

        _SAVED_CLASSES[name], cls.__reduce_ex__ = cls, reduce  # type: ignore[assignment,method-assign]
        return cls

    return register


def field_values(record: Any) -> dict[str, Any]:
    """Return a dataclass's fields, without what it has cached."""
    return {item.name: getattr(record, item.name) for item in fields(record)}


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    """Mark state with the version of the format."""
    return {**state, "sksrt_format": FORMAT}


def unstamped(state: dict[str, Any], from_format_1: Migration) -> dict[str, Any]:
    """Return saved state in today's format."""
    state = dict(state)
    _check_version(version := state.pop("sksrt_format"))
    return from_format_1(state, _SAVED_CLASSES) if version == 1 else state


def _check_version(version: int) -> None:
    if version > FORMAT:
        raise ValueError(
            f"This model was saved in format {version} by a newer sksrt, and this one reads "
            f"formats up to {FORMAT}. Upgrade sksrt to load it."
        )
