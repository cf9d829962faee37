"""Runs of different lengths, laid end to end in one array."""

import numpy as np


def ragged(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ``(i, k)`` for every ``k < lengths[i]``, in order."""
    lengths = np.maximum(lengths, 0).astype(np.int64)
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - starts(lengths)[owner]


def starts(lengths: np.ndarray) -> np.ndarray:
    """Return where each of consecutive runs begins, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
