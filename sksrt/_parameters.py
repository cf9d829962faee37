"""Checks of parameters that scikit-learn has no public helper for."""

from collections.abc import Sequence
from typing import Any


def check_option(name: str, value: Any, options: Sequence[str], other: str = "") -> None:
    """Require one of some strings. ``other`` describes what else the caller has allowed."""
    if not (isinstance(value, str) and value in options):
        allowed = ", ".join([*map(repr, options), other] if other else map(repr, options))
        raise ValueError(f"{name} must be one of {allowed}; got {value!r}.")
