"""Ways of reading parameters that scikit-learn has no public helper for."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def check_option(name: str, value: Any, options: Sequence[str], other: str = "") -> None:
    """Require one of some strings. ``other`` describes what else the caller has allowed."""
    if not (isinstance(value, str) and value in options):
        allowed = ", ".join([*map(repr, options), other] if other else map(repr, options))
        raise ValueError(f"{name} must be one of {allowed}; got {value!r}.")


def seed_from(random_state: Any) -> int:
    """Draw a seed from an estimator's ``random_state``."""
    return int(check_random_state(random_state).randint(2**31 - 1))


def generator_from(random_state: Any) -> np.random.Generator:
    """Return a generator seeded by an estimator's ``random_state``."""
    return np.random.default_rng(seed_from(random_state))


def generator_for(seed: int, purpose: str) -> np.random.Generator:
    """Return a stream of its own for each purpose, so that skipping one step changes no other."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])
