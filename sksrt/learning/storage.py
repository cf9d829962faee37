"""Fitted grammars made small: digits that mean nothing are dropped, and the rest compressed."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._state import field_values, saved_as
from ..structure import Counts
from .em import Fit

_GRAMMAR_BITS, _COUNT_BITS = 24, 8  # a count is not known to one part in 256
_SMALLEST_PACKED = 256  # bytes


def rounded(fit: Fit) -> Fit:
    """Round a new fit whose scores only compare classes, so that it compresses well."""
    assert fit.counts is not None

    def to_bits(n_bits: int) -> Callable[[np.ndarray], np.ndarray]:
        def round_values(values: np.ndarray) -> np.ndarray:
            mantissas, exponents = np.frexp(values)
            return np.ldexp(np.rint(mantissas * 2**n_bits), exponents - n_bits)

        return round_values

    grammar = _with_arrays(fit.grammar, to_bits(_GRAMMAR_BITS))
    prior, counts = (_with_arrays(each, to_bits(_COUNT_BITS)) for each in (fit.prior, fit.counts))
    return replace(fit, grammar=grammar, prior=prior, counts=counts)


@saved_as("packed")
@dataclass(frozen=True)
class _Packed:
    """An array without loss, as its items' first bytes, then their second, and so on, deflated."""

    data: bytes
    dtype: np.dtype
    shape: tuple[int, ...]


def packed(fit: Fit) -> Fit:
    """Return the form in which a fit is saved."""

    def pack(array: np.ndarray) -> Any:
        if array.nbytes < _SMALLEST_PACKED:
            return array
        planes = array.ravel().view(np.uint8).reshape(array.size, -1).T
        return _Packed(zlib.compress(planes.tobytes(), 1), array.dtype, array.shape)

    return _converted(fit, pack)


def unpacked(fit: Fit) -> Fit:
    """Undo :func:`packed`."""

    def unpack(array: Any) -> np.ndarray:
        if not isinstance(array, _Packed):
            return array
        planes = np.frombuffer(zlib.decompress(array.data), np.uint8)
        items = planes.reshape(array.dtype.itemsize, -1).T.copy()
        return items.view(array.dtype).reshape(array.shape)

    return _converted(fit, unpack)


def _converted(fit: Fit, convert: Callable[[Any], Any]) -> Fit:
    structure = _with_arrays(fit.grammar.structure, convert)
    counts: Counts | None = fit.counts and _with_arrays(fit.counts, convert)
    grammar = replace(_with_arrays(fit.grammar, convert), structure=structure)
    return replace(fit, grammar=grammar, prior=_with_arrays(fit.prior, convert), counts=counts)


def _with_arrays(record: Any, convert: Callable[[Any], Any]) -> Any:
    values = field_values(record).items()
    return replace(
        record, **{name: convert(v) for name, v in values if isinstance(v, np.ndarray | _Packed)}
    )
